//! Hearing of other processes' jobs, with and without `LISTEN`, and through a pooler.

use crate::prelude::*;
use duely_testbed::{PgBouncer, Postgres};
use futures_util::future::try_join_all;

/// A cancel reaches a running job only by a signal, when its lease is too long to be renewed.
async fn hears_a_cancel(url: &str, meanwhile: impl FnOnce()) -> anyhow::Result<()> {
    let fixture = Fixture::open(url).await;
    fixture.set("lease=1h").await;
    let mut probe = fixture.elsewhere().await.listen(|it| it.concurrency(1)).await;
    fixture.send_to("k", "a").await;
    let run = probe.next().await;
    meanwhile();
    fixture.queue.cancel("a").await?;
    tokio::time::timeout(secs(120), run.cancelled()).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_notification_alone_wakes_a_worker() -> anyhow::Result<()> {
    let server = Postgres::start();
    let looking =
        "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT name, signals FROM%'";
    // With its count frozen, reading the queue's row shows no signal.
    let freeze_count = || {
        duely_testbed::wait_until("the worker listens", || server.sql(looking) == "1");
        server.sql(
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN NEW.signals = OLD.signals; RETURN NEW; END';
             CREATE TRIGGER keep BEFORE UPDATE ON duely.queues FOR EACH ROW EXECUTE FUNCTION keep()",
        );
    };
    hears_a_cancel(&server.url(), freeze_count).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_does_not_listen_is_woken_too() -> anyhow::Result<()> {
    let server = Postgres::start();
    hears_a_cancel(&format!("{}?listen=false", server.url()), || {}).await
}

#[tokio::test(flavor = "multi_thread")]
async fn pgbouncer_in_transaction_mode_carries_everything() -> anyhow::Result<()> {
    let server = Postgres::start();
    let pooler = PgBouncer::start(&server);
    hears_a_cancel(&format!("{}?namespace=first", pooler.url()), || {}).await?;

    let fixture = Fixture::open(&pooler.url()).await;
    let mut probe = fixture.elsewhere().await.listen(|it| it).await;
    let sender = async |number: usize| {
        let queue = Duely::connect(pooler.url()).await?.queue::<String>("jobs");
        for job in 0..10 {
            queue.send(format!("{number}{job}")).key(format!("{job}")).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..6).map(sender)).await?;
    let all: Vec<_> = (0..60).map(|number| format!("{number:02}")).collect();
    assert_eq!(probe.finish(60).await, all.join(" "));
    fixture.until_idle().await;
    Ok(())
}
