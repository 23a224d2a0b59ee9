//! What is particular to a SQLite file.

use crate::prelude::*;
use rusqlite::Connection;
use std::path::PathBuf;
use tempfile::TempDir;

/// A path with no file yet, its URL, and the folder to keep.
fn file() -> (PathBuf, String, TempDir) {
    let folder = TempDir::with_prefix("duely 测试 ").expect("a temporary folder");
    let path = folder.path().join("duely.db");
    let url = format!("sqlite://{}", path.display());
    (path, url, folder)
}

#[tokio::test]
async fn another_programs_file_is_refused_and_left_as_it_was() -> anyhow::Result<()> {
    let (database, database_url, _a) = file();
    let (text, text_url, _b) = file();
    Connection::open(&database)?.execute_batch("CREATE TABLE jobs (title TEXT)")?;
    std::fs::write(&text, "These notes are not a database.\n".repeat(10))?;
    for (path, url, cause) in
        [(database, database_url, "another program's"), (text, text_url, "not a database")]
    {
        let before = std::fs::read(&path)?;
        refused(Duely::connect(url).await, ErrorKind::Store, &["duely.db", cause]);
        assert!(std::fs::read(&path)? == before);
    }
    Ok(())
}

#[tokio::test]
async fn a_newer_format_is_refused() -> anyhow::Result<()> {
    let (path, url, _folder) = file();
    Fixture::open(&url).await.send("a").await;
    Connection::open(path)?.pragma_update(None, "user_version", 99)?;
    refused(Duely::connect(url).await, ErrorKind::Store, &["format 99", "upgrade"]);
    Ok(())
}

#[tokio::test]
async fn many_can_create_one_file_at_once() -> anyhow::Result<()> {
    let (_, url, _folder) = file();
    let start = async |_| Duely::connect(&url).await?.queue::<String>("jobs").send("a").await;
    futures_util::future::try_join_all((0..8).map(start)).await?;
    assert_eq!(Fixture::open(&url).await.counts().await, [0, 8, 0, 0, 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn drained_keys_and_purged_jobs_leave_no_row() -> anyhow::Result<()> {
    let (path, url, _folder) = file();
    crate::catalog::scale::use_many_keys(&Clocked::open(&url).await).await?;

    let db = Connection::open(path)?;
    let mut tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        let rows: i64 =
            db.query_row(&format!("SELECT count(*) FROM {table}"), [], |it| it.get(0))?;
        // One each for the queue, its settings and its worker.
        let own = ["queues", "documents", "reports"].contains(&table.as_str());
        assert_eq!(rows, i64::from(own), "rows in {table}");
    }
    Ok(())
}

#[tokio::test]
async fn a_job_starts_however_slow_its_claim_was() -> anyhow::Result<()> {
    let (path, url, _folder) = file();
    let fixture = Fixture::open(&url).await;
    // One claim is all that this rate allows, so a job that is handed back never runs.
    let mut worker = fixture.listen(|it| it.concurrency(1).rate("1/1h").lease(secs(600))).await;
    fixture.queue.send("a").after(secs(1)).await?;
    let other = Connection::open(path)?;
    other.busy_timeout(secs(60))?;
    other.execute_batch("BEGIN IMMEDIATE")?;
    tokio::time::sleep(secs(4)).await;
    drop(other);
    assert_eq!(worker.finish(1).await, "a");
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_wake_file_is_touched_and_closed_before_a_sender_is_answered() -> anyhow::Result<()> {
    let (path, url, _folder) = file();
    let fixture = Fixture::open(&url).await;
    let wake = path.with_extension("db-wake").canonicalize()?;
    for _ in 0..200 {
        std::fs::write(&wake, "")?;
        fixture.send("a").await;
        assert_eq!(wake.metadata()?.len(), 1);
    }
    let mut open = std::fs::read_dir("/proc/self/fd")?.flatten();
    assert!(open.all(|file| file.path().read_link().ok().as_ref() != Some(&wake)));
    Ok(())
}

#[tokio::test]
async fn the_log_stays_short_though_no_process_makes_many_commits() -> anyhow::Result<()> {
    let (path, url, _folder) = file();
    // While it is open, no other connection folds the log in as it closes.
    let idle = Fixture::open(&url).await;
    for _ in 0..60 {
        Fixture::open(&url).await.queue.send("x".repeat(1_000_000)).await?;
        let log = path.with_extension("db-wal").metadata()?.len();
        assert!(log < 20 << 20, "the log has {log} bytes");
    }
    assert_eq!(idle.counts().await, [0, 60, 0, 0, 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_checkpoint_beside_each_other_lose_nothing() -> anyhow::Result<()> {
    let (_, url, _folder) = file();
    let write = async |_| {
        let fixture = Fixture::open(&url).await;
        for _ in 0..250 {
            fixture.send(&"x".repeat(50_000)).await;
        }
    };
    futures_util::future::join_all((0..4).map(write)).await;
    let fixture = Fixture::open(&url).await;
    assert_eq!(fixture.counts().await, [0, 1000, 0, 0, 0]);
    let findings = fixture.duely.doctor().await?;
    assert!(findings.iter().any(|it| it.subject == "integrity" && it.level == Level::Ok));
    Ok(())
}
