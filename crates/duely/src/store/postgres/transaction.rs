//! Transactions. Each sets all that it relies on, as behind a pooler a session keeps nothing.

use super::errors::unavailable;
use super::session::{Failure, Session};
use super::statement::{Answers, Round, Statement, get, number};
use crate::store::check_format;
use crate::store::engine::Call;
use crate::{Error, ErrorKind, Result};
use sha2::{Digest, Sha256};
use tokio_postgres::error::SqlState;

/// The server's time, in microseconds.
pub(super) const CLOCK: &str = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";

/// A queue fills and empties faster than statistics are gathered, so plans must not depend on them.
/// Every query is written so that one index gives its order, and all other ways are turned off.
///
/// A process that stops in the middle of a call is cut off, and so lets go of its queue.
const SETTINGS: &str = "
    SELECT set_config('search_path', $1, true),
           set_config('enable_seqscan', 'off', true),
           set_config('enable_bitmapscan', 'off', true),
           set_config('enable_hashjoin', 'off', true),
           set_config('enable_mergejoin', 'off', true),
           set_config('enable_memoize', 'off', true),
           set_config('enable_sort', 'off', true),
           set_config('enable_incremental_sort', 'off', true),
           set_config('max_parallel_workers_per_gather', '0', true),
           set_config('jit', 'off', true),
           set_config('lock_timeout', '3s', true),
           set_config('idle_in_transaction_session_timeout', '5s', true)";

/// How many times a call waits out `lock_timeout`.
const LOCK_TRIES: usize = 8;

/// Ends the holder of a lock if it has stopped halfway through a message, where the server's own
/// timeouts do not reach it.
const END_FROZEN_HOLDER: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND datname = current_database()
    AND (classid::bigint << 32 | objid::bigint) = $1 AND wait_event_type = 'Client'
    AND greatest(state_change, query_start) < clock_timestamp() - interval '8 seconds'";

/// The first eight bytes of a name's SHA-256.
pub(super) fn hash(name: &str) -> u64 {
    crate::model::id::number(&Sha256::digest(name)[..8])
}

/// It is rolled back if it is dropped.
pub(super) struct Transaction<'a> {
    session: &'a mut Session,
    is_open: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(session: &'a mut Session) -> Self {
        Self { session, is_open: false }
    }

    /// The key of the advisory lock on a name in this schema.
    pub(super) fn lock_key(&self, name: &str) -> u64 {
        hash(&format!("duely {} {name}", self.session.target.schema))
    }

    /// Begins, checks the format and runs a first round, which must write nothing. `lock` is the key
    /// of the lock that the round takes.
    pub(super) fn begin(&mut self, round: &Round, lock: Option<u64>) -> Result<Answers> {
        let mut waits = 1;
        loop {
            let was_connected = self.session.is_connected();
            let failure = match self.try_begin(round) {
                Ok(answers) => return Ok(answers),
                Err(failure) => failure,
            };
            if failure.code == Some(SqlState::LOCK_NOT_AVAILABLE) && waits < LOCK_TRIES {
                waits += 1;
                // This fails if the holder is another user, and then we can only wait.
                self.session.query(&Statement::new(END_FROZEN_HOLDER).number(lock)).ok();
                continue;
            }
            // A connection that lay idle may have died meanwhile, or its server been demoted.
            let may_be_stale = was_connected && failure.code != Some(SqlState::LOCK_NOT_AVAILABLE);
            if !may_be_stale || failure.error.kind() != ErrorKind::Unavailable {
                return Err(failure.error);
            }
        }
    }

    fn try_begin(&mut self, round: &Round) -> Result<Answers, Box<Failure>> {
        let schema = &self.session.target.schema;
        let mut opening = Round::default();
        // Each statement must see all that was committed while it waited for the lock.
        opening.add(Statement::new("BEGIN ISOLATION LEVEL READ COMMITTED"));
        opening.add(Statement::new(SETTINGS).text(&*format!("\"{schema}\", pg_temp")));
        let format = opening.add(Statement::new(format!(
            "SELECT version, current_setting('transaction_read_only')::bool
             FROM \"{schema}\".duely_format"
        )));

        self.is_open = true;
        let result = self.session.round(opening.0.iter().chain(&round.0));
        // Under a newer format the rest may have failed, and the format is then the reason.
        let answers = result.as_ref().unwrap_or_else(|failure| &failure.answered);
        let found = answers.first(format, |row| Ok((number(row, 0)?, get(row, 1)?)))?;
        let (version, is_read_only) = found.unwrap_or_default();
        check_format(version)?;
        if is_read_only {
            self.session.disconnect();
            return Err(unavailable("PostgreSQL has become read-only").into());
        }
        Ok(Answers(result?.0.split_off(opening.0.len())))
    }

    pub(super) fn run(&mut self, round: &Round) -> Result<Answers> {
        if round.0.is_empty() {
            return Ok(Answers::default());
        }
        self.session.round(&round.0).map_err(|failure| failure.error)
    }

    /// Runs a last round and commits. `hint` follows in the same round trip, and may fail unseen.
    pub(super) fn commit(
        mut self,
        mut round: Round,
        call: Call,
        hint: Option<Statement>,
    ) -> Result<Answers> {
        if call.must_be_durable() {
            round.add(Statement::new(
                "SELECT set_config('synchronous_commit', 'on', true)
                 WHERE current_setting('synchronous_commit') = 'off'",
            ));
        }
        round.add(Statement::new("COMMIT"));
        self.is_open = false;
        match self.session.round(round.0.iter().chain(&hint)) {
            Ok(answers) => Ok(answers),
            Err(failure) if failure.answered.0.len() >= round.0.len() => Ok(failure.answered),
            Err(failure) if failure.is_cut_off && !matches!(call, Call::Read) => {
                let message = format!("{}; the change may or may not be made", failure.error);
                Err(Error::new(ErrorKind::Uncertain, message))
            }
            Err(failure) => Err(failure.error),
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open && self.session.is_connected() {
            self.session.query(&Statement::new("ROLLBACK")).ok();
        }
    }
}
