//! Opening the database.

use crate::store::{FORMAT, check_format};
use crate::{Error, ErrorKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::path::Path;
use std::time::Duration;

/// "Duel", in the file's header.
const APPLICATION_ID: i64 = 0x4475_656c;

/// Opens the file, or a private database in memory, and creates or migrates its tables.
pub(super) fn open(path: Option<&Path>) -> Result<Connection> {
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
    #[allow(unused_mut, reason = "only the newer releases of rusqlite need it")]
    let mut db =
        path.map_or_else(Connection::open_in_memory, |it| Connection::open_with_flags(it, flags))?;
    db.busy_handler(Some(wait_for_lock))?;
    db.set_prepared_statement_cache_capacity(100);
    // Otherwise SQLite plans a statement anew for each value that might let it use a partial index.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // Before anything is changed, in case the file is not ours.
    if format_of(&db)? != Some(FORMAT) {
        // The switch to WAL does not wait for its lock, and other processes may be starting too.
        let mut tries = 0;
        while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
            tries += 1;
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || !wait_for_lock(tries) {
                return Err(error.into());
            }
        }
        db.execute_batch("BEGIN IMMEDIATE")?;
        // Read again, since another process may have had the lock first.
        match format_of(&db)? {
            None => db.execute_batch(include_str!("schema.sql"))?,
            Some(1) => super::migrate::from_format_1(&db)?,
            Some(_) => {}
        }
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
        db.pragma_update(None, "user_version", FORMAT as i64)?;
        db.execute_batch("COMMIT")?;
    }
    // Automatic checkpoints can lose commits. `checkpoint.rs` says why, and makes safe ones.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -16000;
         PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 0; PRAGMA fullfsync = ON;",
    )?;
    Ok(db)
}

/// `None` for a file that is new.
fn format_of(db: &Connection) -> Result<Option<u64>> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    match db.query_row(header, [], |row| <(i64, u32, u32)>::try_from(row))? {
        (0, _, 0) => Ok(None),
        (APPLICATION_ID, format @ 1.., _) => {
            check_format(format.into()).map(|()| Some(format.into()))
        }
        _ => Err(Error::new(
            ErrorKind::Store,
            "it is another program's database; give Duely its own file",
        )),
    }
}

/// Waits about half a minute in all. SQLite's own handler sleeps so long that a busy writer in
/// another process starves this one.
fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 2_000 { 50 } else { 1_000 }));
    tries < 30_000
}

// For `?` in this store. Users may have any of several versions of rusqlite.
#[doc(hidden)]
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => ErrorKind::Full,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => ErrorKind::Unavailable,
            _ => ErrorKind::Store,
        };
        Self::new(kind, format!("SQLite: {error}"))
    }
}
