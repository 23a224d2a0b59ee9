//! One record.

use crate::step::{Content, Id, Number, Text, Time};
use duely::JobState;

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub number: Number,
    pub id: Id,
    pub key: Option<Text>,
    pub content: Content,
    pub sent_at: Time,
    pub due: Time,
    pub state: State,
    /// Attempts that have ended.
    pub attempts: u32,
    /// Leases that have lapsed since a handler last asked for another run.
    pub lapses: u32,
    /// Orders the jobs that are due at one time. A job takes a new one when it is moved or retried.
    pub ticket: u64,
    /// Nothing is promised about its order among the jobs with no key that are due at its time.
    pub ticket_in_doubt: bool,
    pub front: Option<Front>,
    /// Since when it has been seen to wait for nothing but a worker.
    pub startable_since: Option<Time>,
}

/// A place at the front of a lane, whatever the job's due time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Front {
    /// Several jobs of one batch can be in front, in this order.
    pub turn: u64,
    /// A job that waits for a retry stays in front when it is moved. One that was handed back does not.
    pub outlasts_a_move: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Waiting,
    Running {
        /// The jobs of one batch share it.
        lease: u64,
        until: Time,
        /// Orders the jobs of a batch.
        turn: u64,
        cancelled: bool,
    },
    Dead {
        at: Time,
        reason: Text,
    },
    /// One that is past `keep_done` is no longer listed, but may still keep its id taken.
    Done {
        at: Time,
        listed: bool,
    },
}

impl Job {
    pub(crate) fn is_waiting(&self) -> bool {
        self.state == State::Waiting
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    pub(crate) fn is_dead(&self) -> bool {
        matches!(self.state, State::Dead { .. })
    }

    pub(crate) fn lease(&self) -> Option<u64> {
        match self.state {
            State::Running { lease, .. } => Some(lease),
            _ => None,
        }
    }

    /// The state that a listing shows, if it shows the job.
    pub(crate) fn shown_as(&self, now: Time) -> Option<JobState> {
        match self.state {
            State::Waiting if self.due > now => Some(JobState::Scheduled),
            State::Waiting => Some(JobState::Ready),
            State::Running { .. } => Some(JobState::Running),
            State::Dead { .. } => Some(JobState::Dead),
            State::Done { listed, .. } => listed.then_some(JobState::Done),
        }
    }

    pub(super) fn is_unfinished(&self) -> bool {
        self.is_waiting() || self.is_running()
    }

    pub(super) fn is_cancelled(&self) -> bool {
        matches!(self.state, State::Running { cancelled: true, .. })
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.lapses >= 2
    }

    /// Orders the dead and the done by when they ended.
    pub(super) fn ended(&self) -> Option<(Time, u64)> {
        match self.state {
            State::Dead { at, .. } | State::Done { at, .. } => Some((at, self.ticket)),
            _ => None,
        }
    }

    /// Those that keep the front come first, and then the rest in due order.
    pub(super) fn place_in_lane(&self) -> (u64, Time, u64) {
        (self.front.map_or(u64::MAX, |front| front.turn), self.due, self.ticket)
    }

    pub(super) fn expires_by(&self, time: Time) -> bool {
        self.content.expires.is_some_and(|expires| expires <= time)
    }
}
