//! What the store records of a handler, and how a handler is told to stop.

use crate::prelude::*;
use anyhow::Context;
use std::sync::{Arc, Barrier};
use tokio::sync::mpsc;

#[apply(every_catalog)]
async fn each_kind_of_failure_is_recorded_with_its_cause(fixture: Fixture) {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }
    let listener = Listener::new("jobs", async |job: Job<u32>| match job.payload() {
        1 => Err(std::io::Error::other("disk full")).context("cannot save"),
        2 => panic!("boom {}", job.id()),
        3 => anyhow::bail!("长".repeat(1000)),
        4 => Err(move_to_key("4"))?,
        number => {
            let _bomb = (*number == 6).then(|| Bomb);
            std::future::pending().await
        }
    });
    let _worker = fixture.work(listener.attempts(1).timeout(ms(20))).await;
    for (id, cause) in [
        ("1", "cannot save: disk full"),
        ("2", "panicked: boom 2"),
        ("3", &"长".repeat(333)),
        ("4", "`move_to_key` named the key that the job has"),
        ("5", "timed out after 20ms"),
        ("6", "panicked: in drop"),
        ("x", "cannot decode the payload as `u32`: expected value at line 1 column 1"),
    ] {
        fixture.send_to(id, id).await;
        fixture.until_idle().await;
        assert_eq!(fixture.job(id).await.last_error(), Some(cause));
    }
}

#[apply(every_catalog)]
async fn a_cancelled_handler_is_told_and_nothing_follows(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.backoff("1ms")).await;
    let id = fixture.queue.send("a").await?.id;
    let run = probe.next().await;
    assert_eq!(fixture.elsewhere().await.queue.cancel(id).await?, Cancel::WasRunning);
    run.cancelled().await;
    run.fail();
    probe.stop().await;
    assert_eq!(fixture.counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn the_idempotency_key_spans_attempts_but_not_jobs_that_share_an_id(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    let mut keys = Vec::new();
    for _ in 0..2 {
        fixture.queue.send("a").id("x").await?;
        for ending in [retry_in(ms(1)), give_up("enough")] {
            let run = probe.next().await;
            keys.push(run.idempotency_key());
            run.end(ending);
        }
        fixture.until_idle().await;
    }
    assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3], "{keys:?}");
}

/// A plain function that says when it starts and when it is told to stop, and then waits at the barrier.
fn stubborn() -> (Listener, mpsc::UnboundedReceiver<()>, Arc<Barrier>) {
    let ((to_test, told), barrier) = (mpsc::unbounded_channel(), Arc::new(Barrier::new(2)));
    let its_barrier = barrier.clone();
    let listener = Listener::blocking("jobs", move |job: Job<String>| {
        to_test.send(()).ok();
        tokio::runtime::Handle::current().block_on(job.cancelled());
        to_test.send(()).ok();
        its_barrier.wait();
    });
    (listener.lease(secs(2)), told, barrier)
}

#[apply(every_catalog)]
async fn a_plain_function_past_its_timeout_keeps_its_lease_and_its_lane(fixture: Fixture) {
    let (listener, mut told, barrier) = stubborn();
    let _worker = fixture.work(listener.timeout(ms(10)).attempts(1).stop_after(1)).await;
    fixture.send_to("k", "slow next").await;
    told.recv().await;
    told.recv().await;
    assert!(fixture.queue.claim(1, ms(2100)).await?.is_empty());

    barrier.wait();
    assert_eq!(fixture.queue.claim(1, secs(120)).await?[0].job.id, "next");
    assert_eq!(fixture.job("slow").await.last_error(), Some("timed out after 10ms"));
}

#[apply(every_catalog)]
async fn a_plain_function_keeps_its_lease_after_its_worker_has_returned(fixture: Fixture) {
    let (listener, mut told, barrier) = stubborn();
    let mut worker = Running::start(fixture.duely.worker().listen(listener).grace(ms(1))).await;
    fixture.send("slow").await;
    told.recv().await;
    worker.stop().await;
    told.recv().await;
    assert!(fixture.queue.claim(1, secs(1)).await?.is_empty());

    barrier.wait();
    assert_eq!(fixture.queue.claim(1, secs(120)).await?[0].job.errors, []);
}

#[apply(every_catalog)]
async fn jobs_claimed_ahead_go_back_when_the_handler_slows_down(fixture: Fixture) {
    let stall = async |job: Job<u32>| {
        if *job.payload() == 500 {
            job.cancelled().await;
        }
    };
    fixture.duely.queue::<u32>("jobs").send_all((0..1000).map(NewJob::new)).await?;
    let _worker = fixture.work(Listener::new("jobs", stall).concurrency(1)).await;
    fixture.until("one job is held", |counts| (counts.running, counts.ready) == (1, 499)).await;
}
