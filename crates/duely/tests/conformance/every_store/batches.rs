//! Handlers that take several jobs at once.

use crate::prelude::*;
use tokio::sync::mpsc;

#[apply(every_store)]
async fn a_batch_holds_up_to_its_size_and_does_not_wait_to_fill(fixture: Fixture) {
    fixture.send("a b c d e f g").await;
    let (to_test, mut sizes) = mpsc::unbounded_channel();
    let count = move |jobs: Vec<Job<String>>| to_test.send(jobs.len());
    let _worker = fixture.work(Listener::batched_blocking("jobs", 3, count).concurrency(1)).await;
    let mut left = 7;
    while left > 0 {
        let size = sizes.recv().await.expect("a batch");
        assert!((1..=left.min(3)).contains(&size));
        left -= size;
    }
}

#[apply(every_store)]
async fn each_job_of_a_batch_has_its_own_ending(fixture: Fixture) {
    fixture.send("1 2 3 undecodable").await;
    let (to_test, mut ran) = mpsc::unbounded_channel();
    let listener = Listener::batched("jobs", 10, move |jobs: Vec<Job<u32>>| {
        for job in &jobs {
            to_test.send((*job.payload(), job.attempt())).ok();
            match job.payload() {
                1 => job.done(),
                2 => job.fail(give_up("never")),
                _ => {}
            }
        }
        async { Err("the rest") }
    });
    let mut worker = fixture.work(listener.attempts(2).backoff("1ms")).await;
    fixture.until("three are dead", |counts| counts.dead == 3).await;
    worker.stop().await;

    let mut ran: Vec<_> = std::iter::from_fn(|| ran.try_recv().ok()).collect();
    ran.sort();
    assert_eq!(ran, [(1, 1), (2, 1), (3, 1), (3, 2)]);
}
