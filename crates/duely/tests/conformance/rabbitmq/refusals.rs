//! What a broker cannot do is refused with the way out, and never ignored.

use super::*;
use duely::ErrorKind::Unsupported;

#[track_caller]
fn points_to_the_relay<T>(result: Result<T>, feature: &str) {
    refused(result, Unsupported, &[feature, "SQLite, PostgreSQL or Redis", "relay"]);
}

#[apply(on_broker)]
async fn a_send_that_needs_a_catalog_is_refused_and_stores_nothing(fixture: Fixture) {
    let send = || fixture.queue.send("x");
    let topic = fixture.duely.topic::<String>("news");
    topic.bind("jobs").await?;
    points_to_the_relay(send().unique().await, "`unique`");
    points_to_the_relay(send().id("a").replace().await, "`replace`");
    points_to_the_relay(send().key("k").await, "keys");
    points_to_the_relay(send().priority(Priority::High).await, "priorities");
    points_to_the_relay(topic.publish("x").key("k").await, "keys");
    points_to_the_relay(topic.publish("x").unique().await, "`unique`");
    let jobs = [NewJob::new("good"), NewJob::new("bad").priority(Priority::Low)];
    points_to_the_relay(fixture.queue.send_all(jobs).await, "job 2");
    assert_eq!(fixture.queue.stats().await?.ready, 0);
}

#[apply(on_broker)]
async fn finding_or_changing_an_unfinished_job_is_refused(fixture: Fixture) {
    let queue = &fixture.queue;
    let all = Filter::all();
    points_to_the_relay(queue.get("a").await, "finding");
    points_to_the_relay(queue.why("a").await, "finding");
    points_to_the_relay(queue.cancel("a").await, "cancelling");
    points_to_the_relay(queue.cancel_unique("a").await, "cancelling");
    points_to_the_relay(queue.cancel_all(&all).await, "cancelling");
    points_to_the_relay(queue.reschedule("a", secs(1)).await, "rescheduling");
    points_to_the_relay(queue.reschedule_all(&all, secs(1)).await, "rescheduling");
    points_to_the_relay(queue.list(&all, None, 10).await, "only the state `dead`");
    points_to_the_relay(queue.purge(&all).await, "only the state `ready` or `dead`");
    points_to_the_relay(queue.retry_all(&dead().key("k")).await, "keys");
    points_to_the_relay(queue.keys("", 10).await, "keys");
    points_to_the_relay(queue.timeline().await, "timeline");
    points_to_the_relay(queue.workers().await, "workers");
    refused(fixture.duely.queues().await, Unsupported, &["name the queue"]);
    refused(fixture.duely.bindings().await, Unsupported, &["list_bindings"]);
}

#[apply(on_broker)]
async fn shared_state_is_refused(fixture: Fixture) {
    let queue = &fixture.queue;
    points_to_the_relay(queue.set(Settings::new().attempts(3)).await, "stored settings");
    points_to_the_relay(queue.pause().await, "stored settings");
    points_to_the_relay(queue.resume().await, "stored settings");
    points_to_the_relay(queue.schedule("s", Schedule::every(secs(1))).await, "schedules");
    points_to_the_relay(queue.schedules().await, "schedules");
    points_to_the_relay(queue.unschedule("s").await, "schedules");
    refused(testing::Clock::default().connect(&fixture.url).await, Unsupported, &["memory://"]);
}

#[apply(on_broker)]
async fn a_listener_that_asks_too_much_is_refused_at_start_up(fixture: Fixture) {
    let listener = || Listener::new("jobs", async |_: Job<String>| {});
    let start = |it| fixture.duely.worker().listen(it).run_until(std::future::pending::<()>());
    for (name, value) in [
        ("rate", "1/1s"),
        ("capacity", "1"),
        ("key_rate", "1/1s"),
        ("key_gap", "1s"),
        ("key_capacity", "1"),
        ("keep_done", "1s"),
        ("dedupe_for", "1s"),
        ("paused", "true"),
    ] {
        let named = format!("`{name}`");
        let greedy = || listener().setting(name, value);
        points_to_the_relay(start(greedy()).await, &named);
        points_to_the_relay(greedy().queue::<String>(&fixture.duely).send("x").await, &named);
        points_to_the_relay(
            fixture.queue.declare(Settings::new().setting(name, value)).await,
            &named,
        );
    }
    points_to_the_relay(start(listener().every(secs(1))).await, "schedules");
    points_to_the_relay(start(listener().by_key()).await, "keys");

    refused(start(listener().timeout(secs(3600))).await, Unsupported, &["?consumer_timeout=1h"]);
    let patient = Fixture::open(&format!("{}&consumer_timeout=1h", fixture.url)).await;
    patient.work(listener().timeout(secs(3600))).await.stop().await;
}

#[apply(on_broker)]
async fn a_handler_that_names_a_key_leaves_its_job_dead_with_the_reason(fixture: Fixture) {
    let mut probe = fixture.listen(|it| it).await;
    fixture.send("a").await;
    probe.next().await.end(move_to_key("k"));
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    let page = fixture.queue.list(&dead(), None, 1).await?;
    assert!(page.jobs[0].last_error().is_some_and(|it| it.contains("does not support keys")));
}

#[apply(on_broker)]
async fn counts_say_which_states_they_cannot_know(fixture: Fixture) {
    fixture.queue.send("later").after(secs(3600)).await?;
    fixture.send("a b").await;
    let counts = fixture.queue.stats().await?;
    assert_eq!((counts.of(JobState::Ready), counts.of(JobState::Scheduled)), (Some(2), None));
    let uncounted = &serde_json::to_value(&counts)?["uncounted"];
    assert_eq!(*uncounted, serde_json::json!(["scheduled", "running"]));
}

#[apply(on_broker)]
async fn an_id_is_only_a_label(fixture: Fixture) {
    for payload in ["a", "b"] {
        assert_eq!(fixture.queue.send(payload).id("same").await?.outcome, Outcome::Created);
    }
    assert_eq!(fixture.listen(|it| it).await.finish(2).await, "a b");
}
