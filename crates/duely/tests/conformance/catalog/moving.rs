//! A queue that is exported and imported behaves as the old one would have.

use crate::prelude::*;
use futures_util::TryStreamExt;
use jiff::tz::TimeZone;

async fn export(fixture: &Clocked) -> anyhow::Result<String> {
    let lines: Vec<_> = fixture.queue.export(&Filter::all()).try_collect().await?;
    Ok(String::from_utf8(lines.concat())?)
}

async fn import(fixture: &Clocked, lines: &str) -> Result<Imported> {
    let queue = fixture.duely.queue(fixture.queue.name());
    queue.import(lines.as_bytes(), &TimeZone::UTC, |_| {}).await
}

/// The queue's jobs in a new queue with these settings. A second import must add nothing.
async fn moved(old: &Clocked, settings: &str) -> anyhow::Result<Clocked> {
    let new = old.with_queue("moved");
    new.set(settings).await;
    let lines = export(old).await?;
    import(&new, &lines).await?;
    assert_eq!(import(&new, &lines).await?.created, 0);
    Ok(new)
}

#[apply(every_catalog)]
async fn a_held_head_comes_first_and_still_holds_its_followers(fixture: Clocked) {
    fixture.send_to("k", "head second third").await;
    let hold = Settle::HoldKey { after: secs(60), reason: None };
    fixture.settle(&fixture.take("head").await, hold).await;
    assert!(export(&fixture).await?.starts_with(r#"{"id":"head""#));
    let new = moved(&fixture, "attempts=3").await?;
    // The hold is the key's, and outlives the job that asked for it.
    new.queue.cancel("head").await?;
    new.expect(&[(60_000, "second third")]).await;
}

#[apply(every_catalog)]
async fn a_lane_keeps_its_order_whatever_has_happened_to_its_front(fixture: Clocked) {
    fixture.set("backoff=10s").await;
    for key in ["failed", "snoozed", "running", "passed"] {
        fixture.send_to(key, &format!("{key}1 {key}2 {key}3")).await;
    }
    let jobs = fixture.at(1000).claim().await;
    fixture.settle(&jobs[0], Settle::Retry { after: None, error: "it broke".into() }).await;
    fixture
        .settle(&jobs[1], Settle::Retry { after: Some(secs(0)), error: "it broke".into() })
        .await;
    let snooze = Settle::Snooze { after: secs(20), reason: None };
    fixture.settle(&fixture.take("snoozed1").await, snooze).await;
    fixture.settle(&jobs[3], Settle::Done).await;

    let new = moved(&fixture, "attempts=3").await?;
    for (key, order) in [
        ("failed", "failed1 failed2 failed3"),
        ("snoozed", "snoozed2 snoozed3 snoozed1"),
        ("running", "running1 running2 running3"),
        ("passed", "passed2 passed3"),
    ] {
        assert_eq!(payloads(&new.listed(Filter::all().key(key)).await), order);
    }
}

#[apply(every_catalog)]
async fn a_running_job_that_was_cancelled_or_replaced_does_not_come_back(fixture: Clocked) {
    for id in ["cancelled", "replaced", "running"] {
        fixture.queue.send(id).id(id).await?;
    }
    assert_eq!(fixture.claim().await.len(), 3);
    fixture.queue.cancel("cancelled").await?;
    fixture.queue.send("successor").id("replaced").replace().await?;
    assert_eq!(moved(&fixture, "attempts=3").await?.drain().await, "running successor");
}

#[apply(every_catalog)]
async fn a_job_that_ran_past_its_expiry_arrives_dead_and_only_once(fixture: Clocked) {
    fixture.queue.send("late").id("x").expires_in(ms(10)).await?;
    fixture.take("late").await;
    let new = moved(fixture.at(20), "attempts=3").await?;
    assert_eq!(new.counts().await, [0, 0, 0, 1, 0]);
    assert_eq!(new.job("x").await.last_error(), Some("expired"));
}

#[apply(every_catalog)]
async fn ids_stay_taken_and_idempotency_keys_stay_the_same(fixture: Clocked) {
    fixture.set("dedupe_for=1m").await;
    fixture.queue.send("done").id("done").await?;
    assert_eq!(fixture.drain().await, "done");
    fixture.at(1000).send("running").await;
    let before = fixture.take("running").await;

    let new = moved(&fixture, "dedupe_for=1m").await?;
    assert_eq!(new.counts().await, [0, 1, 0, 0, 0]);
    assert_eq!(new.take("running").await.idempotency_key, before.idempotency_key);
    assert_eq!(new.at(59_999).queue.send("again").id("done").await?.outcome, Outcome::Kept);
    assert_eq!(new.at(60_000).queue.send("again").id("done").await?.outcome, Outcome::Created);
}

#[apply(every_catalog)]
async fn limits_remember_what_they_have_counted(fixture: Clocked) {
    let limits = "rate=2/10s key_rate=1/1m";
    fixture.set(limits).await;
    fixture.send_to("idle", "a").await;
    fixture.send_to("busy", "b c").await;
    assert_eq!(fixture.drain().await, "a b");

    let new = moved(&fixture, limits).await?;
    new.send_to("idle", "d").await;
    new.send("keyless").await;
    new.expect(&[(10_000, "keyless"), (60_000, "c d")]).await;
}

#[apply(every_catalog)]
async fn a_row_that_asks_for_once_is_never_taken_again(fixture: Clocked) {
    let row = r#"{"id": "plan-7", "once": true, "payload": "call"}"#;
    assert_eq!(import(&fixture, row).await?.created, 1);
    assert_eq!(fixture.drain().await, "call");
    fixture.clock.advance(secs(400 * 86_400));
    assert_eq!(import(&fixture, row).await?.kept, 1);
    assert_eq!(import(&moved(&fixture, "attempts=3").await?, row).await?.kept, 1);

    fixture.queue.purge(&Filter::all()).await?;
    assert_eq!(import(&fixture, row).await?.created, 1);
}

#[apply(every_catalog)]
async fn an_import_of_new_jobs_can_say_no_more_than_a_send(fixture: Clocked) {
    let queue = fixture.duely.queue("jobs");
    let import_new =
        async |row: &str| queue.import_new(row.as_bytes(), &TimeZone::UTC, |_| {}).await;
    for field in [
        r#""state": "dead""#,
        r#""sent_at": "2001-01-01T00:00:00Z""#,
        r#""attempt": 1"#,
        r#""standing": "holding""#,
        r#""idempotency_key": "another-job""#,
        r#""key_pace": {"held_until": 0, "ends": []}"#,
    ] {
        let row = format!(r#"{{"payload": "a", "key": "k", {field}}}"#);
        refused(import_new(&row).await, ErrorKind::Forbidden, &["line 1"]);
    }
    let own_header = r#"{"payload": "a", "headers": {"duely-schedule": "nightly"}}"#;
    refused(import_new(own_header).await, ErrorKind::Invalid, &["line 1"]);
    fixture.send_to("k", "first").await;
    import_new(r#"{"payload": "backdated", "key": "k", "due": "2001-01-01T00:00:00Z"}"#).await?;
    assert_eq!(fixture.drain().await, "first backdated");
}

#[apply(every_catalog)]
async fn the_error_for_a_bad_row_never_quotes_a_secret(fixture: Clocked) {
    for row in [
        r#"{"payload": "a", "headers": {"secret-a": hunter2}}"#,
        r#"{"payload": "a", "headers": "secret-a: hunter2"}"#,
        r#"{"payload": "a", "headers": ["hunter2"]}"#,
        r#"{"payload": "a", "headers": {"secret-a": ["hunter2"]}}"#,
        r#"{"payload": "a", "headers": {"secret-a": "x"hunter2"}}"#,
        "hunter2,a",
    ] {
        let error = refused(import(&fixture, row).await, ErrorKind::Invalid, &["line 1"]);
        assert!(!error.to_string().contains("hunter"), "{error}");
    }
}

#[apply(every_catalog)]
async fn a_job_that_expired_long_ago_keeps_its_times(fixture: Clocked) {
    fixture.queue.send("a").id("a").expires_in(secs(10)).await?;
    let old = fixture.at(40_000).job("a").await;
    let new = moved(&fixture, "attempts=3").await?.job("a").await;
    assert_eq!(
        (new.state, new.expires_at, new.ended_at),
        (old.state, old.expires_at, old.ended_at)
    );
}

#[apply(every_catalog)]
async fn an_export_has_the_jobs_that_move_behind_it_while_it_is_read(fixture: Clocked) {
    let job = |id: String| NewJob::new("a").id(id).after(secs(3600));
    fixture.queue.send_all((0..4000).map(|number| job(number.to_string()))).await?;
    let mut export = fixture.queue.export(&Filter::all());
    let mut chunks = Vec::from_iter(export.try_next().await?);

    fixture.queue.reschedule("3999", Duration::ZERO).await?;
    fixture.queue.send("replaced").id("3998").after(secs(1)).replace().await?;
    // This one has a line already, and now lies ahead again.
    fixture.queue.reschedule("0", secs(7200)).await?;
    chunks.extend(export.try_collect::<Vec<_>>().await?);

    let imported = import(&fixture.with_queue("moved"), str::from_utf8(&chunks.concat())?).await?;
    assert_eq!([imported.created, imported.kept], [4000, 0]);
}

#[apply(every_catalog)]
async fn a_dead_job_whose_id_has_since_succeeded_arrives_as_that(fixture: Clocked) {
    for (payload, end) in [("old", Settle::Dead("it broke".into())), ("new", Settle::Done)] {
        fixture.queue.send(payload).id("x").await?;
        fixture.settle(&fixture.take(payload).await, end).await;
    }
    let new = moved(&fixture, "attempts=3").await?;
    assert_eq!(new.queue.retry_all(&Filter::all()).await?, 0);
    new.queue.retry("x").await?;
    assert_eq!(new.drain().await, "old");
}
