//! A process that sends jobs, and then changes its mind about some.

use crate::crew::Role;
use crate::history::{Event, Fate, Log, SECOND, micros, now};
use crate::workload::{ATTEMPTS, Line, Task, filler};
use anyhow::Result;
use duely::{Cancel, Duely, Error, ErrorKind, NewJob, Outcome, Priority, Queue, Sent};
use fastrand::Rng;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

/// Grows by a byte for each job that is accepted.
pub(crate) const PROGRESS: &str = "progress";
const STORIES_AT_ONCE: usize = 300;

struct Sender {
    log: Log,
    progress: File,
    numbers: AtomicU64,
    on_broker: bool,
}

/// Starts stories at the role's pace, until it is killed.
pub(crate) async fn send(role: &Role, duely: Duely, log: Log) -> Result<()> {
    let progress = File::options().append(true).open(role.folder.join(PROGRESS))?;
    let numbers = AtomicU64::new(role.number * 100_000_000);
    let sender = Arc::new(Sender { log, progress, numbers, on_broker: role.on_broker });
    let (mut rng, room) = (Rng::with_seed(role.seed), Arc::new(Semaphore::new(STORIES_AT_ONCE)));
    let mut next = Instant::now();
    loop {
        let (line, count) = match rng.u32(..100) {
            ..14 => (Line::Plain, rng.usize(2..120)),
            _ if role.on_broker => (Line::Plain, 1),
            14..28 => (Line::Plain, 1),
            28..62 => (Line::Named, 1),
            62..74 => (Line::Lanes, 1),
            74..84 => (Line::Lanes, rng.usize(2..20)),
            84..92 => (Line::Paced, rng.usize(1..6)),
            92..96 => (Line::Rated, rng.usize(1..8)),
            _ => (Line::Polled, rng.usize(1..8)),
        };
        let place = room.clone().acquire_owned().await?;
        let (sender, queue) = (sender.clone(), line.queue(&duely));
        let story = Story { sender, queue, line, rng: rng.fork(), first: None, key: None };
        tokio::spawn(async move {
            story.tell(count).await;
            drop(place);
        });
        let earliest = Instant::now() - Duration::from_millis(200);
        next = next.max(earliest) + Duration::from_secs(count as u64) / role.pace;
        sleep_until(next).await;
    }
}

/// One bulk send, or all that happens to one id. It ends at the first answer that is not certain.
struct Story {
    sender: Arc<Sender>,
    queue: Queue<Task>,
    line: Line,
    rng: Rng,
    first: Option<u64>,
    key: Option<String>,
}

impl Story {
    async fn tell(mut self, count: usize) -> Option<()> {
        if matches!(self.line, Line::Lanes | Line::Paced) {
            // Senders share keys, and each key falls idle for good after a second.
            self.key = Some(format!("{}-{}", now() / SECOND, self.rng.u32(..40)));
        }
        if count > 1 {
            return self.send_all(count).await;
        }
        let (mut job, sent) = self.send(false).await?;
        for _ in 0..if self.sender.on_broker { 0 } else { self.rng.u32(..4) } {
            sleep(Duration::from_millis(self.rng.u64(..120))).await;
            match self.rng.u32(..if self.names_its_job() { 5 } else { 2 }) {
                0 => self.cancel(job, &sent.id).await?,
                1 => self.reschedule(job, &sent.id).await?,
                choice => job = self.send_again(job, choice > 2).await?,
            }
        }
        Some(())
    }

    fn names_its_job(&self) -> bool {
        !matches!(self.line, Line::Plain | Line::Polled)
    }

    fn delay(&mut self) -> Duration {
        Duration::from_micros(match self.rng.u32(..1000) {
            0 if self.line == Line::Plain && !self.sender.on_broker => 86_400 * SECOND,
            0..400 => 0,
            400..950 => self.rng.u64(..SECOND / 4),
            _ => self.rng.u64(..2 * SECOND),
        })
    }

    fn task(&mut self, job: u64, delay: Duration) -> Task {
        Task {
            job,
            first: self.first.unwrap_or(job),
            not_before: now() + delay.as_micros() as u64,
            failures: if self.rng.u32(..25) == 0 { self.rng.u32(1..=ATTEMPTS) } else { 0 },
            takes_ms: match self.rng.u32(..2000) {
                0 => self.rng.u64(1000..2500),
                1..200 => self.rng.u64(1..30),
                _ => 0,
            },
            filler: filler(job),
        }
    }

    async fn send_all(&mut self, count: usize) -> Option<()> {
        let call = self.sender.numbers.fetch_add(count as u64, Relaxed);
        let (mut delay, mut jobs) = (self.delay(), Vec::new());
        for job in call..call + count as u64 {
            if self.rng.u32(..10) == 0 {
                delay = self.delay();
            }
            let job = NewJob::new(self.task(job, delay)).after(delay);
            jobs.push(match &self.key {
                Some(key) => job.key(key),
                None => job,
            });
        }
        match self.queue.send_all(jobs).await {
            Ok(sent) => self.accepted(call, &sent, false),
            Err(error) => self.failed(&error, call + error.stored() as u64..call + count as u64),
        }
        Some(())
    }

    async fn send(&mut self, replace: bool) -> Option<(u64, Sent)> {
        let (job, delay) = (self.sender.numbers.fetch_add(1, Relaxed), self.delay());
        let (task, expires) = (self.task(job, delay), self.rng.u32(..20) == 0);
        self.first = Some(task.first);
        let priority = self.rng.choice([Priority::High, Priority::Normal, Priority::Low])?;
        let mut sending = self.queue.send(&task);
        if !self.sender.on_broker {
            sending = sending.priority(priority);
        }
        sending = match self.rng.bool() {
            true => sending.after(delay),
            false => sending.at(UNIX_EPOCH + Duration::from_micros(task.not_before)),
        };
        if self.names_its_job() {
            sending = sending.id(task.first.to_string());
        }
        if let Some(key) = &self.key {
            sending = sending.key(key);
        }
        if expires {
            sending = sending.expires_in(delay + Duration::from_millis(self.rng.u64(2..50)));
        }
        let sent = if replace { sending.replace() } else { sending }.await;
        let sent = sent.inspect_err(|error| self.failed(error, job..job + 1)).ok()?;
        match sent.outcome {
            Outcome::Kept => self.sender.log.write([Event::Refused { job }]),
            _ => self.accepted(job, std::slice::from_ref(&sent), expires),
        }
        Some((job, sent))
    }

    /// Returns the job that then has the id.
    async fn send_again(&mut self, old: u64, replace: bool) -> Option<u64> {
        self.sender.log.write(replace.then_some(Event::Withdrawing { job: old }));
        let (new, sent) = self.send(replace).await?;
        let (fate, owner) = match sent.outcome {
            Outcome::Kept => (Fate::Spared, old),
            Outcome::Created => (Fate::Over, new),
            Outcome::Replaced => (Fate::Overtaken, new),
        };
        self.sender.log.write([Event::Learned { job: old, fate, at: now() }]);
        Some(owner)
    }

    async fn cancel(&self, job: u64, id: &str) -> Option<()> {
        self.sender.log.write([Event::Withdrawing { job }]);
        let fate = match self.queue.cancel(id).await {
            Ok(Cancel::Cancelled) => Fate::Cancelled,
            Ok(Cancel::WasRunning) => Fate::Overtaken,
            Ok(Cancel::NotFound) => Fate::Over,
            Err(error) => self.changed_nothing(&error).then_some(Fate::Spared)?,
        };
        self.sender.log.write([Event::Learned { job, fate, at: now() }]);
        Some(())
    }

    async fn reschedule(&mut self, job: u64, id: &str) -> Option<()> {
        let (delay, at) = (self.rng.u64(..SECOND / 2), now());
        self.sender.log.write([Event::Moving { job, not_before: at + delay, at }]);
        let done = match self.queue.reschedule(id, Duration::from_micros(delay)).await {
            Ok(_) => true,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) => {
                false
            }
            Err(error) => self.changed_nothing(&error).then_some(false)?,
        };
        self.sender.log.write([Event::Moved { job, done, at: now() }]);
        Some(())
    }

    fn accepted(&self, call: u64, sent: &[Sent], expires: bool) {
        let at = now();
        let event = |(job, sent): (u64, &Sent)| Event::Accepted {
            job,
            call,
            due: micros(sent.due),
            expires,
            at,
        };
        self.sender.log.write((call..).zip(sent).map(event));
        (&self.sender.progress).write_all(&vec![0; sent.len()]).expect("room for the history");
    }

    fn failed(&self, error: &Error, jobs: std::ops::Range<u64>) {
        if self.changed_nothing(error) {
            self.sender.log.write(jobs.map(|job| Event::Refused { job }));
        }
    }

    fn changed_nothing(&self, error: &Error) -> bool {
        let refused = matches!(error.kind(), ErrorKind::Full | ErrorKind::Unavailable);
        if !refused && error.kind() != ErrorKind::Uncertain {
            self.sender.log.write([Event::Trouble(format!("{error:?}"))]);
        }
        refused
    }
}
