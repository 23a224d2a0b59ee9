//! Looking at a queue, and changing all that match.

use crate::prelude::*;

/// A job in each state, named after it.
async fn one_of_each(bed: &Clocked) {
    bed.set("keep_done=1h").await;
    for (name, how) in [
        ("done", Settle::Done),
        ("dead", Settle::Dead("no".into())),
        ("scheduled", Settle::Snooze { after: secs(10), reason: None }),
        ("running", Settle::Renew),
    ] {
        bed.send_to("k", name).await;
        bed.settle(&bed.take(name).await, how).await;
    }
    bed.send_to("k", "ready").await;
}

#[apply(every_catalog)]
async fn counts_listings_and_look_ups_agree_on_each_state(bed: Clocked) {
    one_of_each(&bed).await;
    assert_eq!(bed.counts().await, [1; 5]);
    for name in ["scheduled", "ready", "running", "dead", "done"] {
        let listed =
            bed.queue.list(&Filter::all().state(name.parse::<JobState>()?), None, 9).await?;
        assert_eq!(listed.jobs, [bed.job(name).await]);
    }
    assert_eq!(bed.duely.queues().await?, ["jobs"]);
}

#[apply(every_catalog)]
async fn why_names_what_a_job_waits_for(bed: Clocked) {
    one_of_each(&bed).await;
    for (id, reason) in
        [("scheduled", Reason::NotDue), ("ready", Reason::Behind), ("dead", Reason::Dead)]
    {
        assert_eq!(bed.queue.why(id).await?.map(|why| why.reason), Some(reason));
    }
}

#[apply(every_catalog)]
async fn why_tells_a_failed_attempt_from_a_snooze_after_it(bed: Clocked) {
    bed.set("backoff=1s").await;
    bed.queue.send("a").id("a").await?;
    let sentence = async || bed.queue.why("a").await.unwrap().unwrap().sentence;
    bed.fail("a").await;
    assert!(sentence().await.contains(", after attempt 1 failed: "));
    let snooze = Settle::Snooze { after: secs(1), reason: Some("not paid".into()) };
    bed.settle(&bed.at(1000).take("a").await, snooze).await;
    assert!(sentence().await.ends_with(", after: not paid"));
}

#[apply(every_catalog)]
async fn a_secret_header_is_in_nothing_that_is_printed_for_debugging(bed: Clocked) {
    bed.queue.send("hi").id("a").header("Secret-Url", "hunter2").await?;
    let (job, page) = (bed.job("a").await, bed.queue.list(&Filter::all(), None, 1).await?);
    let publishing =
        bed.duely.topic::<String>("news").publish("hi").header("Secret-Url", "hunter2");
    let printed = format!("{job:?} {page:?} {:?} {publishing:?}", bed.take("hi").await);
    assert_eq!(printed.matches(r#""Secret-Url": "***""#).count(), 3, "{printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
}

#[apply(every_catalog)]
async fn pages_list_each_job_once_in_due_order(bed: Clocked) {
    let jobs = (0..250).map(|n| NewJob::new(n.to_string()).after(ms(n / 100)));
    bed.queue.send_all(jobs).await?;
    let (mut listed, mut cursor) = (Vec::new(), None);
    while listed.is_empty() || cursor.is_some() {
        let page = bed.queue.list(&Filter::all(), cursor.as_deref(), 7).await?;
        listed.extend(page.jobs);
        cursor = page.next;
    }
    assert!(payloads(&listed).split(' ').eq((0..250).map(|n| n.to_string())));
}

#[apply(every_catalog)]
async fn a_change_by_filter_touches_only_what_matches(bed: Clocked) {
    bed.send_to("moved", "a b").await;
    bed.send_to("cancelled", "c d e").await;
    bed.send("f").await;
    assert_eq!(bed.queue.reschedule_all(&Filter::all().key("moved"), bed.time(10)).await?, 2);
    assert_eq!(bed.queue.cancel_all(&Filter::all().key("cancelled")).await?, 3);
    assert_eq!(bed.drain().await, "f");
    bed.expect(&[(10, "a b")]).await;
}
