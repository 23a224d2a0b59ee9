//! Changing things, as seen in the store.

use crate::browser::{ENTER, ESCAPE};
use crate::site::{HOUR, MINUTE, Site, work};
use duely::{JobState, NewJob, Queue, Schedule, Settle};

async fn state(queue: &Queue<String>, id: &str) -> Option<JobState> {
    queue.get(id).await.unwrap().map(|job| job.state)
}

#[tokio::test]
async fn one_job_is_run_moved_retried_and_only_when_confirmed_destroyed() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.send_all(["d1", "d2"].map(|id| NewJob::new("x").id(id))).await.unwrap();
    work(&mail, |_| Settle::Dead("refused".into())).await;
    mail.send_all(["a", "b", ".."].map(|id| NewJob::new("x").id(id).after(HOUR))).await.unwrap();
    let browser = site.open("#/queues/mail").await;

    browser.click_in_row("a", "Run now").await;
    browser.sees("Brought forward job a.").await;
    assert_eq!(state(&mail, "a").await, Some(JobState::Ready));

    browser.click_in_row("b", "Reschedule").await;
    browser.fill("Due", &format!("90{ENTER}")).await;
    browser.sees("a number needs a unit").await;
    browser.portray("dialog").await;
    for (text, delay) in [("2026-03-02 11:00", 3 * HOUR), ("1h 30m", 90 * MINUTE)] {
        browser.fill("Due", text).await;
        browser.answer("Reschedule").await;
        let due = mail.get("b").await.unwrap().unwrap().due;
        assert!(due.duration_since(site.clock.now() + delay).unwrap().as_millis() <= 1);
        browser.click_in_row("b", "Reschedule").await;
    }
    browser.press(ESCAPE).await;

    browser.click_in_row("..", "Cancel").await;
    browser.sees("Cancel job ..?").await;
    browser.press(ENTER).await;
    browser.sees_no("Cancel job ..?").await;
    assert_eq!(state(&mail, "..").await, Some(JobState::Scheduled));
    browser.click_in_row("..", "Cancel").await;
    browser.answer("Cancel job").await;
    assert_eq!(state(&mail, "..").await, None);

    browser.click_in_row("d1", "Retry").await;
    browser.sees("Retried job d1.").await;
    assert_eq!(state(&mail, "d1").await, Some(JobState::Ready));
    browser.click("d2").await;
    browser.sees("Dead since 2026-03-02 08:00:00: refused").await;
    browser.click("Discard").await;
    browser.answer("Discard job").await;
    browser.sees("No such job").await;
    assert_eq!(state(&mail, "d2").await, None);
}

#[tokio::test]
async fn an_action_on_all_reaches_every_page_and_only_what_matches() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.send_all((0..60).map(|_| NewJob::new("x"))).await.unwrap();
    work(&mail, |_| Settle::Dead("refused".into())).await;
    let keyed = (0..140).map(|n| NewJob::new("x").key(["a", "b"][n % 2]).after(HOUR));
    mail.send_all(keyed).await.unwrap();
    mail.send("x").await.unwrap();
    let browser = site.open("#/queues/mail").await;

    for (filter, button, question, yes, report, left) in [
        ("key=a", "Cancel all", "job with key a in", "Cancel jobs", "Cancelled 70", [70, 1, 60]),
        ("state=dead", "Retry all", "60 jobs at present", "Retry jobs", "Retried 60", [70, 61, 0]),
        ("state=ready", "Reschedule all", "ready job", "Reschedule", "Rescheduled 61", [131, 0, 0]),
        ("key=b", "Run all now", "key b", "Run jobs now", "Brought forward 70", [61, 70, 0]),
    ] {
        browser.visit(&format!("/queues/mail/jobs?{filter}")).await;
        let current = "document.querySelector('.choices [aria-current]')?.href";
        browser.until(&format!("{current} === location.href")).await;
        browser.click(button).await;
        browser.sees(question).await;
        browser.answer(yes).await;
        browser.sees(report).await;
        let counts = mail.stats().await.unwrap();
        assert_eq!([counts.scheduled, counts.ready, counts.dead], left, "after {button}");
    }

    work(&mail, |_| Settle::Dead("refused".into())).await;
    browser.click("Dead").await;
    browser.click("Discard all").await;
    browser.answer("Discard jobs").await;
    let counts = mail.stats().await.unwrap();
    assert_eq!([counts.scheduled, counts.ready, counts.dead], [61, 69, 0]);
}

#[tokio::test]
async fn a_queue_is_paused_and_its_settings_and_schedules_changed() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.schedule("digest", Schedule::every(HOUR)).await.unwrap();
    let browser = site.open("#/queues/mail/settings").await;
    for (button, report, paused) in [("Pause", "Paused mail", true), ("Resume", "Resumed", false)] {
        browser.click(button).await;
        browser.sees(report).await;
        assert_eq!(mail.stats().await.unwrap().paused, paused);
    }

    let rate = async || mail.settings().await.unwrap().into_iter().find(|it| it.name == "rate");
    browser.sees("The most unfinished jobs that one key holds. The default is off.").await;
    browser.click_in_row("rate", "Change").await;
    browser.fill("Value", "5/1s").await;
    browser.answer("Set").await;
    assert_eq!(rate().await.unwrap().value, "5/1s");
    browser.click_in_row("rate", "Unset").await;
    browser.sees("Unset rate.").await;
    assert_eq!(rate().await.unwrap().value, "off");

    browser.visit("/schedules").await;
    browser.click_in_row("digest", "Remove").await;
    browser.answer("Remove schedule").await;
    assert_eq!(mail.schedules().await.unwrap(), []);
}

#[tokio::test]
async fn a_pause_that_is_declared_is_resumed_too() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    mail.declare(duely::Settings::new().setting("paused", true)).await.unwrap();
    let browser = site.open("#/queues/mail/settings").await;
    browser.click("Resume").await;
    browser.sees("Resumed mail").await;
    assert!(!mail.stats().await.unwrap().paused);
}
