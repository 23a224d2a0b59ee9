//! What a consumer has done: as metrics, and as the report that other processes read.

use crate::model::report::Report;
use crate::model::time::Millis;
use crate::store::{Exchanged, Token, Verdict};
use metrics::{Counter, Histogram, counter, histogram};

const REPORT_EVERY: Millis = 4_000;
const MINUTES_KEPT: usize = 60;

/// Something for each value of the metrics' `outcome` label.
#[derive(Clone, Copy, Default)]
pub(crate) struct Outcomes<T = u64> {
    done: T,
    retry: T,
    dead: T,
    snooze: T,
    hold: T,
    release: T,
}

impl Outcomes {
    pub(crate) fn of(verdicts: &[(Token, Verdict)]) -> Self {
        let mut counts = Self::default();
        for (_, verdict) in verdicts {
            let count = match verdict {
                Verdict::Done => &mut counts.done,
                Verdict::Retry { .. } => &mut counts.retry,
                Verdict::Dead { .. } | Verdict::Expired => &mut counts.dead,
                Verdict::Snooze { .. } => &mut counts.snooze,
                Verdict::Hold { .. } => &mut counts.hold,
                Verdict::Release { .. } | Verdict::Assign { .. } => &mut counts.release,
            };
            *count += 1;
        }
        counts
    }
}

impl Outcomes<Counter> {
    fn register(queue: &str) -> Self {
        let counter = |outcome: &'static str| {
            let queue = queue.to_owned();
            counter!("duely_outcomes_total", "queue" => queue, "outcome" => outcome)
        };
        Self {
            done: counter("done"),
            retry: counter("retry"),
            dead: counter("dead"),
            snooze: counter("snooze"),
            hold: counter("hold"),
            release: counter("release"),
        }
    }

    fn add(&self, counts: Outcomes) {
        self.done.increment(counts.done);
        self.retry.increment(counts.retry);
        self.dead.increment(counts.dead);
        self.snooze.increment(counts.snooze);
        self.hold.increment(counts.hold);
        self.release.increment(counts.release);
    }
}

pub(crate) struct Meter {
    report: Report,
    reported: Millis,
    outcomes: Outcomes<Counter>,
    throttled: Counter,
    lateness: Histogram,
}

impl Meter {
    pub(crate) fn new(queue: &str, name: &str, concurrency: usize, build: Option<String>) -> Self {
        Self {
            report: Report { name: name.into(), concurrency, build, ..Report::default() },
            reported: 0,
            outcomes: Outcomes::register(queue),
            throttled: counter!("duely_throttled_total", "queue" => queue.to_owned()),
            lateness: histogram!("duely_lateness_seconds", "queue" => queue.to_owned()),
        }
    }

    /// Counts one exchange, and returns a report when one is due.
    pub(crate) fn record(&mut self, outcomes: Outcomes, reply: &Exchanged) -> Option<String> {
        let now = reply.now_millis();
        let failed = outcomes.retry + outcomes.dead;
        self.outcomes.add(outcomes);
        self.throttled.increment(outcomes.hold + u64::from(reply.throttled));
        if outcomes.done + failed > 0 || !reply.leases.is_empty() {
            let minutes = &mut self.report.minutes;
            let mut minute = minutes.pop_if(|last| last.minute == now / 60_000).unwrap_or_default();
            minute.minute = now / 60_000;
            minute.done += outcomes.done;
            minute.failed += failed;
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
        Some(self.report_at(now))
    }

    pub(crate) fn reported_at(&self) -> Millis {
        self.reported
    }

    pub(crate) fn report_at(&mut self, now: Millis) -> String {
        self.report.seen = now;
        self.reported = now;
        serde_json::to_string(&self.report).expect("a report is JSON")
    }

    /// `None` if it never listened.
    pub(crate) fn last_report(&mut self) -> Option<String> {
        self.report.stopped = true;
        if self.report.seen == 0 {
            return None;
        }
        Some(self.report_at(self.report.seen))
    }
}
