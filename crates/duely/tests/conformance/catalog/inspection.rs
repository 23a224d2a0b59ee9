//! Looking at a queue, and changing all that match.

use crate::prelude::*;

/// A job in each state, named after it.
async fn one_of_each(fixture: &Clocked) {
    fixture.set("keep_done=1h").await;
    for (name, how) in [
        ("done", Settle::Done),
        ("dead", Settle::Dead("no".into())),
        ("scheduled", Settle::Snooze { after: secs(10), reason: None }),
        ("running", Settle::Renew),
    ] {
        fixture.send_to("k", name).await;
        fixture.settle(&fixture.take(name).await, how).await;
    }
    fixture.send_to("k", "ready").await;
}

#[apply(every_catalog)]
async fn counts_listings_and_look_ups_agree_on_each_state(fixture: Clocked) {
    one_of_each(&fixture).await;
    assert_eq!(fixture.counts().await, [1; 5]);
    for name in ["scheduled", "ready", "running", "dead", "done"] {
        let listed =
            fixture.queue.list(&Filter::all().state(name.parse::<JobState>()?), None, 9).await?;
        assert_eq!(listed.jobs, [fixture.job(name).await]);
    }
    assert_eq!(fixture.duely.queues().await?, ["jobs"]);
}

#[apply(every_catalog)]
async fn why_names_what_a_job_waits_for(fixture: Clocked) {
    one_of_each(&fixture).await;
    for (id, reason) in
        [("scheduled", Reason::NotDue), ("ready", Reason::Behind), ("dead", Reason::Dead)]
    {
        assert_eq!(fixture.queue.why(id).await?.map(|why| why.reason), Some(reason));
    }
}

#[apply(every_catalog)]
async fn why_tells_a_failed_attempt_from_a_snooze_after_it(fixture: Clocked) {
    fixture.set("backoff=1s").await;
    fixture.queue.send("a").id("a").await?;
    let sentence = async || fixture.queue.why("a").await.unwrap().unwrap().sentence;
    fixture.fail("a").await;
    assert!(sentence().await.contains(", after attempt 1 failed: "));
    let snooze = Settle::Snooze { after: secs(1), reason: Some("not paid".into()) };
    fixture.settle(&fixture.at(1000).take("a").await, snooze).await;
    assert!(sentence().await.ends_with(", after: not paid"));
}

#[apply(every_catalog)]
async fn a_secret_header_is_in_nothing_that_is_printed_for_debugging(fixture: Clocked) {
    fixture.queue.send("hi").id("a").header("Secret-Url", "hunter2").await?;
    let job = fixture.job("a").await;
    let page = fixture.queue.list(&Filter::all(), None, 1).await?;
    let publishing =
        fixture.duely.topic::<String>("news").publish("hi").header("Secret-Url", "hunter2");
    let printed = format!("{job:?} {page:?} {:?} {publishing:?}", fixture.take("hi").await);
    assert_eq!(printed.matches(r#""Secret-Url": "***""#).count(), 3, "{printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[apply(every_catalog)]
async fn pages_list_each_job_once_in_due_order(fixture: Clocked) {
    let jobs = (0..250).map(|n| NewJob::new(n.to_string()).after(ms(n / 100)));
    fixture.queue.send_all(jobs).await?;
    let mut listed = Vec::new();
    let mut cursor = None;
    while listed.is_empty() || cursor.is_some() {
        let page = fixture.queue.list(&Filter::all(), cursor.as_deref(), 7).await?;
        listed.extend(page.jobs);
        cursor = page.next;
    }
    assert!(payloads(&listed).split(' ').eq((0..250).map(|n| n.to_string())));
}

#[apply(every_catalog)]
async fn a_change_by_filter_touches_only_what_matches(fixture: Clocked) {
    fixture.send_to("moved", "a b").await;
    fixture.send_to("cancelled", "c d e").await;
    fixture.send("f").await;
    assert_eq!(
        fixture.queue.reschedule_all(&Filter::all().key("moved"), fixture.time(10)).await?,
        2
    );
    assert_eq!(fixture.queue.cancel_all(&Filter::all().key("cancelled")).await?, 3);
    assert_eq!(fixture.drain().await, "f");
    fixture.expect(&[(10, "a b")]).await;
}
