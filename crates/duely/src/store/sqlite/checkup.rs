//! What `doctor` says of the database.

use super::writer::{Access, Writer};
use crate::model::finding::size;
use crate::{Error, ErrorKind, Finding, Result};
use rusqlite::{Connection, OpenFlags};

/// Far above the size at which the log is normally folded into the file.
const LONG_LOG: u64 = 256 << 20;

pub(super) async fn examine(writer: &Writer) -> Result<Vec<Finding>> {
    let path = writer.run(Access::Read, |txn| Ok(txn.db.path().unwrap_or("").to_owned())).await?;
    let mut findings = vec![Finding::ok("version", format!("SQLite {}.", rusqlite::version()))];
    if path.is_empty() {
        findings.push(Finding::warning(
            "persistence",
            "Jobs are kept in memory, and are lost when this process ends.",
            "Use a file, as in sqlite://duely.db.",
        ));
    } else {
        // The check reads every page, so it has a thread and a connection of its own.
        let checking = tokio::task::spawn_blocking(move || [file(&path), integrity(&path)]);
        findings.extend(checking.await.map_err(|error| Error::caused_by(ErrorKind::Store, error))?);
    }
    Ok(findings)
}

fn file(path: &str) -> Finding {
    let log = std::fs::metadata(format!("{path}-wal")).map_or(0, |log| log.len());
    match std::fs::metadata(path) {
        Err(error) => Finding::problem(
            "file",
            format!("{path} was moved or deleted while in use: {error}."),
            "Put it back, or export the jobs from a process that still has it open.",
        ),
        Ok(_) if log > LONG_LOG => Finding::warning(
            "file",
            format!("The write-ahead log of {path} has grown to {}.", size(log)),
            "Close any program that keeps a transaction open on the file.",
        ),
        Ok(file) => Finding::ok(
            "file",
            format!("{path} holds {}, and each send is synced to disk.", size(file.len() + log)),
        ),
    }
}

fn integrity(path: &str) -> Finding {
    let verdict = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)));
    match verdict.unwrap_or_else(|error| error.to_string()).as_str() {
        "ok" => Finding::ok("integrity", "SQLite's quick check finds no damage."),
        fault => Finding::problem(
            "integrity",
            format!("SQLite's quick check fails: {}", fault.replace('\n', " ")),
            "Stop all that use the file. Restore a backup, or run `.recover` in sqlite3.",
        ),
    }
}
