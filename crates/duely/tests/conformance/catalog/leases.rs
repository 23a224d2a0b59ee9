//! A job has one holder.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_lapsed_lease_costs_no_attempt_and_its_holder_can_change_nothing(fixture: Clocked) {
    fixture.send("a").await;
    let stale = fixture.take("a").await;
    assert_eq!(fixture.at(29_999).drain().await, "");
    let current = fixture.at(30_000).take("a").await;
    assert_eq!(current.job.attempt, 1);

    for how in [Settle::Renew, Settle::Done, Settle::Release, Settle::Dead("late".into())] {
        assert_eq!(fixture.settle(&stale, how).await, Settled::Stale);
    }
    assert_eq!(fixture.counts().await, [0, 0, 1, 0, 0]);
    assert_eq!(fixture.settle(&current, Settle::Done).await, Settled::Ok);
    assert_eq!(fixture.settle(&current, Settle::Done).await, Settled::Stale);
}

#[apply(every_catalog)]
async fn renewal_extends_one_lease_and_no_other(fixture: Clocked) {
    fixture.send("kept lost").await;
    let kept = fixture.claim().await.remove(0);
    assert_eq!(kept.lease_until, fixture.time(30_000));
    assert_eq!(fixture.at(20_000).settle(&kept, Settle::Renew).await, Settled::Ok);
    fixture.expect(&[(30_000, "lost"), (50_000, "kept")]).await;
}

#[apply(every_catalog)]
async fn a_token_settles_from_any_process_and_only_in_its_queue(fixture: Clocked) {
    let other = fixture.duely.queue::<String>("other");
    fixture.send("a").await;
    let token = fixture.take("a").await.token;
    assert_eq!(other.settle([(&token, Settle::Done)]).await?, [Settled::Stale]);
    refused(fixture.queue.settle([("junk", Settle::Done)]).await, ErrorKind::Invalid, &["junk"]);
    assert_eq!(
        fixture.elsewhere().await.queue.settle([(&token, Settle::Done)]).await?,
        [Settled::Ok]
    );
}

#[apply(every_catalog)]
async fn a_crashed_workers_job_returns_and_its_namesakes_is_left_alone(fixture: Clocked) {
    let start =
        || Probe::start(fixture.duely.worker().name("twin"), "jobs", |it| it.concurrency(1));
    let mut crashed = start().await;
    fixture.send("lost").await;
    let _lost = crashed.next().await;
    crashed.crash().await;
    let mut survivor = start().await;
    fixture.at(20_000).send("kept").await;
    let kept = survivor.next().await;

    let mut restarted = start().await;
    fixture.at(30_000);
    let run = restarted.next().await;
    assert_eq!((run.payload().as_str(), run.attempt(), kept.is_cancelled()), ("lost", 1, false));
}

#[apply(every_catalog)]
async fn a_worker_that_lost_its_lease_is_told_and_its_result_is_ignored(fixture: Clocked) {
    fixture.send("a").await;
    // The clock leaps as it would for a frozen process. The worker may renew before we look.
    let mut frozen = fixture.listen(|it| it.concurrency(1)).await;
    let run = frozen.next().await;
    let mut taken = Vec::new();
    eventually("another takes the job", async || {
        fixture.clock.advance(secs(30));
        taken = fixture.claim().await;
        !taken.is_empty()
    })
    .await;
    run.cancelled().await;
    run.end(give_up("too late"));
    frozen.stop().await;
    assert_eq!(fixture.settle(&taken[0], Settle::Done).await, Settled::Ok);
    assert_eq!(fixture.counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn a_job_that_crashes_its_worker_dies_alone_at_the_fifth_crash(fixture: Clocked) {
    fixture.send("a b poison c d").await;
    for crash in 1..=5 {
        let mut probe = fixture.listen(|it| it).await;
        let mut held = Vec::new();
        loop {
            let run = probe.next().await;
            let is_poison = run.payload() == "poison";
            // A neighbour finishes only if it is not running beside the poison.
            if is_poison || fixture.counts().await[2] > 1 {
                held.push(run);
            }
            if is_poison {
                break;
            }
        }
        probe.crash().await;
        fixture.at(crash * 30_000);
    }
    let mut probe = fixture.listen(|it| it).await;
    assert_eq!(probe.finish(2).await, "c d");
    probe.stop().await;

    let left = fixture.queue.list(&Filter::all(), None, 10).await?.jobs;
    assert_eq!((payloads(&left), left[0].state), ("poison".into(), JobState::Dead));
    assert!(left[0].attempt == 0 && left[0].last_error().is_some_and(|it| it.contains("lapsed")));
}

#[apply(every_catalog)]
async fn a_job_that_lapsed_twice_does_not_wait_for_a_busy_worker_to_go_idle(fixture: Clocked) {
    fixture.queue.send("suspect").priority(Priority::High).await?;
    fixture.take("suspect").await;
    fixture.at(60_000).take("suspect").await;
    fixture.queue.send_all((0..60).map(|_| NewJob::new("other"))).await?;

    // The second lease lapses while the worker is at work.
    let mut probe = fixture.listen(|it| it.concurrency(1).lease(secs(3600))).await;
    let busy = probe.next().await;
    fixture.at(120_000);
    drop(busy);
    let mut passed_by = 0;
    while probe.next().await.payload() != "suspect" {
        passed_by += 1;
    }
    // A worker claims a few jobs ahead when its handlers are quick.
    assert!(passed_by < 10, "{passed_by} jobs ran first");
}
