//! What a worker does around its handlers.

use crate::prelude::*;
use std::future::pending;
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc;

#[apply(every_store)]
async fn no_more_handlers_run_than_the_concurrency(fixture: Fixture) {
    fixture.send("a b c d").await;
    let mut probe = fixture.listen(|it| it.concurrency(3)).await;
    let running = [probe.next().await, probe.next().await, probe.next().await];
    tokio::time::sleep(ms(50)).await;
    let freed = SystemTime::now();
    drop(running);
    assert!(probe.next().await.began >= freed);
}

#[apply(every_store)]
async fn workers_share_a_queue_and_each_job_runs_once(fixture: Fixture) {
    let ((to_test, mut ran), mut workers) = (mpsc::unbounded_channel(), Vec::new());
    for _ in 0..3 {
        let to_test = to_test.clone();
        let listener = Listener::new("jobs", move |job: Job<u32>| {
            std::future::ready(to_test.send(*job.payload()))
        });
        workers.push(fixture.elsewhere().await.work(listener).await);
    }
    fixture.duely.queue::<u32>("jobs").send_all((0..3000).map(NewJob::new)).await?;
    let mut numbers = Vec::new();
    while numbers.len() < 3000 {
        ran.recv_many(&mut numbers, 3000).await;
    }
    for worker in &mut workers {
        worker.stop().await;
    }
    numbers.sort();
    assert!(ran.is_empty() && numbers.into_iter().eq(0..3000));
}

#[apply(every_store)]
async fn a_delay_and_a_handler_longer_than_the_lease_make_one_run(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.lease(secs(2))).await;
    fixture.send("slow").await;
    let slow = probe.next().await;
    fixture.queue.send("delayed").after(ms(2200)).await?;
    let delayed = probe.next().await;
    assert_eq!((delayed.payload().as_str(), delayed.attempt()), ("delayed", 1));
    assert!(!slow.is_cancelled());
    drop((slow, delayed));
    probe.stop().await;
}

#[apply(every_store)]
async fn on_start_runs_before_any_job_and_handlers_get_the_state(fixture: Fixture) {
    type Log = Arc<Mutex<Vec<String>>>;
    let log = Log::default();
    let plain = Listener::blocking("jobs", |job: Job<String>| {
        // A plain function may block on the program's runtime.
        tokio::runtime::Handle::current().block_on(tokio::time::sleep(ms(1)));
        job.state::<Log>().lock().unwrap().push(job.payload().clone());
    });
    fixture.send("job").await;
    let worker = fixture.duely.worker().state(log.clone()).listen(plain.stop_after(1));
    let hook_log = log.clone();
    let hook = async move |_| {
        tokio::time::sleep(ms(30)).await;
        hook_log.lock().unwrap().push("hook".into());
    };
    worker.on_start(hook).run_until(pending::<()>()).await?;
    assert_eq!(*log.lock().unwrap(), ["hook", "job"]);
}

#[apply(every_store)]
async fn a_mistake_stops_the_worker_at_start_up_and_is_named(fixture: Fixture) {
    struct Mailer;
    let on = |queue: &str| Listener::new(queue, async |_: Job<String>| {});
    let with = |listener| fixture.duely.worker().listen(listener);
    for (worker, words) in [
        (fixture.duely.worker(), &["no listener"][..]),
        (fixture.duely.worker().discover(), &["found no `#[listener]`"]),
        (with(on("jobs")).listen(on("jobs")), &["two listeners", "topic"]),
        (with(on("jobs").needs::<Mailer>()), &["State<", "Mailer"]),
        (with(on("jobs").concurrency(0)), &["concurrency"]),
        (with(on("jobs").backoff("soon")), &["backoff", "soon"]),
        (with(on("a b")), &["a b"]),
        (with(on("jobs")).on_start(async |_| Err("no database")), &["on_start", "no database"]),
    ] {
        refused(worker.run_until(pending::<()>()).await, ErrorKind::Invalid, words);
    }
}

#[apply(every_store)]
async fn a_send_from_another_process_wakes_an_idle_worker(fixture: Fixture) {
    let producer = fixture.elsewhere().await;
    let mut probe = fixture.listen(|it| it).await;
    // Found by the slow poll alone, these would take longer than a test may.
    for _ in 0..70 {
        producer.queue.send("a").after(ms(2)).await?;
        assert_eq!(probe.finish(1).await, "a");
    }
}
