//! Wake-ups, within this process and between those that share the database.
//!
//! A call counts each signal in its queue's row, and sends a `NOTIFY` once it has committed. A
//! process that watches any queue listens, and also reads the counts four times a second. That
//! finds a connection that has gone deaf, and is enough behind a pooler that carries no `LISTEN`.

use super::session::Session;
use super::statement::{Statement, get, number};
use super::transaction::hash;
use super::url::Target;
use crate::store::{Signal, Signals, Watch};
use crate::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Notice {
    pub queue: String,
    pub signal: Signal,
    /// The queue's count of signals, with this one.
    pub count: u64,
}

impl Notice {
    fn to_json(&self) -> String {
        let Signal { due_in, room, check } = self.signal;
        let micros = due_in.map(|due_in| due_in.as_micros() as u64);
        serde_json::json!([self.queue, self.count, micros, room, check]).to_string()
    }

    fn from_json(json: &str) -> Option<Self> {
        let (queue, count, micros, room, check) = serde_json::from_str(json).ok()?;
        let due_in = Option::map(micros, Duration::from_micros);
        Some(Self { queue, signal: Signal { due_in, room, check }, count })
    }
}

pub(super) struct Waker {
    pub signals: Arc<Signals>,
    target: Arc<Target>,
    /// For each watched queue, the count up to which this process has been told.
    seen: Mutex<HashMap<String, u64>>,
    /// The thread is started at the first watch, which a process that only sends never makes.
    has_thread: Mutex<bool>,
}

impl Waker {
    pub(super) fn new(target: Arc<Target>) -> Arc<Self> {
        let signals = Arc::default();
        Arc::new(Self { signals, target, seen: Mutex::default(), has_thread: false.into() })
    }

    /// The channel is named after the schema.
    pub(super) fn notify(&self, notice: &Notice) -> Statement {
        let notify = Statement::new("SELECT FROM pg_notify($1, $2)");
        notify.text(&*self.target.schema).text(&*notice.to_json())
    }

    /// A notice of this process's own comes twice: from its call, and from the server.
    pub(super) fn hear(&self, notice: Notice) {
        match self.seen.lock().get_mut(&notice.queue) {
            Some(seen) if *seen == notice.count => return,
            Some(seen) if *seen + 1 == notice.count => *seen = notice.count,
            // If one was missed, the count stays behind so that the next look finds it.
            _ => {}
        }
        self.signals.send(&notice.queue, notice.signal);
    }

    pub(super) fn watch(self: &Arc<Self>, queue: &str) -> Result<Watch> {
        let mut has_thread = self.has_thread.lock();
        if !*has_thread {
            let waker = Arc::downgrade(self);
            let target = self.target.clone();
            let thread = std::thread::Builder::new().name("duely-wake".into());
            let spawned = thread.spawn(move || listen(&waker, target));
            spawned.map_err(|error| Error::caused_by(ErrorKind::Store, error))?;
            *has_thread = true;
        }
        Ok(self.signals.watch(queue))
    }

    /// Signals each watched queue whose count has moved.
    fn look(&self, session: &mut Session) -> Result<()> {
        let watched = self.signals.watched();
        if watched.is_empty() {
            self.seen.lock().clear();
            return Ok(());
        }
        let schema = &self.target.schema;
        if self.target.listens && !session.is_connected() {
            session.query(&Statement::new(format!("LISTEN \"{schema}\"")))?;
        }
        let select = format!("SELECT name, signals FROM \"{schema}\".queues WHERE id = ANY ($1)");
        let rows =
            session.query(&Statement::new(select).numbers(watched.iter().map(|it| hash(it))))?;
        let mut counts = HashMap::<String, u64>::new();
        for row in &rows {
            counts.insert(get(row, 0)?, number(row, 1)?);
        }
        let mut seen = self.seen.lock();
        for (queue, count) in &counts {
            if seen.get(queue) != Some(count) {
                self.signals.send(queue, Signal::ALL);
            }
        }
        *seen = counts;
        Ok(())
    }
}

/// Runs until the store is dropped.
fn listen(waker: &Weak<Waker>, target: Arc<Target>) {
    let listener = waker.clone();
    let hear = move |json: &str| {
        if let Some((waker, notice)) = listener.upgrade().zip(Notice::from_json(json)) {
            waker.hear(notice);
        }
    };
    let mut session = match Session::new(target, Some(Arc::new(hear))) {
        Ok(session) => session,
        Err(error) => return tracing::warn!(%error, "cannot listen to PostgreSQL"),
    };
    while let Some(looked) = waker.upgrade().map(|waker| waker.look(&mut session)) {
        if let Err(error) = &looked {
            tracing::debug!(%error, "cannot listen to PostgreSQL");
        }
        session.rest(if looked.is_ok() { LOOK_EVERY } else { LOOK_EVERY * 4 });
    }
}
