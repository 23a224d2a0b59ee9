//! What a consumer has done: as metrics, and as the report that other processes read.

use crate::store::{Exchanged, Token, Verdict};
use crate::time::{self, Millis, from_millis};
use metrics::{Counter, Histogram, counter, histogram};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

const REPORT_EVERY: Millis = 4_000;
/// A consumer that has not reported for this long is gone.
const SILENCE: Duration = Duration::from_secs(20);
const MINUTES_KEPT: usize = 60;

const OUTCOMES: [&str; 6] = ["done", "retry", "dead", "snooze", "hold", "release"];
type Outcomes = [u64; OUTCOMES.len()];

/// A consumer of a queue, as it last reported.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WorkerInfo {
    /// Its name: by default its host, its process and a random part.
    pub name: String,
    /// How many handlers it runs at once, or 0 if it claims by hand.
    pub concurrency: usize,
    /// When it last reported, by the store's clock.
    #[serde(serialize_with = "time::serialize")]
    pub seen: SystemTime,
    /// Whether it has shut down.
    pub stopped: bool,
    /// Its last 60 minutes that had any work, oldest first.
    pub minutes: Vec<Minute>,
}

/// What one consumer did in one minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Minute {
    /// Minutes since 1970.
    pub minute: u64,
    /// Jobs claimed.
    pub claimed: u64,
    /// Jobs done.
    pub done: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// The time from due to claimed, summed over the jobs, in milliseconds.
    pub late_sum: u64,
    /// The longest such time.
    pub late_max: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    name: String,
    concurrency: usize,
    seen: Millis,
    stopped: bool,
    minutes: Vec<Minute>,
}

impl WorkerInfo {
    /// Whether it was still there at `now`, a time of the store's such as [`Counts::at`].
    ///
    /// [`Counts::at`]: crate::Counts::at
    pub fn is_listening(&self, now: SystemTime) -> bool {
        !self.stopped && self.seen + SILENCE > now
    }

    pub(crate) fn parse(report: &str) -> Option<Self> {
        let Report { name, concurrency, seen, stopped, minutes } =
            serde_json::from_str(report).ok()?;
        Some(Self { name, concurrency, seen: from_millis(seen), stopped, minutes })
    }
}

pub(crate) struct Meter {
    report: Report,
    reported: Millis,
    outcomes: [Counter; OUTCOMES.len()],
    throttled: Counter,
    lateness: Histogram,
}

impl Meter {
    pub(crate) fn new(queue: &str, name: &str, concurrency: usize) -> Self {
        let queue = || queue.to_owned();
        Self {
            report: Report { name: name.into(), concurrency, ..Report::default() },
            reported: 0,
            outcomes: OUTCOMES
                .map(|it| counter!("duely_outcomes_total", "queue" => queue(), "outcome" => it)),
            throttled: counter!("duely_throttled_total", "queue" => queue()),
            lateness: histogram!("duely_lateness_seconds", "queue" => queue()),
        }
    }

    pub(crate) fn outcomes(verdicts: &[(Token, Verdict)]) -> Outcomes {
        let mut counts = Outcomes::default();
        for (_, verdict) in verdicts {
            counts[match verdict {
                Verdict::Done => 0,
                Verdict::Retry { .. } => 1,
                Verdict::Dead { .. } | Verdict::Expired => 2,
                Verdict::Snooze { .. } => 3,
                Verdict::Hold { .. } => 4,
                Verdict::Release { .. } | Verdict::Assign { .. } => 5,
            }] += 1;
        }
        counts
    }

    /// Counts one exchange, and returns a report when one is due.
    pub(crate) fn record(&mut self, outcomes: Outcomes, reply: &Exchanged) -> Option<String> {
        let now = reply.now / 1000;
        let [done, retried, dead, _, held, _] = outcomes;
        self.outcomes.iter().zip(outcomes).for_each(|(counter, count)| counter.increment(count));
        self.throttled.increment(held + u64::from(reply.throttled));
        if done + retried + dead > 0 || !reply.leases.is_empty() {
            let minutes = &mut self.report.minutes;
            let mut minute = minutes.pop_if(|last| last.minute == now / 60_000).unwrap_or_default();
            minute.minute = now / 60_000;
            minute.done += done;
            minute.failed += retried + dead;
            for job in reply.leases.iter().flat_map(|lease| &lease.jobs) {
                let late = reply.now.saturating_sub(job.due * 1000);
                self.lateness.record(late as f64 / 1e6);
                minute.claimed += 1;
                minute.late_sum += late / 1000;
                minute.late_max = minute.late_max.max(late / 1000);
            }
            minutes.push(minute);
            minutes.drain(..minutes.len().saturating_sub(MINUTES_KEPT));
        }
        self.report.seen = now;
        if now.abs_diff(self.reported) < REPORT_EVERY {
            return None;
        }
        self.reported = now;
        serde_json::to_string(&self.report).ok()
    }

    pub(crate) fn last_report(&mut self) -> Option<String> {
        self.report.stopped = true;
        serde_json::to_string(&self.report).ok().filter(|_| self.report.seen > 0)
    }
}
