//! What each page says.

use crate::browser::{Browser, ENTER};
use crate::scene;
use crate::site::{HOUR, Site, serve};
use duely::{Duely, NewJob, Settle};
use duely_server::{Auth, Server};
use duely_testbed::RabbitMq;
use serde_json::json;

/// Each page's name, its address, and words that it shows in the shop and on an empty store.
#[rustfmt::skip]
const PAGES: [[&str; 4]; 10] = [
    ["queues", "/", "2 of 6 queues need a look", "No queues yet"],
    ["queue", "/queues/mail", "Falls due within", "No jobs are waiting"],
    ["dead", "/queues/mail/jobs?state=dead", "Discard all", "No dead jobs"],
    ["keys", "/queues/alerts/keys", "key_rate 2/1m", "No keys"],
    ["keyed", "/queues/alerts/jobs?key=ops", "磁盘 /data13", "No jobs with this key"],
    ["settings", "/queues/mail/settings", "Operator", "1s..1h"],
    ["job", "/queues/mail/job?id=mail-7120", "Attempt 3 failed", "No such job"],
    ["workers", "/workers", "Listening to 5 of 6 queues", "No workers yet"],
    ["schedules", "/schedules", "0 6 * * MON", "No schedules"],
    ["doctor", "/doctor", "37 jobs are due", "0 checked"],
];

async fn tour(site: &Site, store: &str, words: usize) {
    let browser = site.open("").await;
    for page in PAGES {
        browser.visit(page[1]).await;
        browser.sees(page[words]).await;
        browser.portray(&format!("{}-{store}", page[0])).await;
    }
    let errors = browser.errors().await;
    // The job that the empty store lacks answers 404.
    let unexpected = errors.as_array().unwrap().iter().map(|it| it["message"].to_string());
    let unexpected: Vec<_> = unexpected.filter(|it| !it.contains("?id=mail-7120")).collect();
    assert_eq!(json!(unexpected), json!([]));
}

#[tokio::test]
async fn every_page_of_a_busy_store_fits_a_desk_and_a_phone() {
    tour(&scene::shop().await, "full", 2).await;
}

#[tokio::test]
async fn every_page_of_an_empty_store_says_that_it_is_empty() {
    tour(&Site::new().await, "empty", 3).await;
}

#[tokio::test]
async fn the_overview_puts_stuck_queues_first_and_a_jobs_page_says_why() {
    let browser = scene::shop().await.open("").await;
    browser.sees("Throttled in key ops until 2026-03-02 09:00:05.").await;
    assert_eq!(browser.texts("td.name").await[..3], ["invoices", "webhooks", "alerts"]);
    assert_eq!(browser.texts("td .badge").await[..3], ["No worker", "Paused", "Throttled"]);

    browser.visit("/queues?name=VOI").await;
    browser.sees_no("webhooks").await;
    browser.click("invoices").await;
    browser.sees("invoice 36").await;
    browser.press(&format!("j{ENTER}")).await;
    browser.sees("Due, but no worker has listened to queue invoices since 2026-03-02 08:36").await;
}

#[tokio::test]
async fn jobs_are_paged_and_found_by_id_and_key() {
    let site = Site::new().await;
    let job = |n| NewJob::new("x").id(format!("job-{n:03}")).key(format!("k{n:03}")).after(HOUR);
    site.queue("mail").send_all((0..120).map(job)).await.unwrap();
    let browser = site.open("#/queues/mail").await;
    for (step, first) in
        [("Next", "job-050"), ("Next", "job-100"), ("Previous", "job-050"), ("First", "job-000")]
    {
        browser.click(step).await;
        browser.sees(first).await;
        assert_eq!(browser.texts("td.name").await[0], first);
    }

    browser.fill("Filter by key", &format!("k077{ENTER}")).await;
    browser.sees("job-077").await;
    assert_eq!(browser.texts("td.name").await, ["job-077"]);
    assert_eq!(browser.eval("document.activeElement.value").await, "k077");

    browser.click("Keys").await;
    browser.click("Next").await;
    browser.click_in_row("k060", "job-060").await;
    browser.sees("Not due until 2026-03-02 09:00:00.").await;

    browser.click("mail").await;
    browser.fill("Find by id", &format!("job-119{ENTER}")).await;
    browser.sees("k119").await;
}

#[tokio::test]
async fn on_a_broker_dead_jobs_are_retried_and_the_rest_says_why_it_cannot() {
    let broker = RabbitMq::start();
    let duely = Duely::connect(broker.url()).await.unwrap();
    let mail = duely.queue::<String>("mail");
    mail.send("hello").await.unwrap();
    let claimed = mail.claim(1, HOUR).await.unwrap();
    mail.settle([(&claimed[0].token, Settle::Dead("refused".into()))]).await.unwrap();
    let port = serve(Server::new(duely, Auth::loopback()).router()).await;
    let browser = Browser::open(&format!("http://127.0.0.1:{port}/")).await;
    browser.sees("Not on this store").await;
    browser.portray("broker-queues").await;

    browser.fill("Open a queue", &format!("mail{ENTER}")).await;
    browser.click("the dead ones").await;
    browser.sees("refused").await;
    assert_eq!(browser.texts("main button").await, ["Look again", "Retry all", "Discard all"]);
    browser.portray("broker-dead").await;
    browser.click("Retry all").await;
    browser.answer("Retry jobs").await;
    browser.sees("Retried 1 job.").await;
    assert_eq!(mail.claim(1, HOUR).await.unwrap()[0].job.payload, "hello");

    for (tab, words) in [("keys", "does not support keys"), ("workers", "no record of workers")] {
        browser.visit(&format!("/queues/mail/{tab}")).await;
        browser.sees(words).await;
    }
}
