//! The connection that carries wake-ups.

use super::*;
use futures_util::future::try_join_all;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn long_polls_get_large_jobs_whatever_the_limit_for_subscribers() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    server.run::<()>("CONFIG", ("SET", "client-output-buffer-limit", "pubsub 100kb 0 0"));
    let queue = Fixture::open(&server.url()).await.duely.queue::<Bytes>("jobs");
    let polls = try_join_all((0..50).map(|_| queue.claim(1, secs(120))));
    let sending = async {
        until_subscribed(&server, "jobs").await;
        let payload = Bytes::from(vec![b'x'; 1_000_000]);
        queue.send_all((0..50).map(|_| NewJob::new(payload.clone()))).await
    };
    let (claims, _) = tokio::try_join!(polls, sending)?;
    assert!(claims.iter().all(|jobs| jobs.len() == 1 && jobs[0].job.payload.len() == 1_000_000));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_larger_than_the_default_limit_for_subscribers_runs() -> anyhow::Result<()> {
    let server = Redis::start_with(&["--appendonly", "no"]);
    let fixture = Fixture::open(&format!("{}?max_payload=40000000", server.url())).await;
    let mut probe = fixture.listen(|it| it).await;
    until_subscribed(&server, "jobs").await;
    fixture.queue.send("x".repeat(35_000_000)).await?;
    let run = probe.next().await;
    assert_eq!((run.payload().len(), run.attempt()), (35_000_000, 1));
    Ok(())
}

#[tokio::test]
async fn a_subscription_that_is_cut_is_made_again() {
    let server = Redis::start();
    let fixture = Fixture::open(&server.url()).await;
    let mut probe = fixture.listen(|it| it).await;
    until_subscribed(&server, "jobs").await;
    assert_eq!(server.run::<u32>("CLIENT", ("KILL", "TYPE", "pubsub")), 1);
    // The connection for commands is another, so this send meets no error.
    fixture.send("a").await;
    until_subscribed(&server, "jobs").await;
    assert_eq!(probe.finish(1).await, "a");
}
