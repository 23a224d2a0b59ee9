//! Several builds of a program share a queue, and none takes away what another needs.

use crate::prelude::*;

fn listener() -> Listener {
    Listener::new("jobs", async |_: Job<String>| {})
}

fn new_build() -> Listener {
    listener().rate("2/1s").attempts(3).every(secs(3600)).topic("news")
}

fn old_build() -> Listener {
    listener().attempts(5)
}

/// The rate and attempts in force, and how many schedules and bindings there are.
async fn in_force(fixture: &Fixture) -> String {
    let settings = fixture.queue.settings().await.expect("the settings");
    let value = |name| &settings.iter().find(|it| it.name == name).expect("a setting").value;
    let schedules = fixture.queue.schedules().await.expect("the schedules").len();
    let bindings = fixture.duely.bindings().await.expect("the bindings").len();
    format!("{} {} {schedules} {bindings}", value("rate"), value("attempts"))
}

#[apply(every_catalog)]
async fn a_sender_fills_in_only_what_nobody_has_declared(fixture: Clocked) {
    fixture.work(new_build()).await.stop().await;
    let sender = old_build().capacity(200).queue::<String>(&fixture.elsewhere().await.duely);
    sender.send_all((0..200).map(|_| NewJob::new("a"))).await?;
    assert_eq!(in_force(&fixture).await, "2/1s 3 1 1");
    refused(sender.send("one more").await, ErrorKind::Full, &["capacity"]);
    assert_eq!(fixture.claim().await.len(), 2);
}

#[apply(every_catalog)]
async fn an_old_worker_that_restarts_takes_nothing_from_a_new_one(fixture: Clocked) {
    let mut old = fixture.elsewhere().await.work(old_build()).await;
    let mut new = fixture.elsewhere().await.work(new_build()).await;
    let next_tick = fixture.queue.schedules().await?[0].next;
    old.stop().await;
    let mut old = fixture.at(1000).elsewhere().await.work(old_build()).await;
    assert_eq!(in_force(&fixture).await, "2/1s 3 1 1");
    assert_eq!(fixture.queue.schedules().await?[0].next, next_tick);

    // A rollback.
    new.stop().await;
    assert_eq!(in_force(&fixture).await, "off 5 0 0");
    old.stop().await;
    assert_eq!(in_force(&fixture).await, "off 5 0 0");
}

#[apply(every_catalog)]
async fn a_build_whose_workers_crashed_is_dropped_once_they_have_been_silent(fixture: Clocked) {
    let crashing = fixture.listen(|it| it.rate("2/1s")).await;
    let _next = fixture.elsewhere().await.work(old_build()).await;
    crashing.crash().await;
    assert_eq!(in_force(&fixture).await, "2/1s 5 0 0");
    eventually("the rate is dropped", async || {
        fixture.clock.advance(secs(5));
        in_force(&fixture).await == "off 5 0 0"
    })
    .await;
    assert!(fixture.clock.now() >= fixture.time(20_000));
}

#[apply(every_catalog)]
async fn resume_ends_a_pause_that_code_declared_and_not_the_next(fixture: Clocked) {
    let paused = || Settings::new().setting("paused", true);
    fixture.queue.declare(paused()).await?;
    fixture.send("a").await;
    fixture.queue.resume().await?;
    fixture.queue.declare(paused()).await?;
    assert_eq!(fixture.drain().await, "a");

    fixture.queue.declare(Settings::new()).await?;
    fixture.queue.declare(paused()).await?;
    assert!(fixture.queue.stats().await?.paused);
}
