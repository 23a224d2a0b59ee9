//! Large numbers of jobs.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_deep_key_delays_no_other(fixture: Clocked) {
    fixture.queue.send_all((0..10_000).map(|_| NewJob::new("deep").key("deep"))).await?;
    fixture.send_to("other", "other").await;
    fixture.at(1);
    let mut probe = fixture.listen(|it| it.concurrency(1).stop_after(2)).await;
    assert_eq!(probe.finish(2).await, "deep other");
}

#[apply(every_catalog)]
async fn ten_thousand_lapsed_jobs_are_all_recovered(fixture: Clocked) {
    fixture.queue.send_all((0..10_000).map(|_| NewJob::new("a"))).await?;
    while !fixture.claim().await.is_empty() {}
    assert_eq!(fixture.counts().await, [0, 0, 10_000, 0, 0]);
    assert_eq!(fixture.at(30_000).counts().await, [0, 10_000, 0, 0, 0]);
}

#[apply(every_catalog)]
async fn ten_thousand_running_jobs_are_all_cancelled(fixture: Clocked) {
    fixture.queue.send_all((0..10_000).map(|_| NewJob::new("a"))).await?;
    while !fixture.claim().await.is_empty() {}
    assert_eq!(fixture.queue.cancel_all(&Filter::all().state(JobState::Running)).await?, 10_000);
    assert_eq!(fixture.at(30_000).counts().await, [0; 5]);
}

#[apply(every_catalog)]
async fn a_claim_counts_headers_towards_its_size(fixture: Clocked) {
    let job = |_| NewJob::new("a").header("note", "x".repeat(8000));
    fixture.queue.send_all((0..400).map(job)).await?;
    let claimed = fixture.queue.claim(400, ms(0)).await?.len();
    assert!((250..270).contains(&claimed), "{claimed} jobs are not about 2 MiB");
}

#[apply(every_catalog)]
async fn a_backlog_for_one_instant_drains_beside_cancels_and_another_queue(fixture: Clocked) {
    const JOBS: usize = 20_000;
    fixture.set("keep_done=1h").await;
    let sent = fixture.queue.send_all((0..JOBS).map(|_| NewJob::new("a").after(secs(1)))).await?;
    let _worker = fixture.work(Listener::new("jobs", async |_: Job<String>| {})).await;
    let mut second = Probe::start(fixture.duely.worker(), "second", |it| it).await;
    assert_eq!(fixture.counts().await, [JOBS as u64, 0, 0, 0, 0]);

    let mut cancelled = 0;
    fixture.at(1000).duely.queue::<String>("second").send("b").await?;
    for job in sent.iter().rev().step_by(1000) {
        cancelled += usize::from(fixture.queue.cancel(&job.id).await? != Cancel::NotFound);
    }
    assert_eq!(second.finish(1).await, "b");
    fixture.until_idle().await;
    assert_eq!(fixture.counts().await, [0, 0, 0, 0, (JOBS - cancelled) as u64]);
}

/// Drains 100,000 keys, and purges 1,000 jobs that failed on 100 more. No storage may be left.
pub(crate) async fn use_many_keys(fixture: &Clocked) -> anyhow::Result<()> {
    fixture.set("key_rate=20/1m key_gap=1ms attempts=1 lease=1h").await;
    let fail_some = async |job: Job<String>| job.payload().parse::<u32>().map(drop);
    let _worker = fixture.work(Listener::new("jobs", fail_some).concurrency(1000)).await;
    let good = (0..100_000).map(|n| NewJob::new("1").key(format!("good{n}")));
    let bad = (0..1000).map(|n| NewJob::new("x").key(format!("bad{}", n % 100)));
    fixture.queue.send_all(good.chain(bad)).await?;
    eventually("all have run", async || {
        fixture.clock.advance(ms(1));
        fixture.counts().await == [0, 0, 0, 1000, 0]
    })
    .await;
    assert_eq!(fixture.queue.purge(&Filter::all()).await?, 1000);
    // A key is remembered for as long as its limits matter.
    fixture.clock.advance(secs(60));
    assert_eq!(fixture.counts().await, [0; 5]);
    Ok(())
}
