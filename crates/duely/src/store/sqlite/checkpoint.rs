//! Copies the write-ahead log into the database, so that the log can start again.
//!
//! Most of the copying is done on a thread of its own. When the log has grown long, the writer
//! copies what little is left. If it did all the work, it would stall for several milliseconds,
//! and every job due then would be late.
//!
//! SQLite's automatic checkpoints are off, because they are unsafe before SQLite 3.51.3 and the
//! application's other crates may choose such a version. See [`Copier::pin_log`].

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, Transaction};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

const COMMITS_BETWEEN: u64 = 100;
/// The size past which the writer sees to it that the log starts again.
const LOG_BYTES: u32 = 16 << 20;
/// The least time between two looks at that size. On Linux a look makes the next write change the
/// file's time, and so makes its sync slower.
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

pub(super) struct Checkpointer {
    log: Arc<Log>,
    commits: u64,
    looked_at: Option<Instant>,
    /// Started on first need, which a short-lived command never has.
    thread: Option<SyncSender<()>>,
}

impl Checkpointer {
    /// For the connection that writes. A database in memory has no log, and gets `None`.
    pub(super) fn of(db: &Connection) -> rusqlite::Result<Option<Self>> {
        let Some(database) = db.path().filter(|path| !path.is_empty()) else { return Ok(None) };
        // SQLite cuts the file back to this size whenever the log starts again. So the file is
        // larger only while the log is.
        db.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
        let log = Log {
            database: database.into(),
            path: format!("{database}-wal"),
            copier: Mutex::default(),
        };
        Ok(Some(Self { log: Arc::new(log), commits: 0, looked_at: None, thread: None }))
    }

    pub(super) fn committed(&mut self) {
        self.commits += 1;
        let looks = self.looked_at.is_none_or(|at| at.elapsed() >= BETWEEN_LOOKS);
        if looks {
            self.looked_at = Some(Instant::now());
        }
        if looks && self.log.is_long() {
            self.log.copy();
        } else if self.commits.is_multiple_of(COMMITS_BETWEEN) {
            let thread = self.thread.get_or_insert_with(|| start(self.log.clone()));
            thread.try_send(()).ok();
        }
    }
}

/// If the thread cannot start, the writer does all the copying.
fn start(log: Arc<Log>) -> SyncSender<()> {
    let (ask, asked) = sync_channel(1);
    let work = move || {
        for () in asked {
            log.copy();
        }
    };
    std::thread::Builder::new().name("duely-checkpoint".into()).spawn(work).ok();
    ask
}

struct Log {
    database: String,
    path: String,
    /// Opened on first need.
    copier: Mutex<Option<Copier>>,
}

impl Log {
    fn is_long(&self) -> bool {
        std::fs::metadata(&self.path).is_ok_and(|file| file.len() > LOG_BYTES.into())
    }

    /// A failure loses nothing: the changes stay in the log, and a later commit tries again.
    fn copy(&self) {
        if let Err(error) = self.try_copy() {
            tracing::debug!(%error, "cannot copy SQLite's log into the database");
        }
    }

    fn try_copy(&self) -> rusqlite::Result<()> {
        // The writer does not wait for a copy that is under way.
        let Some(mut copier) = self.copier.try_lock() else { return Ok(()) };
        let copier = match &mut *copier {
            Some(copier) => copier,
            unopened => unopened.insert(Copier::open(&self.database)?),
        };
        let _pinned = copier.pin_log()?;
        copier.checkpoint()
    }
}

/// It takes two connections, as one that has a transaction open cannot checkpoint.
struct Copier {
    reader: Connection,
    checkpointer: Connection,
}

impl Copier {
    fn open(database: &str) -> rusqlite::Result<Self> {
        let open = || -> rusqlite::Result<Connection> {
            // If the file was deleted, this must not make another in its place.
            let db = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
            Ok(db)
        };
        Ok(Self { reader: open()?, checkpointer: open()? })
    }

    /// Opens a read transaction, which makes a checkpoint safe for as long as it lasts.
    ///
    /// Before SQLite 3.51.3, a checkpoint does not notice if a writer starts the log again just
    /// after it has begun. It then marks the new log's commits as copied, and they are lost:
    /// <https://sqlite.org/wal.html#walresetbug>.
    ///
    /// A reader rules that out for the writers of every process, and holds none of them up. If it
    /// reads from the log, SQLite will not start the log again. If it reads from the database
    /// alone, SQLite will not let a checkpoint copy or mark anything.
    fn pin_log(&self) -> rusqlite::Result<Transaction<'_>> {
        let reading = self.reader.unchecked_transaction()?;
        // A transaction takes its lock at its first read.
        reading.query_row("PRAGMA schema_version", [], |_| Ok(()))?;
        Ok(reading)
    }

    fn checkpoint(&self) -> rusqlite::Result<()> {
        self.checkpointer.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The log's pages, and how many of them are marked as copied, after a checkpoint.
    fn checkpoint(copier: &Copier) -> (u32, u32) {
        let pages = |row: &rusqlite::Row| Ok((row.get(1)?, row.get(2)?));
        copier.checkpointer.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], pages).unwrap()
    }

    #[test]
    fn while_the_log_is_pinned_no_page_of_a_new_log_is_marked_as_copied() -> anyhow::Result<()> {
        let folder = tempfile::tempdir()?;
        let writer = super::super::file::open(Some(&folder.path().join("duely.db")))?;
        assert_eq!(writer.query_row("PRAGMA wal_autocheckpoint", [], |row| row.get(0)), Ok(0));
        writer.execute_batch("CREATE TABLE notes (text)")?;
        let write_a_page = || writer.execute_batch("INSERT INTO notes VALUES ('a')");
        let copier = Copier::open(writer.path().unwrap())?;

        // Pinned with pages still to copy, the log goes on though all are then copied.
        let pinned = copier.pin_log()?;
        let (pages, copied) = checkpoint(&copier);
        assert!(pages > 1 && copied == pages);
        write_a_page()?;
        assert_eq!(checkpoint(&copier), (pages + 1, pages));
        drop(pinned);

        // Pinned with nothing to copy, it starts again, and nothing is marked.
        assert_eq!(checkpoint(&copier), (pages + 1, pages + 1));
        let pinned = copier.pin_log()?;
        write_a_page()?;
        assert_eq!(checkpoint(&copier), (1, 0));
        drop(pinned);
        assert_eq!(checkpoint(&copier), (1, 1));
        Ok(())
    }
}
