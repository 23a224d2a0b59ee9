//! Receivers that are overloaded or hang.

use crate::rig::{Rig, assert_says, numbered};
use duely::{Bytes, Duely, JobState, NewJob, Queue, Settings};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, eventually};
use std::time::Duration;

/// The most requests that can be under way before the first reply is read.
const SLOTS: usize = 64;

/// An endpoint that gives this answer until the rig's clock has gone on by `seconds`.
fn overloaded_for(rig: &Rig, seconds: u64, answer: Response) -> Endpoint {
    let clock = rig.test.clock().clone();
    let end = clock.now() + Duration::from_secs(seconds);
    Endpoint::start(
        move |_| if clock.now() < end { answer.clone() } else { Response::new(204, "") },
    )
}

async fn send_to(queue: &Queue<Bytes>, urls: impl Iterator<Item = String>) {
    let job = |url| NewJob::new(&b"x"[..]).header("secret-url", url);
    queue.send_all(urls.map(job)).await.unwrap();
}

fn too_many(wait: &str) -> Response {
    Response::new(429, "").header("retry-after", wait)
}

#[tokio::test]
async fn retry_after_pauses_every_job_of_its_destination_and_no_other() {
    let mut rig = Rig::new().await;
    let busy = overloaded_for(&rig, 60, too_many("60.5"));
    let calm = Endpoint::start(|_| Response::new(204, ""));
    rig.start(&Delivery::new(Kind::Webhook).url(busy.url("/")).to("calm", calm.url("/"))).await;
    rig.queue.send_all((0..1000).map(|_| NewJob::new(&b"x"[..]))).await.unwrap();
    rig.run_for(1).await;
    rig.send("calm", numbered(3)).await;
    rig.run_for(0).await;
    assert!(busy.requests().len() <= SLOTS, "{}", busy.requests().len());
    assert_eq!(calm.requests().len(), 3);

    rig.run_for(600).await;
    assert_eq!(rig.queue.stats().await.unwrap().scheduled, 0);
    assert_eq!(rig.attempts().await, [1; 1000]);
}

#[tokio::test]
async fn a_receiver_under_load_is_spared_and_then_gets_every_job() {
    let unavailable = Response::new(503, "").header("retry-after", 5);
    for answer in [429, 502, 504].map(|it| Response::new(it, "")).into_iter().chain([unavailable]) {
        let mut rig = Rig::new().await;
        let hook = overloaded_for(&rig, 10, answer);
        rig.start(&Delivery::new(Kind::Webhook).url(hook.url("/"))).await;
        rig.queue.send_all((0..300).map(|_| NewJob::new(&b"x"[..]))).await.unwrap();
        rig.run_for(9).await;
        // Without a pause, each job would have been posted four times by now.
        assert!(hook.requests().len() < 200, "{}", hook.requests().len());

        rig.run_for(3600).await;
        assert_eq!(rig.attempts().await.len(), 300);
    }
}

#[tokio::test]
async fn a_pause_keeps_each_keys_order_and_lets_a_job_be_replaced_or_cancelled() {
    let mut rig = Rig::new().await;
    let hook = overloaded_for(&rig, 10, too_many("600"));
    rig.start(&Delivery::new(Kind::Webhook).url(hook.url("/"))).await;
    rig.job("met the limit").id("first").await.unwrap();
    rig.run_for(0).await;
    rig.send("order-7", numbered(3)).await;
    rig.job("old").id("report").await.unwrap();
    rig.run_for(1).await;
    let why = rig.queue.why("report").await.unwrap().unwrap();
    assert_says(why, "its destination is paused, after another job met: HTTP 429");

    rig.queue.cancel("first").await.unwrap();
    rig.job("new").id("report").replace().after(Duration::from_secs(2000)).await.unwrap();
    rig.run_for(3600).await;
    let requests = hook.requests();
    let bodies: Vec<_> = requests.iter().map(|it| String::from_utf8_lossy(&it.body)).collect();
    assert_eq!(bodies, ["met the limit", "alert 0", "alert 1", "alert 2", "new"]);
}

#[tokio::test]
async fn a_host_is_paused_when_each_job_has_a_url_of_its_own() {
    let mut rig = Rig::new().await;
    let hook = overloaded_for(&rig, 600, too_many("600"));
    rig.start(&Delivery::new(Kind::Webhook).allow(hook.url("/"))).await;
    send_to(&rig.queue, (0..500).map(|n| hook.url(&format!("/orders/{n}")))).await;
    rig.run_for(1).await;
    assert!(hook.requests().len() < 2 * SLOTS, "{}", hook.requests().len());
    rig.run_for(3600).await;
    assert_eq!(rig.attempts().await, [1; 500]);
}

#[tokio::test]
async fn one_failing_job_pauses_nothing() {
    let hook = Endpoint::start(|it| Response::new(if it.body == b"bad" { 500 } else { 204 }, ""));
    let mut rig = Rig::new().await;
    rig.start(&Delivery::new(Kind::Webhook).url(hook.url("/"))).await;
    for payload in ["bad", "good"] {
        rig.job(payload).await.unwrap();
        rig.run_for(0).await;
    }
    assert_eq!(rig.jobs(JobState::Done).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hanging_url_or_host_leaves_slots_for_the_healthy() {
    for distinct_urls in [1, 200] {
        let hanging = Endpoint::start(|_| Response::new(204, "").after(Duration::from_hours(1)));
        let healthy = Endpoint::start(|_| Response::new(204, ""));
        let delivery = Delivery::new(Kind::Webhook).timeout(Duration::from_hours(1));
        let delivery = delivery.allow(hanging.url("/")).allow(healthy.url("/"));
        let duely = Duely::connect("memory://").await.unwrap();
        let queue = duely.queue("events");
        queue.declare(Settings::new().timeout(Duration::from_hours(1))).await.unwrap();
        send_to(&queue, (0..200).map(|n| hanging.url(&format!("/{}", n % distinct_urls)))).await;
        send_to(&queue, (0..200).map(|_| healthy.url("/"))).await;

        let worker = duely.worker().listen(delivery.listener("events", "".as_ref()).unwrap());
        let all_arrive = eventually("all arrive", async || healthy.requests().len() == 200);
        tokio::select! {
            stopped = worker.run_until(std::future::pending::<()>()) => panic!("{stopped:?}"),
            () = all_arrive => {}
        }
        assert!(hanging.requests().len() < SLOTS);
    }
}
