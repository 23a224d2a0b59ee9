//! One job for each tick.

use crate::prelude::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

#[apply(every_catalog)]
async fn many_workers_make_one_job_a_tick_through_a_restart(fixture: Clocked) {
    fixture.set("keep_done=1d").await;
    let start = async || {
        let listener = Listener::new("jobs", async |_: Job<()>| {}).every(secs(1));
        fixture.elsewhere().await.work(listener).await
    };
    let mut workers = [start().await, start().await, start().await];
    for tick in 1..=10 {
        fixture.at(tick * 1000);
        if tick == 5 {
            workers[0].stop().await;
            workers[0] = start().await;
        }
        fixture.until("the tick has run", |counts| counts.done >= tick).await;
    }
    let jobs = fixture.queue.list(&Filter::all(), None, 100).await?.jobs;
    assert!(jobs.iter().map(|job| job.due).eq((1..=10).map(|tick| fixture.time(tick * 1000))));
    assert_eq!(fixture.queue.schedules().await?.len(), 1);
}

#[apply(every_catalog)]
async fn one_job_catches_up_after_downtime_and_the_period_keeps_its_step(fixture: Clocked) {
    fixture.queue.schedule("beat", Schedule::every(secs(10)).payload("tick")).await?;
    fixture.expect(&[(10_000, "tick")]).await;
    assert_eq!(fixture.at(995_000).drain().await, "tick");
    fixture.expect(&[(1_000_000, "tick")]).await;
}

#[apply(every_catalog)]
async fn a_schedule_removed_during_its_job_stays_removed(fixture: Clocked) {
    let failure = Settle::Retry { after: None, error: "failed".into() };
    fixture.set("attempts=1").await;
    for ending in [Settle::Done, failure] {
        fixture.queue.schedule("beat", Schedule::every(secs(1)).payload("tick")).await?;
        fixture.clock.advance(secs(1));
        let job = fixture.take("tick").await;
        assert!(fixture.elsewhere().await.queue.unschedule("beat").await?);
        fixture.settle(&job, ending).await;
        fixture.clock.advance(secs(60));
        assert_eq!(fixture.drain().await, "");
    }
}

#[apply(every_catalog)]
async fn a_deploy_changes_or_removes_its_listeners_schedule_and_no_other(fixture: Clocked) {
    fixture.queue.schedule("other", Schedule::every(secs(3600))).await?;
    let deploy = async |at, period: Option<u64>| {
        let options = |it: Listener| period.into_iter().map(secs).fold(it, Listener::every);
        fixture.at(at).listen(options).await.stop().await;
        let schedules = fixture.queue.schedules().await.expect("the schedules");
        schedules.into_iter().map(|it| it.next).collect::<Vec<_>>()
    };
    let other = fixture.time(3_600_000);
    assert_eq!(deploy(0, Some(60)).await, [fixture.time(60_000), other]);
    assert_eq!(deploy(1000, Some(60)).await, [fixture.time(60_000), other]);
    assert_eq!(deploy(2000, Some(10)).await, [fixture.time(12_000), other]);
    assert_eq!(deploy(3000, None).await, [other]);
}

/// The UTC times at which the daily schedules fire in the 12 hours from `start`. They are
/// registered again at each step, and the half-hourly one must fire at every step.
async fn night(fixture: &Clocked, start: &str) -> anyhow::Result<Vec<String>> {
    fixture.clock.set(start.parse::<Timestamp>()?.try_into()?);
    let mut fired = Vec::new();
    for _ in 0..24 {
        for (name, line) in [
            ("01:30", "30 1 * * *"),
            ("02:30", "0 30 2 * * ?"),
            ("06:00", "0 6 * * *"),
            ("half", "*/30 * * * *"),
        ] {
            fixture
                .queue
                .schedule(name, Schedule::cron(line, "America/New_York").payload(name))
                .await?;
        }
        fixture.clock.advance(secs(1800));
        let now = Timestamp::try_from(fixture.clock.now())?.to_string();
        let ran = fixture.drain().await;
        let daily = ran.strip_suffix("half").expect("the half-hourly schedule has no gap");
        fired.extend(daily.split_whitespace().map(|name| format!("{name} at {}", &now[11..16])));
    }
    Ok(fired)
}

#[apply(every_catalog)]
async fn a_time_that_the_clocks_skip_fires_at_the_end_of_the_gap(fixture: Clocked) {
    let fired = night(&fixture, "2126-03-10T03:00Z").await?;
    assert_eq!(fired, ["01:30 at 06:30", "02:30 at 07:00", "06:00 at 10:00"]);
}

#[apply(every_catalog)]
async fn a_time_that_the_clocks_repeat_fires_once(fixture: Clocked) {
    let fired = night(&fixture, "2126-11-03T03:00Z").await?;
    assert_eq!(fired, ["01:30 at 05:30", "02:30 at 07:30", "06:00 at 11:00"]);
}

#[apply(every_catalog)]
async fn a_line_or_zone_that_cannot_be_read_is_refused(fixture: Clocked) {
    for (schedule, cause) in [
        (Schedule::cron("* * *", "UTC"), "5 or 6 fields"),
        (Schedule::cron("0 0 30 2 *", "UTC"), "never fire"),
        (Schedule::cron("* * * * *", "Mars/Olympus"), "Mars/Olympus"),
        (Schedule::every(Duration::ZERO), "period"),
    ] {
        refused(fixture.queue.schedule("bad", schedule).await, ErrorKind::Invalid, &[cause]);
    }
    assert_eq!(fixture.queue.schedules().await?, []);
}

#[apply(every_catalog)]
async fn thousands_of_schedules_that_fall_due_together_each_make_one_job(fixture: Clocked) {
    const COUNT: u64 = 8100;
    let add = async |number: u64| {
        let name = format!("user-{number}");
        fixture.queue.schedule(&name, Schedule::every(secs(60)).key(&name)).await
    };
    stream::iter(0..COUNT).map(add).buffer_unordered(64).try_for_each(async |_| Ok(())).await?;
    let other = fixture.at(60_000).elsewhere().await;
    tokio::try_join!(fixture.queue.tick(), other.queue.tick())?;
    assert_eq!(fixture.counts().await, [0, COUNT, 0, 0, 0]);
    let schedules = fixture.queue.schedules().await?;
    assert_eq!(
        schedules.iter().filter(|it| it.next == fixture.time(120_000)).count() as u64,
        COUNT
    );
}

#[apply(every_catalog)]
async fn a_queue_with_no_consumer_ticks_once_its_schedule_is_added(fixture: Clocked) {
    let server = fixture.elsewhere().await;
    let ticked = async {
        for ticks in 1..=2 {
            fixture.queue.schedule("beat", Schedule::every(secs(ticks))).await?;
            fixture.clock.advance(secs(ticks));
            fixture.until("the tick is made", |counts| counts.ready == ticks).await;
        }
        Ok(())
    };
    tokio::select! {
        error = server.duely.tick_all() => Err(error),
        ticked = ticked => ticked,
    }?;
}
