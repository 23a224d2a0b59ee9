//! Backoff, expiry, the dead and the done.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_backoff_list_is_exact_and_the_dead_job_keeps_its_story(fixture: Clocked) {
    fixture.set("attempts=5 backoff=15s,30s,3m").await;
    let id = fixture.queue.send("a").await?.id;
    fixture.fail("a").await;
    for second in [15, 45, 225, 405] {
        assert_eq!(fixture.at(second * 1000 - 1).drain().await, "");
        fixture.at(second * 1000).fail("a").await;
    }
    let dead = fixture.at(3650 * 86_400_000).job(&id).await;
    assert_eq!((dead.state, dead.attempt), (JobState::Dead, 5));
    assert_eq!((dead.ended_at, dead.last_error()), (Some(fixture.time(405_000)), Some("it broke")));
    assert!(dead.errors.iter().map(|failure| failure.attempt).eq(1..=5));
}

#[apply(every_catalog)]
async fn the_default_backoff_doubles_and_stays_at_its_cap(fixture: Clocked) {
    fixture.set("attempts=100").await;
    fixture.queue.send("a").id("a").await?;
    // Past where 64 bits would overflow.
    for attempt in 0..70 {
        fixture.fail("a").await;
        let job = fixture.job("a").await;
        let full = secs(3600).min(secs(1 << attempt.min(20)));
        let wait = job.due.duration_since(fixture.clock.now())?;
        assert!((full * 3 / 4..=full).contains(&wait), "{wait:?} after attempt {}", job.attempt);
        fixture.clock.set(job.due);
    }
    assert_eq!(fixture.job("a").await.errors.len(), 10);
}

#[apply(every_catalog)]
async fn a_job_has_ten_attempts_by_default_and_snoozes_are_free(fixture: Clocked) {
    fixture.send("a").await;
    for _ in 0..10 {
        assert_eq!(fixture.counts().await[3], 0);
        fixture
            .settle(
                &fixture.take("a").await,
                Settle::Snooze { after: Duration::ZERO, reason: None },
            )
            .await;
        fixture.fail("a").await;
        fixture.clock.advance(secs(3600));
    }
    assert_eq!(fixture.counts().await, [0, 0, 0, 1, 0]);
}

#[apply(every_catalog)]
async fn expiry_kills_a_job_that_waits_and_spares_one_that_runs(fixture: Clocked) {
    fixture.queue.send("running").id("running").expires_in(secs(1)).await?;
    let running = fixture.take("running").await;
    fixture.queue.send("x").id("never").await?;
    fixture.queue.send("x").id("soon").expires_in(secs(1)).await?;
    fixture.queue.send("x").id("later").expires_in(secs(3600)).await?;

    assert_eq!(fixture.at(999).job("soon").await.state, JobState::Ready);
    let soon = fixture.at(1000).job("soon").await;
    assert_eq!((soon.state, soon.last_error()), (JobState::Dead, Some("expired")));
    assert_eq!(fixture.job("never").await.expires_at, None);
    assert_eq!(fixture.job("later").await.expires_at, Some(fixture.time(3_600_000)));
    assert_eq!(fixture.settle(&running, Settle::Done).await, Settled::Ok);
    assert_eq!(fixture.counts().await, [0, 2, 0, 1, 0]);
}

#[apply(every_catalog)]
async fn a_crowd_of_expired_jobs_hides_no_live_one(fixture: Clocked) {
    fixture.queue.send_all((0..3000).map(|_| NewJob::new("stale").expires_in(ms(1)))).await?;
    fixture.send("live").await;
    let claimed = fixture.at(1).queue.claim(100, Duration::ZERO).await?;
    assert_eq!(payloads(claimed.iter().map(|it| &it.job)), "live");
    assert_eq!(fixture.counts().await, [0, 0, 1, 3000, 0]);
}

#[apply(every_catalog)]
async fn a_dead_job_can_be_replayed_or_removed(fixture: Clocked) {
    fixture.queue.send_all(["a", "b"].map(|it| NewJob::new(it).id(it).expires_in(ms(1)))).await?;
    fixture.at(1).queue.retry("a").await?;
    fixture.queue.discard("b").await?;
    refused(fixture.queue.retry("b").await, ErrorKind::NotFound, &["dead", "b"]);
    let replayed = fixture.take("a").await.job;
    assert_eq!((replayed.attempt, replayed.expires_at), (1, None));
    assert_eq!(fixture.counts().await, [0, 0, 1, 0, 0]);
}

#[apply(every_catalog)]
async fn a_done_job_is_kept_for_keep_done_and_no_longer(fixture: Clocked) {
    let forgotten = fixture.queue.send("a").await?.id;
    fixture.drain().await;
    fixture.set("keep_done=1m").await;
    let kept = fixture.queue.send("b").await?.id;
    fixture.drain().await;

    assert_eq!(fixture.queue.get(forgotten).await?, None);
    assert_eq!(fixture.at(59_999).job(&kept).await.state, JobState::Done);
    assert_eq!(fixture.counts().await, [0, 0, 0, 0, 1]);
    assert_eq!(fixture.at(60_000).queue.get(kept).await?, None);
}
