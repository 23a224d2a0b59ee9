//! A cancel that follows a publish finds its message.

use super::{App, BROKER, Sent, YEAR, header, message, text};
use crate::rig::assert_says;
use duely::{Cancel, JobState};
use duely_deliver::Relay;
use duely_testbed::eventually;
use futures_util::future::join_all;
use lapin::options::QueueDeclareOptions;
use lapin::types::FieldTable;
use std::time::Duration;

fn cancel(id: impl ToString) -> Sent {
    message("").header("x-duely-cancel", text(&id.to_string()))
}

fn relay_of(app: &App) -> Relay {
    Relay::new(BROKER.url(), &app.from, &app.name)
}

/// Publishes 100 messages at once, and cancels each as soon as the broker confirms it.
async fn publish_and_cancel(app: &App, relays: &[&Relay]) {
    let one = async |n: usize| {
        app.publish([message(n).id(n).delay(YEAR)]).await;
        relays[n % relays.len()].catch_up().await.unwrap();
        assert_eq!(app.held.cancel(n.to_string()).await.unwrap(), Cancel::Cancelled);
    };
    join_all((0..100).map(one)).await;
}

#[tokio::test]
async fn a_publisher_cancels_and_replaces_through_the_exchange_of_two_servers() {
    let app = App::new("cancels").await;
    let _relays = [app.relay().await, app.relay().await];
    let story = |n| [message("old").id(n).delay(YEAR), cancel(n), message("new").id(n).delay(YEAR)];
    app.publish((0..200).flat_map(story)).await;
    app.publish((100..200).map(cancel)).await;
    app.publish([cancel("unknown"), cancel(""), message("last")]).await;

    assert_eq!(app.receive(1).await, ["last"]);
    let jobs = app.jobs(JobState::Scheduled, 100).await;
    assert!(jobs.iter().all(|job| job.payload == "new" && job.id.parse::<u32>().unwrap() < 100));
    let refused = app.refused(1).await;
    assert_says(header(&refused[0], "x-duely-reason"), "the id is empty");
}

#[tokio::test]
async fn any_server_can_catch_up_and_another_takes_over_from_one_that_stops() {
    let app = App::new("turns").await;
    let first = relay_of(&app);
    let second = relay_of(&app);
    let reader = app.start(first.clone()).await;
    let _standby = app.start(second.clone()).await;
    eventually("the second hears of its markers", async || {
        matches!(tokio::time::timeout(Duration::from_secs(2), second.catch_up()).await, Ok(Ok(())))
    })
    .await;
    // A queue of the application's own, which must see no marker.
    let none = FieldTable::default;
    app.channel
        .queue_declare("turns.audit".into(), QueueDeclareOptions::durable(), none())
        .await
        .unwrap();
    let from = app.from.as_str().into();
    app.channel
        .queue_bind("turns.audit".into(), from, "".into(), Default::default(), none())
        .await
        .unwrap();

    publish_and_cancel(&app, &[&first, &second]).await;
    reader.stop().await;
    publish_and_cancel(&app, &[&second]).await;
    assert_eq!([app.waiting_in("turns").await, app.waiting_in("turns.audit").await], [0, 200]);
}

#[tokio::test]
async fn one_server_needs_no_permission_beyond_its_three_names() {
    let app = App::new("narrow").await;
    let names = r"^(narrow|narrow\.delayed|duely\.(relay|refused)\.narrow\.delayed)$";
    BROKER.ctl(&["add_user", "narrow", "secret"]);
    BROKER.ctl(&["set_permissions", "narrow", names, names, names]);
    let relay =
        Relay::new(BROKER.url().replace("guest:guest", "narrow:secret"), &app.from, "narrow");
    let _running = app.start(relay.clone()).await;
    publish_and_cancel(&app, &[&relay]).await;
    app.publish([message("hello")]).await;
    assert_eq!(app.receive(1).await, ["hello"]);
}
