//! The steps of a history.
//!
//! A step that names a job or a worker that never came to be does nothing. So any step can be left
//! out of a history, which is how one is shrunk.

use duely::{JobState, Priority};
use std::fmt;

/// Seconds, as a length or since the history began.
pub(crate) type Time = u64;
/// Names one send, and the record that it made.
pub(crate) type Number = u64;
pub(crate) type Text = &'static str;
/// Settings, by name and value.
pub(crate) type Values = Vec<(Text, Text)>;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Send(Draft),
    /// Sends this many jobs in one call. Their numbers and payloads count up from the draft's.
    SendMany(u64, Draft),
    Get(Target),
    Cancel(Target),
    Reschedule(Target, When),
    Retry(Target),
    Discard(Target),
    Bulk(Action, Selection),
    /// Claims up to this many jobs by hand.
    Claim(usize),
    /// Settles a job by the token of its latest claim.
    Settle(Number, Ending),
    Renew(Number),
    Work(Shift),
    Wait(Time),
    /// As `Wait`, but the next step is the first call that the store gets at the new time.
    WaitUnseen(Time),
    TurnClockBack(Time),
    /// Exports the queue, imports it into a new one, and goes on there.
    Move {
        imports: usize,
    },
    Declare(Values),
    Set(Text, Text),
    Unset(Text),
    Pause,
    Resume,
    /// Starts a worker that stays over the next steps.
    StartWorker(Text, Build),
    StopWorker(Text),
    KillWorker(Text),
}

/// A job to send.
#[derive(Clone)]
pub(crate) struct Draft {
    pub number: Number,
    pub content: Content,
    pub id: Option<Text>,
    pub key: Option<Text>,
    pub due: Option<When>,
    pub replace: bool,
    /// The build whose listener's handle sends it.
    pub sender: Option<Build>,
}

/// What `replace` compares, besides the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Content {
    pub payload: u64,
    pub priority: Priority,
    pub header: Option<Text>,
    pub expires: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    After(Time),
    At(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Id {
    Chosen(Text),
    /// The id that the store made for this send.
    Generated(Number),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Id(Id),
    Address(Number),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Cancel,
    RescheduleTo(Time),
    Retry,
    Purge,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Selection {
    pub state: Option<JobState>,
    pub key: Option<Text>,
}

/// How an attempt ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Done,
    RetryIn(Time),
    Snooze(Time),
    HoldKey(Time),
    GiveUp,
    HandBack,
    /// Only a worker's handler can ask for this.
    MoveToKey(Text),
}

/// A real worker's whole life, in which it takes one `by_key` batch at a time.
#[derive(Clone, Debug)]
pub(crate) struct Shift {
    /// With none, its listener is a guest.
    pub build: Option<Build>,
    pub batch: usize,
    /// It stops after this many batches, or when no more can start.
    pub calls: usize,
    /// How its jobs end, in turn and then over again.
    pub endings: Vec<Ending>,
    /// It is killed during its last batch.
    pub killed: bool,
}

/// A version of a program, with a listener of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Build {
    Bare,
    Old,
    New,
}

impl Build {
    pub(crate) fn settings(self) -> Values {
        match self {
            Self::Bare => vec![],
            Self::Old => vec![("attempts", "2"), ("key_gap", "3s"), ("capacity", "8")],
            Self::New => vec![("attempts", "3"), ("rate", "2/10s")],
        }
    }

    /// The period of its schedule in days, which no history lasts.
    pub(crate) fn period(self) -> Option<u64> {
        match self {
            Self::Bare => None,
            Self::Old => Some(7),
            Self::New => Some(14),
        }
    }
}

impl Draft {
    /// The drafts that a [`Step::SendMany`] stands for.
    pub(crate) fn series(&self, count: u64) -> Vec<Self> {
        let numbered = |number| Self {
            number,
            content: Content { payload: number, ..self.content },
            ..self.clone()
        };
        (self.number..self.number + count).map(numbered).collect()
    }
}

/// Leaves out the defaults, so that a history is short enough to read.
impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Content { payload, priority, header, expires } = self.content;
        let options = [
            (payload != self.number).then(|| format!("payload {payload}")),
            self.id.map(|id| format!("id {id}")),
            self.replace.then(|| "replace".to_owned()),
            self.key.map(|key| format!("key {key}")),
            self.due.map(|due| format!("{due:?}")),
            expires.map(|at| format!("expires at {at}")),
            (priority != Priority::Normal).then(|| priority.to_string()),
            header.map(|header| format!("header {header}")),
            self.sender.map(|build| format!("from build {build:?}")),
        ];
        write!(f, "job {}", self.number)?;
        options.iter().flatten().try_for_each(|option| write!(f, ", {option}"))
    }
}
