//! What the checks found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// A way to break a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    /// An accepted job did not succeed, and is neither withdrawn, dead nor waiting for its time.
    Lost,
    /// A job that was refused, cancelled, replaced or over ran, or is still there.
    NotGone,
    /// A job started before its time, or a retry before its backoff.
    Early,
    /// A job is dead for no cause, or ran beyond its attempts.
    Misjudged,
    /// Two handlers held one job, id or key.
    TwoHolders,
    /// A job overtook an earlier one of its key.
    OutOfOrder,
    /// A window held more than its limit, or a gap was too short.
    OverLimit,
    /// A job started while its queue was paused.
    NotPaused,
    /// A job that was due was passed over for long, in favour of jobs that should follow it.
    Starved,
    /// A count differs from the listing, or from the jobs that a bulk action had to change.
    Miscounted,
    /// Storage outlived its jobs.
    Leaked,
    /// A process died of itself, or met an error that no fault explains.
    Trouble,
}

/// The verdict on a run.
#[derive(Default)]
pub struct Report {
    /// How much of each thing happened.
    pub figures: BTreeMap<String, u64>,
    /// Each case of a broken promise.
    pub broken: BTreeMap<Broken, Vec<String>>,
    /// Where the history of a failed run was kept.
    pub history: Option<PathBuf>,
}

impl Report {
    pub(super) fn count(&mut self, what: &str) {
        *self.figures.entry(what.into()).or_default() += 1;
    }

    pub(super) fn add(&mut self, broken: Broken, case: String) {
        self.broken.entry(broken).or_default().push(case);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (what, count) in &self.figures {
            writeln!(f, "{count:>10}  {what}")?;
        }
        for (broken, cases) in &self.broken {
            writeln!(f, "BROKEN: {broken:?}, {} times", cases.len())?;
            cases.iter().take(5).try_for_each(|case| writeln!(f, "  {case}"))?;
        }
        if let Some(folder) = &self.history {
            writeln!(f, "The history is in {}", folder.display())?;
        }
        if self.broken.is_empty() {
            writeln!(f, "Every promise was kept.")?;
        }
        Ok(())
    }
}
