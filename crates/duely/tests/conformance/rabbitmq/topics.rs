//! A delayed message reaches a topic's queues only once it is due.

use super::*;

/// A worker, which the ladder needs, on a queue that gets nothing.
fn mover() -> Listener {
    Listener::new("other", async |_: Job<String>| {})
}

#[apply(on_broker)]
async fn a_stock_consumer_gets_a_delayed_message_no_earlier_than_it_is_due(fixture: Fixture) {
    let topic = fixture.duely.topic::<String>("news");
    let stock = Stock::beside(&fixture).await?;
    topic.bind("jobs").await?;
    topic.bind("second").await?;
    let _worker = fixture.work(mover()).await;
    for (delay, size) in [(ms(150), 1), (ms(1500), 1), (ms(600), 100_000)] {
        let due = SystemTime::now() + delay;
        let published = topic.publish("x".repeat(size)).at(due).header("trace", "t1").await?;
        for queue in ["jobs", "second"] {
            let Delivery { data, properties, .. } = stock.get(queue).await;
            assert!(SystemTime::now() >= due);
            assert_eq!(
                (data.len(), properties.message_id()),
                (size, &Some((*published.id).into()))
            );
            let headers = properties.headers().as_ref().unwrap();
            assert!(headers.contains_key("trace") && !headers.contains_key("duely-topic"));
        }
    }
}

#[apply(on_broker)]
async fn a_delayed_message_for_a_topic_with_no_queue_is_refused_at_once(fixture: Fixture) {
    let topic = fixture.duely.topic::<String>("news");
    let publish = async |payload: &str| topic.publish(payload).after(ms(200)).await;
    refused(publish("early").await, ErrorKind::NotFound, &["news"]);
    topic.bind("jobs").await?;
    publish("bound").await?;
    assert_eq!(fixture.listen(|it| it).await.finish(1).await, "bound");
    topic.unbind("jobs").await?;
    refused(publish("late").await, ErrorKind::NotFound, &["news"]);
}

#[apply(on_broker)]
async fn a_message_whose_topic_has_lost_its_queues_is_dead_and_can_be_retried(fixture: Fixture) {
    let topic = fixture.duely.topic::<String>("news");
    let unaddressed = fixture.duely.queue::<String>("unaddressed");
    topic.bind("jobs").await?;
    topic.publish("hello").id("n-1").after(ms(200)).await?;
    topic.unbind("jobs").await?;
    let mut probe = fixture.listen(|it| it).await;
    eventually("it is dead", async || unaddressed.stats().await.unwrap().dead == 1).await;
    let listed = unaddressed.list(&dead(), None, 10).await?.jobs;
    assert!(listed[0].last_error().is_some_and(|it| it.contains("news leads to no queue")));
    assert_eq!(findings(&fixture, "queue unaddressed").await[0].level, Level::Warning);

    topic.bind("jobs").await?;
    unaddressed.retry("n-1").await?;
    assert_eq!(probe.finish(1).await, "hello");
}

#[apply(on_broker)]
async fn one_full_queue_does_not_repeat_a_delayed_message_in_the_others(fixture: Fixture) {
    let topic = fixture.duely.topic::<String>("news");
    let unaddressed = fixture.duely.queue::<String>("unaddressed");
    topic.bind("jobs").await?;
    Stock::beside(&fixture).await?.bind_full_queue("news").await?;
    topic.publish("hello").after(ms(200)).await?;
    let _worker = fixture.work(mover()).await;
    eventually("it is dead", async || unaddressed.stats().await.unwrap().dead == 1).await;
    assert_eq!(fixture.queue.stats().await?.ready, 1);
}
