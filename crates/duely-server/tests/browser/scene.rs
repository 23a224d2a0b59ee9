//! An hour in the life of a shop, which ends with a queue in each kind of trouble.

use crate::site::{HOUR, MINUTE, Site, work};
use duely::{NewJob, Schedule, Settings, Settle};
use std::time::Duration;

pub(crate) async fn shop() -> Site {
    let site = Site::new().await;
    let [alerts, invoices, mail, orders, reports, webhooks] =
        ["alerts", "invoices", "mail", "order-timeouts", "reports", "webhooks"]
            .map(|name| site.queue(name));
    let mut random = fastrand::Rng::with_seed(6);
    mail.declare(Settings::new().attempts(3).backoff("10m")).await.unwrap();
    mail.set(Settings::new().timeout(2 * MINUTE)).await.unwrap();
    let letter = |n: u32| {
        let template = ["welcome", "receipt", "trial-ends"][n as usize % 3];
        format!(r#"{{"template":"{template}","user":{n},"locale":"en"}}"#)
    };

    for minute in 0..60 {
        let swell = 60.0 + 38.0 * (f64::from(minute) / 8.0).sin();
        for (queue, share) in [(&mail, 1.0), (&orders, 0.4), (&webhooks, 0.2), (&invoices, 0.1)] {
            if queue.name() == "invoices" && minute > 36 {
                continue;
            }
            let count = (share * swell) as u32 + random.u32(1..12);
            let slowest = random.u64(if (40..46).contains(&minute) { 35..60 } else { 8..20 });
            let began = site.clock.now();
            let job =
                |n| NewJob::new(letter(n)).after(Duration::from_millis(random.u64(..slowest)));
            queue.send_all((0..count).map(job)).await.unwrap();
            if queue.name() == "mail" && matches!(minute, 12 | 20 | 21 | 29 | 41 | 42 | 43) {
                for n in 0..3 {
                    let user = 7000 + minute * 10 + n;
                    let job = mail.send(letter(user)).id(format!("mail-{user}"));
                    job.header("trace", format!("4bf92f3577b3{user}")).await.unwrap();
                }
            }
            site.clock.set(began + Duration::from_millis(slowest));
            let after = Some(10 * MINUTE - Duration::from_millis(slowest));
            work(queue, |job| match job.id.starts_with("mail-") {
                true => Settle::Retry { after, error: "451 mailbox is busy".into() },
                false => Settle::Done,
            })
            .await;
            site.clock.set(began);
        }
        site.clock.advance(MINUTE);
    }

    // Back into the last minute that had work, so that the charts end on it.
    site.clock.set(site.clock.now() - MINUTE + Duration::from_secs(5));
    for (queue, count) in [(&mail, 2400), (&orders, 860)] {
        let jobs = (0..count).map(|n| {
            let delay = MINUTE.mul_f64(2f64.powf(8.0 * (random.f64() + random.f64()) - 0.5));
            NewJob::new(letter(8000 + n)).id(format!("user-{}", 8000 + n)).after(delay)
        });
        queue.send_all(jobs.collect::<Vec<_>>()).await.unwrap();
    }
    alerts.declare(Settings::new().key_rate("2/1m").key_capacity(50)).await.unwrap();
    for (key, count) in [("ops", 14), ("payments", 5), ("值班", 3)] {
        let jobs = (0..count).map(|n| NewJob::new(format!("磁盘 /data{n} 已用 93%")).key(key));
        alerts.send_all(jobs).await.unwrap();
    }
    for _ in 0..2 {
        work(&alerts, |_| Settle::Done).await;
    }
    invoices.send_all((0..37).map(|n| NewJob::new(format!("invoice {n}")))).await.unwrap();
    webhooks.pause().await.unwrap();
    webhooks.send_all((0..12).map(|n| NewJob::new(format!("event {n}")))).await.unwrap();
    let weekly = Schedule::cron("0 6 * * MON", "Europe/Paris").payload(r#"{"report":"sales"}"#);
    reports.schedule("weekly", weekly).await.unwrap();
    reports.schedule("stock", Schedule::every(6 * HOUR)).await.unwrap();

    site.clock.advance(Duration::from_secs(41));
    for queue in [&alerts, &orders, &reports, &webhooks] {
        work(queue, |_| Settle::Done).await;
    }
    mail.send_all((0..4).map(|n| NewJob::new(letter(n)))).await.unwrap();
    mail.claim(10, Duration::ZERO).await.unwrap();
    site
}
