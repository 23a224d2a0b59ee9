//! Settings live in the store.

use crate::prelude::*;

async fn attempts(fixture: &Fixture) -> (String, Source) {
    let settings = fixture.elsewhere().await.queue.settings().await.expect("the settings");
    let attempts = settings.into_iter().find(|it| it.name == "attempts").expect("a setting");
    (attempts.value, attempts.source)
}

#[apply(every_catalog)]
async fn what_an_operator_sets_wins_over_code_until_it_is_unset(fixture: Clocked) {
    assert_eq!(attempts(&fixture).await, ("10".into(), Source::Default));
    fixture.set("attempts=4").await;
    fixture.queue.declare(Settings::new().attempts(3)).await?;
    fixture.listen(|it| it.attempts(2)).await.stop().await;
    assert_eq!(attempts(&fixture).await, ("4".into(), Source::Operator));
    fixture.queue.unset(&["attempts"]).await?;
    assert_eq!(attempts(&fixture).await, ("3".into(), Source::Declared));
    fixture.queue.declare(Settings::new()).await?;
    fixture.listen(Listener::guest).await.stop().await;
    assert_eq!(attempts(&fixture).await, ("2".into(), Source::Listener));
    fixture.listen(|it| it).await.stop().await;
    assert_eq!(attempts(&fixture).await, ("10".into(), Source::Default));
}

#[apply(every_catalog)]
async fn a_producer_declares_its_listeners_settings_for_every_process(fixture: Clocked) {
    let listener = Listener::new("jobs", async |_: Job<String>| {}).delay(secs(5));
    let producer = listener.queue::<String>(&fixture.elsewhere().await.duely);
    assert_eq!(producer.send("a").await?.due, fixture.time(5000));
    assert_eq!(fixture.queue.send("b").await?.due, fixture.time(5000));
    assert_eq!(fixture.queue.send("c").after(Duration::ZERO).await?.due, fixture.time(0));
}

#[apply(every_catalog)]
async fn a_running_worker_follows_a_change(fixture: Clocked) {
    let mut probe = fixture.listen(|it| it.attempts(5)).await;
    fixture.elsewhere().await.set("attempts=1").await;
    fixture.send("a").await;
    probe.next().await.fail();
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
}

#[apply(every_catalog)]
async fn a_pause_outlasts_a_restart_and_a_resume_wakes_the_worker(fixture: Clocked) {
    fixture.queue.pause().await?;
    fixture.send("a").await;
    let mut probe = fixture.listen(|it| it).await;
    assert_eq!((fixture.drain().await, fixture.queue.stats().await?.paused), (String::new(), true));
    let resumed = SystemTime::now();
    fixture.elsewhere().await.queue.resume().await?;
    assert!(probe.next().await.began >= resumed);
}

#[apply(every_catalog)]
async fn a_setting_that_cannot_be_read_is_refused_and_changes_nothing(fixture: Clocked) {
    let before = fixture.queue.settings().await?;
    for (name, value, cause) in [
        ("atempts", "3", "did you mean `attempts`"),
        ("attempts", "0", "\"0\""),
        ("rate", "20 a minute", "20 a minute"),
        ("key_rate", "0/1m", "0/1m"),
        ("lease", "1ms", "100ms"),
        ("delay", "-5s", "-5s"),
    ] {
        let settings = Settings::new().capacity(1).setting(name, value);
        refused(fixture.queue.set(settings).await, ErrorKind::Invalid, &[name, cause]);
    }
    assert_eq!(fixture.queue.settings().await?, before);
}
