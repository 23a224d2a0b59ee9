//! One id with several records: a click reaches the one that it was on.

use crate::site::{HOUR, Site, work};
use duely::{Filter, Queue, Settle};
use std::time::Duration;

/// The state and payload of every record.
async fn records(queue: &Queue<String>) -> Vec<String> {
    let jobs = queue.list(&Filter::all(), None, 100).await.unwrap().jobs;
    jobs.iter().map(|job| format!("{} {}", job.state, job.decode::<String>().unwrap())).collect()
}

#[tokio::test]
async fn an_older_dead_record_is_opened_discarded_and_retried() {
    let site = Site::new().await;
    let prices = site.queue("prices");
    for price in ["ten", "eleven", "twelve", "thirteen"] {
        prices.send(price).id("x").await.unwrap();
        work(&prices, |_| Settle::Dead(format!("{price} is refused"))).await;
    }
    let browser = site.open("#/queues/prices").await;

    browser.click_by_payload("ten", "Discard").await;
    browser.answer("Discard job").await;
    assert_eq!(records(&prices).await, ["dead eleven", "dead twelve", "dead thirteen"]);

    browser.click_by_payload("eleven", "x").await;
    browser.sees("08:00:00: eleven is refused").await;
    browser.click("Discard").await;
    browser.answer("Discard job").await;
    browser.sees("No such job").await;

    browser.visit("/queues/prices").await;
    browser.click_by_payload("twelve", "Retry").await;
    browser.sees("Retried job x.").await;
    assert_eq!(records(&prices).await, ["ready twelve", "dead thirteen"]);
}

#[tokio::test]
async fn a_successor_and_the_job_that_it_replaces_are_changed_apart() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.send("old").id("x").await.unwrap();
    let running = mail.claim(1, Duration::ZERO).await.unwrap();
    let renew = async || mail.settle([(&running[0].token, Settle::Renew)]).await.unwrap();
    mail.send("new").id("x").replace().after(HOUR).await.unwrap();
    let browser = site.open("#/queues/mail").await;

    browser.click_by_payload("new", "Run now").await;
    browser.sees("Brought forward job x.").await;
    assert_eq!(records(&mail).await, ["ready new", "running old"]);
    browser.click_by_payload("new", "Cancel").await;
    browser.answer("Cancel job").await;
    assert_eq!(records(&mail).await, ["running old"]);
    assert_eq!(renew().await, [duely::Settled::Ok]);

    mail.send("newer").id("x").replace().after(HOUR).await.unwrap();
    browser.click_by_payload("old", "Cancel").await;
    browser.answer("Cancel job").await;
    assert_eq!(renew().await, [duely::Settled::Cancelled]);
    assert_eq!(records(&mail).await, ["scheduled newer", "running old"]);
}

#[tokio::test]
async fn a_story_tells_failed_attempts_from_snoozes_even_across_a_retry() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.send("x").id("x").await.unwrap();
    work(&mail, |_| Settle::Snooze { after: Duration::ZERO, reason: Some("later".into()) }).await;
    work(&mail, |_| Settle::Dead("first life".into())).await;
    mail.retry("x").await.unwrap();
    work(&mail, |_| Settle::Dead("second life".into())).await;

    let browser = site.open("#/queues/mail/job?id=x").await;
    browser.sees("second life").await;
    let story = ["Sent", "Did not finish", "Attempt 1 failed", "Attempt 1 failed", "Dead"];
    assert_eq!(browser.texts(".story strong").await, story);
}
