//! An attempt that fails is retried, and a job that keeps failing lies among the dead.

use crate::prelude::*;
use anyhow::Context;
use tokio::sync::mpsc;

#[apply(every_store)]
async fn a_failing_job_waits_out_each_backoff_and_is_then_dead(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.attempts(3).backoff("40ms,80ms")).await;
    let id = fixture.queue.send("a").await?.id;
    let mut earliest = SystemTime::UNIX_EPOCH;
    for attempt in 1..=3 {
        let run = probe.next().await;
        assert_eq!((run.id(), run.attempt()), (id.as_str(), attempt));
        assert!(run.began >= earliest);
        earliest = SystemTime::now() + ms(40) * attempt;
        run.fail();
    }
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    probe.stop().await;
}

#[apply(every_store)]
async fn attempts_are_counted_across_restarts(fixture: Fixture) {
    fixture.send("a").await;
    for attempt in 1..=3 {
        let process = fixture.elsewhere().await;
        let mut probe = process.listen(|it| it.attempts(3).backoff("1ms").stop_after(1)).await;
        let run = probe.next().await;
        assert_eq!(run.attempt(), attempt);
        run.fail();
        probe.stop().await;
    }
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
}

#[apply(every_store)]
async fn a_panic_or_a_timeout_is_a_failed_attempt(fixture: Fixture) {
    let (to_test, mut attempts) = mpsc::unbounded_channel();
    let listener = Listener::new("jobs", move |job: Job<String>| {
        to_test.send(job.attempt()).ok();
        assert!(job.attempt() != 1, "a panic before the future");
        async move {
            assert!(job.attempt() != 2, "a panic in the future");
            std::future::pending::<()>().await;
        }
    });
    let _worker = fixture.work(listener.attempts(4).backoff("1ms").timeout(ms(30))).await;
    fixture.send("a").await;
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    assert_eq!(std::iter::from_fn(|| attempts.try_recv().ok()).collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[apply(every_store)]
async fn a_payload_that_an_old_worker_cannot_decode_reaches_the_new_one(fixture: Fixture) {
    fixture.send("not-a-number").await;
    let old = Listener::new("jobs", async |_: Job<u64>| {}).backoff("1ms").stop_after(1);
    fixture.duely.worker().listen(old).run_until(std::future::pending::<()>()).await?;

    let run = fixture.listen(|it| it).await.next().await;
    assert_eq!((run.payload().as_str(), run.attempt()), ("not-a-number", 2));
}

#[apply(every_store)]
async fn a_handler_can_retry_snooze_or_give_up_through_any_context(fixture: Fixture) {
    let wrapped = |ask: Retry| Err::<(), _>(ask).context("inner").context("outer").unwrap_err();
    let mut probe = fixture.listen(|it| it.backoff("1h")).await;
    fixture.send("a").await;
    let mut run = probe.next().await;
    for (ask, attempt) in [(snooze(ms(50)), 1), (retry_in(ms(50)), 2)] {
        let earliest = SystemTime::now() + ms(50);
        run.end(wrapped(ask));
        run = probe.next().await;
        assert_eq!((run.attempt(), run.began >= earliest), (attempt, true));
    }
    run.end(wrapped(give_up("no such order")));
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
}

#[apply(every_store)]
async fn an_expired_job_is_dead_and_never_runs(fixture: Fixture) {
    fixture.queue.send("stale").expires_in(ms(1)).await?;
    fixture.queue.send("fresh").expires_in(secs(3600)).await?;
    tokio::time::sleep(ms(10)).await;
    let mut probe = fixture.listen(|it| it).await;
    assert_eq!(probe.finish(1).await, "fresh");
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    probe.stop().await;
}

#[apply(every_store)]
async fn dead_jobs_replay_with_all_their_attempts(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it.attempts(1)).await;
    fixture.queue.send("a").id("seven").header("trace", "1").await?;
    probe.next().await.fail();
    fixture.until("the job is dead", |counts| counts.dead == 1).await;

    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 1);
    let run = probe.next().await;
    assert_eq!((run.id(), run.attempt(), run.header("trace")), ("seven", 1, Some("1")));
    fixture.until("none is dead", |counts| counts.dead == 0).await;
}
