//! One message for several listeners.

use crate::prelude::*;

#[apply(every_store)]
async fn each_listener_gets_a_copy_under_one_id_and_retries_alone(fixture: Fixture) {
    let on =
        |queue| Probe::start(fixture.duely.worker(), queue, |it| it.topic("news").backoff("1ms"));
    let mut mail = on("mail").await;
    let mut sms = on("sms").await;
    let earliest = SystemTime::now() + ms(50);
    let published = fixture.duely.topic::<String>("news").publish("open").after(ms(50)).await?;
    // A broker does not name them.
    let named: &[&str] = if fixture.url.starts_with("amqp") { &[] } else { &["mail", "sms"] };
    assert!(published.queues.keys().eq(named));

    let run = mail.next().await;
    assert_eq!((run.id(), run.payload().as_str()), (published.id.as_str(), "open"));
    assert!(run.began >= earliest);
    drop(run);
    sms.next().await.fail();
    let run = sms.next().await;
    assert_eq!((run.id(), run.attempt()), (published.id.as_str(), 2));
    mail.stop().await;
}

#[apply(every_store)]
async fn a_binding_outlives_its_listener(fixture: Fixture) {
    fixture.listen(|it| it.topic("news")).await.stop().await;
    fixture.elsewhere().await.duely.topic::<String>("news").publish("missed").await?;
    assert_eq!(fixture.listen(|it| it.topic("news")).await.finish(1).await, "missed");
}

#[apply(every_store)]
async fn a_producer_can_bind_before_any_worker_starts(fixture: Fixture) {
    let listener = Listener::new("jobs", async |_: Job<String>| {}).topic("news");
    listener.queue::<String>(&fixture.duely).send("direct").await?;
    fixture.duely.topic::<String>("news").publish("published").await?;
    assert_eq!(fixture.listen(|it| it).await.finish(2).await, "direct published");
}

#[apply(every_store)]
async fn a_topic_with_no_queue_is_an_error(fixture: Fixture) {
    let news = fixture.duely.topic::<String>("news");
    refused(news.publish("a").await, ErrorKind::NotFound, &["news"]);
    news.bind("jobs").await?;
    news.publish("b").await?;
    assert!(news.unbind("jobs").await?);
    refused(news.publish("c").await, ErrorKind::NotFound, &["news"]);
}
