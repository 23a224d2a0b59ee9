//! A clean shutdown finishes what it can, and hands back the rest.

use crate::prelude::*;

#[apply(every_store)]
async fn shutdown_lets_a_running_job_finish_and_starts_no_other(fixture: Fixture) {
    let mut old = fixture.listen(|it| it.concurrency(1)).await;
    fixture.send("running").await;
    let run = old.next().await;
    fixture.queue.send_all(["x", "y"].map(|it| NewJob::new(it).after(ms(50)))).await?;

    let finish = async {
        tokio::time::sleep(ms(150)).await;
        assert!(!run.is_cancelled());
        drop(run);
    };
    tokio::join!(old.stop(), finish);

    let mut new = fixture.elsewhere().await.listen(|it| it).await;
    assert_eq!(new.finish(2).await, "x y");
    new.stop().await;
}

#[apply(every_store)]
async fn a_job_that_outlasts_the_grace_is_handed_back_at_no_cost(fixture: Fixture) {
    let worker = fixture.duely.worker().grace(ms(20));
    let mut old = Probe::start(worker, "jobs", |it| it.lease(secs(3600))).await;
    fixture.send("slow").await;
    let run = old.next().await;
    old.stop().await;
    assert!(run.is_cancelled());

    let run = fixture.elsewhere().await.listen(|it| it).await.next().await;
    assert_eq!((run.payload().as_str(), run.attempt()), ("slow", 1));
}

#[apply(every_store)]
async fn shutdown_in_a_drain_loses_and_repeats_nothing(fixture: Fixture) {
    fixture.queue.send_all((0..2000).map(|n| NewJob::new(n.to_string()))).await?;
    let (to_test, mut ran) = tokio::sync::mpsc::unbounded_channel();
    let mut numbers = Vec::new();
    while numbers.len() < 2000 {
        let to_test = to_test.clone();
        let record = move |job: Job<u32>| std::future::ready(to_test.send(*job.payload()));
        let mut worker = fixture.work(Listener::new("jobs", record).lease(secs(3600))).await;
        let enough = (numbers.len() + 300).min(2000);
        while numbers.len() < enough {
            ran.recv_many(&mut numbers, 2000).await;
        }
        worker.stop().await;
        numbers.extend(std::iter::from_fn(|| ran.try_recv().ok()));
    }
    numbers.sort();
    assert!(numbers.into_iter().eq(0..2000));
}
