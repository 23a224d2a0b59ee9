//! What `doctor` finds.

use crate::prelude::*;
use duely_testbed::Redis;
use std::io::{Seek, SeekFrom, Write};

/// Asserts what is said of `subject`, and that all but `Ok` comes with advice.
pub(crate) async fn says(duely: &Duely, subject: &str, level: Level, words: &str) {
    let findings = duely.doctor().await.expect("an examination");
    let matches = |it: &Finding| {
        (it.subject.as_str(), it.level) == (subject, level)
            && it.found.contains(words)
            && it.advice.is_some() == (level != Level::Ok)
    };
    assert!(findings.iter().any(matches), "no {level} of {subject} with {words:?}: {findings:#?}");
}

#[apply(every_catalog)]
async fn doctor_finds_due_jobs_that_nobody_reads(fixture: Clocked) {
    fixture.queue.send_all(["a", "b"].map(|it| NewJob::new(it).after(secs(10)))).await?;
    says(&fixture.duely, "queues", Level::Ok, "1 checked").await;
    let overdue = "2 jobs are due, the oldest for 1m30s, and no worker has listened yet.";
    says(&fixture.at(100_000).duely, "queue jobs", Level::Problem, overdue).await;

    fixture.queue.pause().await?;
    says(&fixture.duely, "queue jobs", Level::Warning, "paused").await;
    fixture.queue.resume().await?;

    fixture.queue.claim(1, Duration::ZERO).await?;
    eventually("it is known", async || fixture.queue.workers().await.is_ok_and(|it| it.len() == 1))
        .await;
    says(&fixture.duely, "queues", Level::Ok, "1 checked").await;
    says(&fixture.at(125_000).duely, "queue jobs", Level::Warning, "1 job is due").await;
    says(&fixture.at(200_000).duely, "queue jobs", Level::Problem, "has listened since").await;
}

#[tokio::test]
async fn doctor_warns_that_memory_keeps_nothing() {
    let findings = Fixture::open("memory://").await.duely.doctor().await.unwrap();
    let expected = serde_json::json!({
        "level": "warning",
        "subject": "persistence",
        "found": "Jobs are kept in memory, and are lost when this process ends.",
        "advice": "Use a file, as in sqlite://duely.db.",
    });
    assert_eq!(serde_json::to_value(&findings[1]).unwrap(), expected);
}

#[tokio::test]
async fn doctor_finds_a_damaged_file_and_a_deleted_one() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("duely.db");
    let fixture = Fixture::open(&format!("sqlite://{}", path.display())).await;
    fixture
        .queue
        .send_all((0..1000).map(|_| NewJob::new("x".repeat(500)).after(secs(3600))))
        .await?;
    let findings = fixture.duely.doctor().await?;
    assert!(findings.len() == 4 && findings.iter().all(|it| it.level == Level::Ok), "{findings:?}");

    rusqlite::Connection::open(&path)?.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    let mut file = std::fs::File::options().write(true).open(&path)?;
    file.seek(SeekFrom::End(-100_000))?;
    file.write_all(&[0xff; 50_000])?;
    says(&fixture.duely, "integrity", Level::Problem, "quick check fails").await;
    std::fs::remove_file(&path)?;
    says(&fixture.duely, "file", Level::Problem, "deleted").await;
    Ok(())
}

#[tokio::test]
async fn doctor_finds_what_puts_jobs_at_risk_on_redis() {
    let server = Redis::start();
    let duely = Fixture::open(&server.url()).await.duely;
    let findings = duely.doctor().await.unwrap();
    let subjects: Vec<_> = findings.iter().map(|it| it.subject.as_str()).collect();
    assert_eq!(subjects.join(" "), "version persistence eviction memory replicas clock queues");
    assert!(findings.iter().all(|it| it.level == Level::Ok), "{findings:?}");

    let waiting = Fixture::open(&format!("{}?replicas=1", server.url())).await.duely;
    says(&waiting, "replicas", Level::Problem, "0 online, and sends wait for 1").await;
    let set = |name, value| server.run::<()>("CONFIG", ("SET", name, value));
    set("appendonly", "no");
    says(&duely, "persistence", Level::Warning, "is off").await;
    server.run::<()>("SETRANGE", ("ballast", 32 << 20, "x"));
    let used: u64 = server.run::<redis::InfoDict>("INFO", "memory").get("used_memory").unwrap();
    let nearly = (used * 100 / 90).to_string();
    set("maxmemory", &nearly);
    says(&duely, "memory", Level::Warning, "are in use").await;
    set("maxmemory", "1mb");
    says(&duely, "memory", Level::Problem, "of 1.0 MiB are in use, so sends fail").await;
    set("maxmemory-policy", "allkeys-random");
    says(&duely, "eviction", Level::Problem, "allkeys-random").await;
    server.kill();
    says(&duely, "server", Level::Problem, "Redis").await;
}
