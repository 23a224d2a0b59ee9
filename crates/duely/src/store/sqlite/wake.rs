//! Wake-ups, within this process and between those that share the file.
//!
//! A writer counts each signal in the queue's row and touches a side file. Others watch that
//! file, and then read whose count has moved. A process that cannot watch it polls the database.

use crate::store::{Signal, Signals, Watch};
use crate::{Error, ErrorKind, Result};
use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use rusqlite::Connection;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

/// How often a process that cannot watch the side file looks for other processes' commits.
const LOOK_EVERY: Duration = Duration::from_millis(25);

pub(super) struct Notice {
    pub queue: String,
    pub signal: Signal,
    /// The queue's count of signals, with this one.
    pub count: i64,
}

/// For each queue, the count up to which this process has been told.
type Seen = Arc<Mutex<HashMap<String, i64>>>;

pub(super) struct Waker {
    pub signals: Arc<Signals>,
    /// A database in memory has none.
    file: Option<WakeFile>,
    seen: Seen,
    /// Started at the first watch, which a process that only sends never makes.
    listening: Mutex<Option<Listening>>,
}

impl Waker {
    pub(super) fn new(database: Option<&Path>) -> Result<Arc<Self>> {
        let file = database.map(WakeFile::beside).transpose().map_err(|error| {
            Error::caused_by(ErrorKind::Store, error).context("cannot write its `-wake` file")
        })?;
        Ok(Arc::new(Self {
            signals: Arc::default(),
            file,
            seen: Arc::default(),
            listening: Mutex::default(),
        }))
    }

    pub(super) fn announce(&self, notices: Vec<Notice>) {
        for Notice { queue, signal, count } in &notices {
            // If another process's signal came between, the count stays behind so that it is heard.
            if let Some(seen) = self.seen.lock().get_mut(queue)
                && *seen + 1 == *count
            {
                *seen = *count;
            }
            self.signals.send(queue, *signal);
        }
        if let Some(file) = &self.file
            && !notices.is_empty()
        {
            // A wake-up is only a hint, and the commit stands without it.
            file.touch().ok();
        }
    }

    pub(super) fn watch(&self, queue: &str) -> Result<Watch> {
        let mut listening = self.listening.lock();
        if let Some(file) = &self.file
            && listening.is_none()
        {
            let counts = SignalCounts {
                db: super::file::open(Some(&file.database))?,
                version: None,
                seen: self.seen.clone(),
                signals: self.signals.clone(),
            };
            *listening = Some(Listening::start(&file.path, counts)?);
        }
        Ok(self.signals.watch(queue))
    }
}

struct WakeFile {
    database: PathBuf,
    path: PathBuf,
}

impl WakeFile {
    fn beside(database: &Path) -> io::Result<Self> {
        // Processes may reach one database through different links.
        let database = database.canonicalize()?;
        let mut path = database.clone().into_os_string();
        path.push("-wake");
        let file = Self { database, path: path.into() };
        file.open()?;
        Ok(file)
    }

    fn open(&self) -> io::Result<File> {
        File::options().create(true).truncate(false).write(true).open(&self.path)
    }

    /// The file is closed each time, as macOS reports a change only then.
    fn touch(&self) -> io::Result<()> {
        self.open()?.write_all(b"\n")
    }
}

/// A thread that passes on other processes' signals, until this is dropped.
struct Listening {
    _watcher: Option<RecommendedWatcher>,
    _keeps_thread: SyncSender<()>,
}

impl Listening {
    fn start(path: &Path, counts: SignalCounts) -> Result<Self> {
        // Touches that come while the thread is busy merge into one.
        let (touch, touches) = sync_channel(1);
        let must_poll = Arc::new(AtomicBool::new(false));
        let watcher = match watch_file(path, touch.clone(), must_poll.clone()) {
            Ok(watcher) => Some(watcher),
            // On Linux, each user may have only so many inotify instances.
            Err(error) => {
                tracing::info!(%error, "cannot watch SQLite's `-wake` file; polling instead");
                must_poll.store(true, SeqCst);
                None
            }
        };
        let thread = std::thread::Builder::new().name("duely-wake".into());
        thread
            .spawn(move || listen(counts, &touches, &must_poll))
            .map_err(|error| Error::caused_by(ErrorKind::Store, error))?;
        Ok(Self { _watcher: watcher, _keeps_thread: touch })
    }
}

fn watch_file(
    path: &Path,
    touch: SyncSender<()>,
    must_poll: Arc<AtomicBool>,
) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        match event.map(|event| event.kind) {
            Ok(EventKind::Access(_)) => return,
            // Writers will make a new file, of which this watch hears nothing.
            Ok(EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) | Err(_) => {
                must_poll.store(true, SeqCst);
            }
            Ok(_) => {}
        }
        touch.try_send(()).ok();
    })?;
    watcher.watch(path, RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

fn listen(mut counts: SignalCounts, touches: &Receiver<()>, must_poll: &AtomicBool) {
    loop {
        let patience = if must_poll.load(SeqCst) { LOOK_EVERY } else { Duration::MAX };
        let is_touched = match touches.recv_timeout(patience) {
            Ok(()) => true,
            Err(RecvTimeoutError::Timeout) => false,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        // Some queue has a signal, and we cannot read which.
        if counts.pass_on().is_err() && is_touched {
            counts.signals.wake_all();
        }
    }
}

/// Reads the queues' counts of signals.
struct SignalCounts {
    db: Connection,
    /// SQLite's `data_version` at the last reading. Any commit changes it.
    version: Option<i64>,
    seen: Seen,
    signals: Arc<Signals>,
}

impl SignalCounts {
    /// Signals each queue whose count has moved.
    fn pass_on(&mut self) -> Result<()> {
        let mut version = self.db.prepare_cached("PRAGMA data_version")?;
        let version = Some(version.query_row([], |row| row.get(0))?);
        if version == self.version {
            return Ok(());
        }
        let mut counts = self.db.prepare_cached("SELECT name, signals FROM queues")?;
        for row in counts.query_map([], |row| <(String, i64)>::try_from(row))? {
            let (queue, count) = row?;
            let before = self.seen.lock().insert(queue.clone(), count);
            if before != Some(count) {
                self.signals.send(&queue, Signal::ALL);
            }
        }
        self.version = version;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Duely;

    /// A watch has no slow poll behind it, so only a wake-up can end these waits.
    #[tokio::test]
    async fn other_processes_are_heard_with_or_without_a_watch_on_the_file() -> anyhow::Result<()> {
        for removed in ["never", "before the watch", "during the watch"] {
            let folder = tempfile::tempdir()?;
            let database = folder.path().join("duely.db");
            let sender = Duely::connect(format!("sqlite://{}", database.display())).await?;
            let waker = Waker::new(Some(&database))?;
            let remove = || std::fs::remove_file(folder.path().join("duely.db-wake"));
            if removed == "before the watch" {
                remove()?;
            }
            let mut watch = waker.watch("default/jobs")?;
            if removed == "during the watch" {
                remove()?;
            }
            for _ in 0..3 {
                sender.queue::<String>("jobs").send("a").await?;
                let heard = tokio::time::timeout(Duration::from_secs(120), watch.next()).await;
                assert_eq!(heard, Ok(Signal::ALL), "removed {removed}");
            }
        }
        Ok(())
    }
}
