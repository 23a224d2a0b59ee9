//! Wake-ups, within this process and between those that share the file.
//!
//! A writer counts each signal in the queue's row and touches a side file. Others watch that
//! file, and then read whose count has moved.

use crate::store::{Signal, Signals, Watch};
use crate::{Error, ErrorKind, Result};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use rusqlite::Connection;
use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct Notice {
    pub queue: String,
    pub signal: Signal,
    /// The queue's count of signals, with this one.
    pub count: i64,
}

pub(super) struct Waker {
    pub signals: Arc<Signals>,
    side: Option<Side>,
    /// For each queue, the count up to which this process has been told.
    seen: Arc<Mutex<HashMap<String, i64>>>,
}

struct Side {
    database: PathBuf,
    path: PathBuf,
    file: File,
    watcher: Mutex<Option<RecommendedWatcher>>,
}

impl Waker {
    pub(super) fn new(database: Option<&Path>) -> Result<Arc<Self>> {
        let side = |database: &Path| {
            // Processes may reach one file through different links.
            let database = database.canonicalize()?;
            let mut path = database.clone().into_os_string();
            path.push("-wake");
            let file = File::options().create(true).truncate(false).write(true).open(&path)?;
            std::io::Result::Ok(Side {
                database,
                path: path.into(),
                file,
                watcher: Mutex::default(),
            })
        };
        let side =
            database.map(side).transpose().map_err(|error| Error::new(ErrorKind::Store, error))?;
        Ok(Arc::new(Self { signals: Arc::default(), side, seen: Arc::default() }))
    }

    pub(super) fn announce(&self, notices: Vec<Notice>) {
        for Notice { queue, signal, count } in &notices {
            if let Some(seen) = self.seen.lock().get_mut(queue).filter(|seen| **seen + 1 == *count)
            {
                *seen = *count;
            }
            self.signals.send(queue, *signal);
        }
        if let Some(mut file) =
            self.side.as_ref().map(|side| &side.file).filter(|_| !notices.is_empty())
        {
            file.rewind().and_then(|()| file.write_all(b"\n")).ok();
        }
    }

    pub(super) fn watch(&self, queue: &str) -> Result<Watch> {
        if let Some(side) = &self.side {
            let mut watcher = side.watcher.lock();
            if watcher.is_none() {
                *watcher = Some(self.watch_file(side)?);
            }
        }
        Ok(self.signals.watch(queue))
    }

    fn watch_file(&self, side: &Side) -> Result<RecommendedWatcher> {
        let (db, signals, seen) =
            (super::file::open(Some(&side.database))?, self.signals.clone(), self.seen.clone());
        let on_event = move |event: notify::Result<notify::Event>| {
            let touched = event.map_or(true, |event| !event.kind.is_access());
            if touched && pass_on(&db, &signals, &seen).is_err() {
                signals.wake_all();
            }
        };
        let watcher = notify::recommended_watcher(on_event).and_then(|mut watcher| {
            watcher.watch(&side.path, RecursiveMode::NonRecursive).map(|()| watcher)
        });
        watcher.map_err(|error| {
            Error::new(ErrorKind::Store, error).context("cannot watch for wake-ups")
        })
    }
}

fn pass_on(db: &Connection, signals: &Signals, seen: &Mutex<HashMap<String, i64>>) -> Result<()> {
    let mut counts = db.prepare_cached("SELECT name, signals FROM queues")?;
    for row in counts.query_map([], |row| <(String, i64)>::try_from(row))? {
        let (queue, count) = row?;
        if seen.lock().insert(queue.clone(), count) != Some(count) {
            signals.send(&queue, Signal::ALL);
        }
    }
    Ok(())
}
