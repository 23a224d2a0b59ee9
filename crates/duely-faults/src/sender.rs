//! A process that sends jobs, and then changes its mind about some.

use crate::history::{Event, Fate, Log, Progress};
use crate::role::Role;
use crate::time::{DAY, SECOND, micros, now};
use crate::workload::{ATTEMPTS, QueueKind, Task, filler};
use anyhow::Result;
use duely::{Cancel, Duely, Error, ErrorKind, NewJob, Outcome, Priority, Queue, Sent};
use fastrand::Rng;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

const SCENARIOS_AT_ONCE: usize = 300;

struct Sender {
    log: Log,
    progress: Progress,
    /// The number of its next job. Each process has a range of its own.
    numbers: AtomicU64,
    on_broker: bool,
}

/// Starts scenarios at the role's pace, until it is killed.
pub(crate) async fn send(role: &Role, duely: Duely, log: Log) -> Result<()> {
    let progress = Progress::open(&role.folder)?;
    let numbers = AtomicU64::new(role.number * 100_000_000);
    let sender = Arc::new(Sender { log, progress, numbers, on_broker: role.on_broker });
    let mut rng = Rng::with_seed(role.seed);
    let room = Arc::new(Semaphore::new(SCENARIOS_AT_ONCE));
    let mut next = Instant::now();
    loop {
        let (kind, count) = choose_send(&mut rng, role.on_broker);
        let permit = room.clone().acquire_owned().await?;
        let scenario = Scenario {
            sender: sender.clone(),
            queue: kind.queue(&duely),
            kind,
            rng: rng.fork(),
            first: None,
            key: None,
        };
        tokio::spawn(async move {
            scenario.play(count).await;
            drop(permit);
        });
        // After a stall it catches up on a fifth of a second at most.
        let earliest = Instant::now() - Duration::from_millis(200);
        next = next.max(earliest) + Duration::from_secs(count as u64) / role.pace;
        sleep_until(next).await;
    }
}

/// Which queue to send to next, and how many jobs.
fn choose_send(rng: &mut Rng, on_broker: bool) -> (QueueKind, usize) {
    match rng.u32(..100) {
        ..14 => (QueueKind::Plain, rng.usize(2..120)),
        _ if on_broker => (QueueKind::Plain, 1),
        14..28 => (QueueKind::Plain, 1),
        28..62 => (QueueKind::Named, 1),
        62..74 => (QueueKind::Keyed, 1),
        74..84 => (QueueKind::Keyed, rng.usize(2..20)),
        84..92 => (QueueKind::Paced, rng.usize(1..6)),
        92..96 => (QueueKind::Rated, rng.usize(1..8)),
        _ => (QueueKind::Polled, rng.usize(1..8)),
    }
}

/// One bulk send, or all that happens to one id. A method gives `None` when the store's answer was
/// not certain, which ends the scenario.
struct Scenario {
    sender: Arc<Sender>,
    queue: Queue<Task>,
    kind: QueueKind,
    rng: Rng,
    /// The number of its first job, which is also the id that it chooses.
    first: Option<u64>,
    key: Option<String>,
}

impl Scenario {
    async fn play(mut self, count: usize) -> Option<()> {
        if matches!(self.kind, QueueKind::Keyed | QueueKind::Paced) {
            // Senders share keys, and each key falls idle for good after a second.
            self.key = Some(format!("{}-{}", now() / SECOND, self.rng.u32(..40)));
        }
        if count > 1 {
            self.send_all(count).await;
            return Some(());
        }
        let (mut job, sent) = self.send(false).await?;
        // A broker cannot change a job that it has accepted.
        let changes = if self.sender.on_broker { 0 } else { self.rng.u32(..4) };
        for _ in 0..changes {
            sleep(Duration::from_millis(self.rng.u64(..120))).await;
            // Only an id that the sender chose can be sent again.
            let choices = if self.names_its_job() { 5 } else { 2 };
            match self.rng.u32(..choices) {
                0 => self.cancel(job, &sent.id).await?,
                1 => self.reschedule(job, &sent.id).await?,
                2 => job = self.send_again(job, false).await?,
                _ => job = self.send_again(job, true).await?,
            }
        }
        Some(())
    }

    fn names_its_job(&self) -> bool {
        !matches!(self.kind, QueueKind::Plain | QueueKind::Polled)
    }

    fn delay(&mut self) -> Duration {
        Duration::from_micros(match self.rng.u32(..1000) {
            0 if self.kind == QueueKind::Plain && !self.sender.on_broker => DAY,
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

    async fn send_all(&mut self, count: usize) {
        let call = self.sender.numbers.fetch_add(count as u64, Relaxed);
        let mut delay = self.delay();
        let mut jobs = Vec::new();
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
    }

    async fn send(&mut self, replace: bool) -> Option<(u64, Sent)> {
        let job = self.sender.numbers.fetch_add(1, Relaxed);
        let delay = self.delay();
        let task = self.task(job, delay);
        let expires = self.rng.u32(..20) == 0;
        self.first = Some(task.first);
        let priority = self.rng.choice([Priority::High, Priority::Normal, Priority::Low])?;
        let mut sending = self.queue.send(&task);
        if !self.sender.on_broker {
            sending = sending.priority(priority);
        }
        sending = if self.rng.bool() {
            sending.after(delay)
        } else {
            sending.at(UNIX_EPOCH + Duration::from_micros(task.not_before))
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
        if replace {
            sending = sending.replace();
        }
        let sent = match sending.await {
            Ok(sent) => sent,
            Err(error) => {
                self.failed(&error, job..job + 1);
                return None;
            }
        };
        match sent.outcome {
            Outcome::Kept => self.sender.log.write([Event::Refused { job }]),
            _ => self.accepted(job, std::slice::from_ref(&sent), expires),
        }
        Some((job, sent))
    }

    /// Returns the job that then has the id.
    async fn send_again(&mut self, old: u64, replace: bool) -> Option<u64> {
        if replace {
            self.sender.log.write([Event::Withdrawing { job: old }]);
        }
        let (new, sent) = self.send(replace).await?;
        let (fate, owner) = match sent.outcome {
            Outcome::Kept => (Fate::Spared, old),
            Outcome::Created => (Fate::Over, new),
            Outcome::Replaced => (Fate::Overtaken, new),
            other => panic!("the checker does not know the outcome {other:?}"),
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
            Ok(other) => panic!("the checker does not know the answer {other:?}"),
            Err(error) if self.is_refusal(&error) => Fate::Spared,
            Err(_) => return None,
        };
        self.sender.log.write([Event::Learned { job, fate, at: now() }]);
        Some(())
    }

    async fn reschedule(&mut self, job: u64, id: &str) -> Option<()> {
        let delay = self.rng.u64(..SECOND / 2);
        let at = now();
        self.sender.log.write([Event::Moving { job, not_before: at + delay, at }]);
        let done = match self.queue.reschedule(id, Duration::from_micros(delay)).await {
            Ok(_) => true,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Conflict) => {
                false
            }
            Err(error) if would_expire_first(&error) || self.is_refusal(&error) => false,
            Err(_) => return None,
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
        self.sender.progress.add(sent.len());
    }

    fn failed(&self, error: &Error, jobs: Range<u64>) {
        if self.is_refusal(error) {
            self.sender.log.write(jobs.map(|job| Event::Refused { job }));
        }
    }

    /// Whether the error says that nothing was changed. One that no fault explains is written down.
    fn is_refusal(&self, error: &Error) -> bool {
        let refused = matches!(error.kind(), ErrorKind::Full | ErrorKind::Unavailable);
        if !refused && error.kind() != ErrorKind::Uncertain {
            self.sender.log.write([Event::Trouble(format!("{error:?}"))]);
        }
        refused
    }
}

/// A job is not moved past its expiry.
fn would_expire_first(error: &duely::Error) -> bool {
    error.kind() == ErrorKind::Invalid && error.to_string().contains("would expire")
}
