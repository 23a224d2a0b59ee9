//! Actions on many jobs, which take many calls, beside a live worker.

use crate::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Several calls' worth.
const MANY: usize = 1700;

fn numbers(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| number.to_string())
}

/// Gives key `k` a head that waits half an hour for its retry, with many jobs behind it. Then starts
/// a worker, which counts the jobs that it runs.
async fn blocked_lane(fixture: &Clocked) -> anyhow::Result<(Running, Arc<AtomicU64>)> {
    fixture.set("backoff=30m").await;
    fixture.send_to("k", "head").await;
    fixture.fail("head").await;
    fixture.queue.send_all(numbers(MANY).map(|it| NewJob::new(it).key("k"))).await?;
    let ran = Arc::new(AtomicU64::new(0));
    let counter = ran.clone();
    let count = move |_: Job<String>| {
        counter.fetch_add(1, SeqCst);
        async {}
    };
    Ok((fixture.elsewhere().await.work(Listener::new("jobs", count)).await, ran))
}

/// The worker runs one more job of the key, so it was live and nothing is left frozen.
async fn assert_none_ran(fixture: &Clocked, ran: &AtomicU64) {
    fixture.send_to("k", "after").await;
    fixture.until_idle().await;
    assert_eq!(ran.swap(0, SeqCst), 1);
}

#[apply(every_catalog)]
async fn cancelling_a_key_lets_none_of_its_jobs_run(fixture: Clocked) {
    let (_worker, ran) = blocked_lane(&fixture).await?;
    assert_eq!(fixture.queue.cancel_all(&Filter::all().key("k")).await?, MANY as u64 + 1);
    assert_none_ran(&fixture, &ran).await;
}

#[apply(every_catalog)]
async fn putting_off_a_key_lets_none_of_its_jobs_run(fixture: Clocked) {
    let (_worker, ran) = blocked_lane(&fixture).await?;
    let key = Filter::all().key("k");
    assert_eq!(fixture.queue.reschedule_all(&key, secs(7200)).await?, MANY as u64 + 1);
    fixture.queue.cancel("head").await?;
    assert_none_ran(&fixture, &ran).await;
}

#[apply(every_catalog)]
async fn a_worker_that_a_purge_frees_finds_no_job_to_start(fixture: Clocked) {
    let keyed = |number: usize| NewJob::new("a").key((number % 50).to_string());
    fixture.queue.send_all((0..MANY).map(keyed)).await?;
    let mut probe = fixture.listen(|it| it.concurrency(1)).await;
    let running = probe.next().await;
    let everything = Filter::all();
    let (purged, ()) = tokio::join!(fixture.queue.purge(&everything), async {
        running.cancelled().await;
        drop(running);
    });
    assert_eq!(purged?, MANY as u64);
    fixture.until_idle().await;
    probe.stop().await;
}

#[apply(every_catalog)]
async fn putting_off_a_queue_keeps_each_lane_in_order(fixture: Clocked) {
    for filter in [Filter::all(), Filter::all().key("k"), Filter::all().state(JobState::Ready)] {
        fixture.send_to("k", "first").await;
        fixture.queue.send_all(numbers(MANY).map(|it| NewJob::new(it).key("k"))).await?;
        // The next job becomes the head later than its followers fell due.
        fixture.clock.advance(secs(1));
        fixture.queue.cancel("first").await?;
        assert_eq!(fixture.queue.reschedule_all(&filter, secs(60)).await?, MANY as u64);
        assert_eq!(fixture.drain().await, "");

        fixture.clock.advance(secs(60));
        assert!(lane(&fixture).await?.into_iter().eq(numbers(MANY)), "{filter:?}");
        let head = fixture.take("0").await;
        fixture.queue.purge(&Filter::all()).await?;
        fixture.settle(&head, Settle::Done).await;
    }
}

#[apply(every_catalog)]
async fn rescheduling_all_keeps_the_order_of_the_old_times(fixture: Clocked) {
    for key in [Some("k"), None] {
        for wait in [0, 5] {
            for (payload, hours) in [("step2", 2), ("step1", 1), ("step3", 3)] {
                let job = NewJob::new(payload).after(secs(3600 * hours));
                fixture.queue.send_all([key.into_iter().fold(job, NewJob::key)]).await?;
            }
            assert_eq!(fixture.queue.reschedule_all(&Filter::all(), secs(wait)).await?, 3);
            fixture.clock.advance(secs(wait));
            assert_eq!(fixture.drain().await, "step1 step2 step3");
        }
    }
}

#[apply(every_catalog)]
async fn a_job_that_is_moved_or_retried_goes_behind_those_already_due(fixture: Clocked) {
    fixture.send_to("k", "retried").await;
    fixture.settle(&fixture.take("retried").await, Settle::Dead("it broke".into())).await;
    fixture.queue.send("moved").id("moved").key("k").after(secs(60)).await?;
    fixture.send_to("k", "due").await;
    assert_eq!(fixture.queue.reschedule_all(&Filter::all(), Duration::ZERO).await?, 1);
    fixture.queue.retry("retried").await?;
    assert_eq!(fixture.drain().await, "due moved retried");
}

#[apply(every_catalog)]
async fn retrying_all_keeps_the_order_in_which_the_jobs_died(fixture: Clocked) {
    fixture.queue.send("second").key("k").after(secs(1)).await?;
    fixture.queue.send("first").key("k").await?;
    for (time, payload) in [(0, "first"), (1000, "second")] {
        let job = fixture.at(time).take(payload).await;
        fixture.settle(&job, Settle::Dead("it broke".into())).await;
    }
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 2);
    assert_eq!(fixture.drain().await, "first second");
}

#[apply(every_catalog)]
async fn retrying_all_ends_although_the_jobs_die_again(fixture: Clocked) {
    fixture.set("attempts=1").await;
    fixture.queue.send_all(numbers(MANY).map(NewJob::new)).await?;
    let fail = async |_: Job<String>| Err::<(), _>("it broke");
    let _worker = fixture.elsewhere().await.work(Listener::new("jobs", fail)).await;
    fixture.until_idle().await;
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, MANY as u64);
}

#[apply(every_catalog)]
async fn an_action_that_is_given_up_halfway_lets_the_queue_go_on(fixture: Clocked) {
    fixture.queue.send_all(numbers(20_000).map(NewJob::new)).await?;
    let everything = Filter::all();
    tokio::select! {
        count = fixture.queue.cancel_all(&everything) => drop(count?),
        () = async { while fixture.counts().await[1] == 20_000 {} } => {}
    }
    fixture.queue.send("after").priority(Priority::High).await?;
    let claimed = fixture.queue.claim(1, secs(120)).await?;
    assert_eq!(payloads(claimed.iter().map(|it| &it.job)), "after");
}

/// The payloads of key `k`, in the order that they will run.
async fn lane(fixture: &Clocked) -> Result<Vec<String>> {
    let mut lane = Vec::new();
    let mut cursor = None;
    loop {
        let page = fixture.queue.list(&Filter::all().key("k"), cursor.as_deref(), 1000).await?;
        lane.extend(page.jobs.iter().map(|job| payloads([job])));
        let Some(next) = page.next else { return Ok(lane) };
        cursor = Some(next);
    }
}

/// Gives key `k` many jobs that are due in a second, and ten more in an hour.
async fn scheduled_lane(fixture: &Clocked) -> Result<()> {
    let job = |number: usize| {
        let wait = if number < MANY - 10 { 1 } else { 3600 };
        NewJob::new(number.to_string()).id(number.to_string()).key("k").after(secs(wait))
    };
    fixture.queue.send_all((0..MANY).map(job)).await.map(drop)
}

/// Lets two seconds pass once an action has changed the first job of `scheduled_lane`.
async fn with_time_passing(
    fixture: &Clocked,
    action: impl Future<Output = Result<u64>>,
) -> Result<u64> {
    let due = fixture.job("0").await.due;
    let (count, ()) = tokio::join!(action, async {
        while fixture.queue.get("0").await.unwrap().is_some_and(|job| job.due == due) {}
        fixture.clock.advance(secs(2));
    });
    count
}

#[apply(every_catalog)]
async fn jobs_that_fall_due_during_an_action_keep_their_order_and_are_not_missed(fixture: Clocked) {
    let scheduled = Filter::all().state(JobState::Scheduled);
    for filter in [scheduled.clone(), scheduled.key("k")] {
        for wait in [0, 7200] {
            fixture.queue.purge(&Filter::all()).await?;
            scheduled_lane(&fixture).await?;
            with_time_passing(&fixture, fixture.queue.reschedule_all(&filter, secs(wait))).await?;
            assert!(lane(&fixture).await?.into_iter().eq(numbers(MANY)), "{filter:?} {wait}");
        }
        fixture.queue.purge(&Filter::all()).await?;
        scheduled_lane(&fixture).await?;
        let cancelled = with_time_passing(&fixture, fixture.queue.cancel_all(&filter)).await?;
        assert_eq!(cancelled, MANY as u64);
    }
}

#[apply(every_catalog)]
async fn actions_that_overlap_take_turns(fixture: Clocked) {
    scheduled_lane(&fixture).await?;
    let queue = &fixture.queue;
    let scheduled = Filter::all().state(JobState::Scheduled);
    let key = Filter::all().key("k");
    // The second action begins once the first is under way.
    let after_a_move_to = async |wait: u64| {
        while fixture.job("0").await.due != fixture.time(wait * 1000) {}
    };

    let (first, second) = tokio::join!(queue.reschedule_all(&scheduled, secs(600)), async {
        after_a_move_to(600).await;
        queue.reschedule_all(&key, secs(900)).await
    });
    assert_eq!([first?, second?], [MANY as u64; 2]);
    assert!(lane(&fixture).await?.into_iter().eq(numbers(MANY)));

    let (moved, cancelled) = tokio::join!(queue.reschedule_all(&scheduled, secs(60)), async {
        after_a_move_to(60).await;
        queue.cancel_all(&scheduled).await
    });
    assert_eq!([moved?, cancelled?], [MANY as u64; 2]);
}
