//! An id can have several records, and an action reaches only the one that is meant.

use crate::prelude::*;

async fn die(fixture: &Clocked, payload: &str) -> JobInfo {
    fixture.queue.send(payload).id("x").await.expect("a send");
    let job = fixture.take(payload).await;
    fixture.settle(&job, Settle::Dead("it broke".into())).await;
    job.job
}

/// `x` runs as "old", and "new" waits an hour to replace it.
async fn run_with_successor(fixture: &Clocked) -> (Claimed, JobInfo) {
    fixture.queue.send("old").id("x").key("k").await.expect("a send");
    let running = fixture.take("old").await;
    let replacing = fixture.queue.send("new").id("x").key("k").replace().after(secs(3600));
    replacing.await.expect("a send");
    (running, fixture.listed(Filter::all().state(JobState::Scheduled)).await.remove(0))
}

#[apply(every_catalog)]
async fn each_dead_record_of_an_id_can_be_named(fixture: Clocked) {
    let older = die(&fixture, "price=10").await;
    let newer = die(&fixture, "price=12").await;
    assert_eq!(fixture.job("x").await.address, newer.address);
    assert_eq!(fixture.job(&older.address).await.payload, "price=10");

    fixture.queue.discard(&older.address).await?;
    assert_eq!(payloads(&fixture.listed(Filter::all()).await), "price=12");
    assert_eq!(fixture.queue.get(&older.address).await?, None);
    refused(fixture.queue.discard(&older.address).await, ErrorKind::NotFound, &["no dead job"]);
}

#[apply(every_catalog)]
async fn an_address_lasts_through_a_death_a_retry_and_a_move(fixture: Clocked) {
    let older = die(&fixture, "price=10").await;
    die(&fixture, "price=12").await;
    fixture.queue.retry(&older.address).await?;
    fixture.queue.reschedule(&older.address, secs(5)).await?;
    let job = fixture.at(5000).take("price=10").await.job;
    assert_eq!((job.address, job.idempotency_key), (older.address, older.idempotency_key));
}

#[apply(every_catalog)]
async fn a_job_with_a_generated_id_has_an_address_too(fixture: Clocked) {
    fixture.send("a b").await;
    let jobs = fixture.listed(Filter::all()).await;
    assert_eq!(fixture.queue.cancel(&jobs[0].address).await?, Cancel::Cancelled);
    assert_eq!(fixture.take("b").await.job.address, jobs[1].address);
    assert_eq!(fixture.queue.cancel(&jobs[1].address).await?, Cancel::WasRunning);
}

#[apply(every_catalog)]
async fn an_address_misses_the_job_that_replaced_its_own_and_is_no_id(fixture: Clocked) {
    fixture.queue.send("old").id("x").await?;
    let old = fixture.job("x").await.address;
    fixture.queue.send("new").id("x").replace().await?;
    assert_eq!(fixture.queue.cancel(&old).await?, Cancel::NotFound);
    refused(fixture.queue.send("other").id(&old).await, ErrorKind::Invalid, &["address"]);
    assert_eq!(fixture.drain().await, "new");
}

#[apply(every_catalog)]
async fn retrying_all_revives_the_last_word_of_an_id(fixture: Clocked) {
    die(&fixture, "price=10").await;
    die(&fixture, "price=12").await;
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 1);
    assert_eq!(fixture.drain().await, "price=12");
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 0);
}

#[apply(every_catalog)]
async fn a_success_that_leaves_no_record_still_has_the_last_word(fixture: Clocked) {
    let dead = die(&fixture, "price=10").await;
    fixture.queue.send("price=12").id("x").await?;
    assert_eq!(fixture.drain().await, "price=12");
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 0);

    // Named alone it is revived, and is then a job like any other.
    fixture.queue.retry(&dead.address).await?;
    fixture.settle(&fixture.take("price=10").await, Settle::Dead("it broke".into())).await;
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 1);
}

#[apply(every_catalog)]
async fn an_id_that_has_since_succeeded_is_not_retried(fixture: Clocked) {
    fixture.set("dedupe_for=1m").await;
    let dead = die(&fixture, "price=10").await;
    fixture.queue.send("price=12").id("x").await?;
    assert_eq!(fixture.drain().await, "price=12");
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 0);
    refused(fixture.queue.retry(&dead.address).await, ErrorKind::Conflict, &["dedupe_for"]);

    fixture.at(60_000).queue.retry(&dead.address).await?;
    assert_eq!(fixture.drain().await, "price=10");
}

#[apply(every_catalog)]
async fn cancelling_the_scheduled_jobs_spares_the_one_that_a_successor_replaces(fixture: Clocked) {
    let scheduled = Filter::all().state(JobState::Scheduled);
    for filter in [scheduled.clone(), scheduled.key("k")] {
        let (running, _) = run_with_successor(&fixture).await;
        assert_eq!(fixture.queue.cancel_all(&filter).await?, 1);
        assert_eq!(fixture.settle(&running, Settle::Renew).await, Settled::Ok);
        fixture.settle(&running, Settle::Release).await;
        assert_eq!(fixture.drain().await, "old");
        assert_eq!(fixture.counts().await, [0; 5]);
    }
}

#[apply(every_catalog)]
async fn cancelling_the_running_jobs_spares_their_successors(fixture: Clocked) {
    let (running, _) = run_with_successor(&fixture).await;
    let filter = Filter::all().state(JobState::Running);
    assert_eq!(fixture.queue.cancel_all(&filter).await?, 1);
    assert_eq!(fixture.queue.cancel_all(&filter).await?, 0);
    assert_eq!(fixture.settle(&running, Settle::Renew).await, Settled::Cancelled);
    fixture.settle(&running, Settle::Done).await;
    fixture.expect(&[(3_600_000, "new")]).await;
}

#[apply(every_catalog)]
async fn a_successor_is_listed_with_its_key_and_can_be_named_alone(fixture: Clocked) {
    let (running, successor) = run_with_successor(&fixture).await;
    assert_eq!(payloads(&fixture.listed(Filter::all().key("k")).await), "old new");
    fixture.queue.reschedule(&successor.address, Duration::ZERO).await?;
    let why = fixture.queue.why(&successor.address).await?.expect("the successor");
    assert_eq!(why.reason, Reason::Behind);
    refused(
        fixture.queue.reschedule(&running.job.address, secs(1)).await,
        ErrorKind::Conflict,
        &[],
    );
    assert_eq!(fixture.queue.cancel(&successor.address).await?, Cancel::Cancelled);
    assert_eq!(fixture.settle(&running, Settle::Renew).await, Settled::Ok);
}

#[apply(every_catalog)]
async fn replace_is_kept_only_if_nothing_would_change(fixture: Clocked) {
    let send = || fixture.queue.send("a").id("x").at(fixture.time(5000)).replace();
    let changes: [fn(Sending) -> Sending; 3] = [
        |job| job.priority(Priority::High),
        |job| job.header("trace", "1"),
        |job| job.expires_in(secs(60)),
    ];
    send().await?;
    for change in changes {
        assert_eq!(change(send()).await?.outcome, Outcome::Replaced);
        assert_eq!(change(send()).await?.outcome, Outcome::Kept);
        assert_eq!(send().await?.outcome, Outcome::Replaced);
    }
}

#[apply(every_catalog)]
async fn a_send_or_a_move_that_would_expire_first_is_refused(fixture: Clocked) {
    let send = || fixture.queue.send("a").id("x").expires_in(secs(10));
    let words = ["expire before it is due"];
    refused(send().after(secs(10)).await, ErrorKind::Invalid, &words);
    refused(send().at(fixture.time(10_000)).await, ErrorKind::Invalid, &words);
    fixture.set("delay=10s").await;
    refused(send().await, ErrorKind::Invalid, &words);

    send().after(secs(9)).await?;
    refused(send().at(fixture.time(11_000)).replace().await, ErrorKind::Invalid, &words);
    refused(fixture.queue.reschedule("x", secs(10)).await, ErrorKind::Invalid, &words);
    assert_eq!(fixture.queue.reschedule_all(&Filter::all(), secs(10)).await?, 0);
    fixture.expect(&[(9000, "a")]).await;
}
