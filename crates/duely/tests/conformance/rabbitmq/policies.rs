//! A broker's policies override the arguments of Duely's queues.

use super::*;

fn set_policy(fixture: &Fixture, definition: &str) {
    SHARED.broker.set_policy(&format!("duely/{}/", fixture.duely.namespace()), definition);
}

#[apply(on_broker)]
async fn no_way_of_looking_at_dead_jobs_uses_up_a_delivery_limit(fixture: Fixture) {
    set_policy(&fixture, r#"{"delivery-limit":1}"#);
    bury(&fixture, 250).await?;
    let before = fixture.queue.list(&dead(), None, 1000).await?.jobs;
    for round in 0..4 {
        fixture.queue.list(&dead(), None, 1).await?;
        refused(fixture.queue.retry("absent").await, ErrorKind::NotFound, &["no dead job"]);
        fixture.queue.discard(round.to_string()).await?;
        // A caller that gives up, as an HTTP client may.
        tokio::time::timeout(ms(20 << round), fixture.queue.list(&dead(), None, 1)).await.ok();
    }
    let after = fixture.queue.list(&dead(), None, 1000).await?.jobs;
    assert_eq!(serde_json::to_value(&after)?, serde_json::to_value(&before[4..])?);
    assert_eq!(fixture.queue.retry_all(&dead()).await?, 246);
}

#[apply(on_broker)]
async fn dead_jobs_are_listed_whole_while_a_worker_makes_more(fixture: Fixture) {
    set_policy(&fixture, r#"{"delivery-limit":1}"#);
    let failing = Listener::new("jobs", async |job: Job<String>| job.fail(give_up("no")));
    let _worker = fixture.work(failing).await;
    for round in 0..10 {
        fixture.queue.send_all((0..30).map(|n| NewJob::new(format!("{round}.{n}")))).await?;
        fixture.queue.list(&dead(), None, 1000).await?;
    }
    fixture.until("all are dead", |counts| counts.dead == 300).await;
    assert_eq!(fixture.queue.list(&dead(), None, 1000).await?.jobs.len(), 300);
}

#[apply(on_broker)]
async fn a_job_that_crashes_its_workers_is_dead_before_a_delivery_limit_drops_it(fixture: Fixture) {
    set_policy(&fixture, r#"{"delivery-limit":2}"#);
    fixture.send("culprit").await;
    eventually("it is dead", async || {
        // The process ends with the job claimed.
        fixture.elsewhere().await.queue.claim(1, ms(200)).await.unwrap();
        fixture.queue.stats().await.unwrap().dead == 1
    })
    .await;
}

#[apply(on_broker)]
async fn workers_that_come_and_go_use_up_no_delivery_limit(fixture: Fixture) {
    set_policy(&fixture, r#"{"delivery-limit":0}"#);
    let stock = Stock::beside(&fixture).await?;
    let other_queue = || Listener::new("other", async |_: Job<String>| {});
    for _ in 0..10 {
        let mut worker = fixture.work(other_queue()).await;
        // These are too soon for a rung, so the worker has them in memory when it stops.
        fixture.queue.send_all((0..30).map(|_| NewJob::new("x").after(ms(300)))).await?;
        let are_taken = async || stock.look("~ladder1/small").await.message_count() == 0;
        eventually("the worker has them", are_taken).await;
        worker.stop().await;
    }
    let _worker = fixture.work(other_queue()).await;
    fixture.until("all are ready", |counts| counts.ready == 300).await;
}

#[apply(on_broker)]
async fn doctor_names_each_policy_that_overrides_an_argument(fixture: Fixture) {
    let levels = async || {
        let found = findings(&fixture, "policies").await;
        found.into_iter().map(|it| (it.level, it.found)).collect::<Vec<_>>()
    };
    assert_eq!(levels().await[0].0, Level::Ok);
    for (definition, level, words) in [
        (r#"{"delivery-limit":5}"#, Level::Warning, "`delivery-limit` to 5"),
        (r#"{"delivery-limit":1}"#, Level::Problem, "`delivery-limit` to 1"),
        (r#"{"max-length":500}"#, Level::Problem, "500 remained"),
        (r#"{"overflow":"drop-head"}"#, Level::Problem, "`drop-head`"),
        (r#"{"max-length":500,"overflow":"reject-publish"}"#, Level::Ok, "kept"),
        (r#"{"delivery-limit":1000000000}"#, Level::Ok, "kept"),
    ] {
        set_policy(&fixture, definition);
        let found = levels().await;
        assert!(found.len() == 1 && found[0].0 == level, "{definition}: {found:?}");
        assert!(found[0].1.contains(words), "{definition}: {found:?}");
    }
    let queues = SHARED.broker.ctl(&["list_queues", "name"]);
    assert!(!queues.contains(&format!("duely/{}/~probe", fixture.duely.namespace())), "{queues}");
}

#[apply(on_broker)]
async fn doctor_notices_delayed_jobs_that_no_worker_moves(fixture: Fixture) {
    assert_eq!(findings(&fixture, "ladder").await[0].level, Level::Ok);
    fixture.queue.send("a").after(ms(200)).await?;
    assert_eq!(findings(&fixture, "ladder").await[0].level, Level::Problem);
    let mut probe = fixture.listen(|it| it).await;
    probe.finish(1).await;
    assert_eq!(findings(&fixture, "ladder").await[0].level, Level::Ok);
}
