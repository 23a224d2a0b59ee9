//! A store of a test's own.

use duely::testing::Clock;
use duely::{Duely, Filter, JobInfo, JobState, Queue, Settle};
use duely_testbed::{Postgres, Redis};
use std::time::Duration;
use tempfile::TempDir;

pub(crate) enum Store {
    Sqlite(TempDir),
    Redis(Redis),
    Postgres(Postgres),
}

impl Store {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub(crate) fn redis() -> Self {
        Self::Redis(Redis::start())
    }

    /// Those that existed in format 1.
    pub(crate) fn both() -> [Self; 2] {
        [Self::sqlite(), Self::redis()]
    }

    pub(crate) fn all() -> [Self; 3] {
        [Self::sqlite(), Self::redis(), Self::Postgres(Postgres::start())]
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => {
                format!("sqlite://{}", folder.path().join("duely.db").display())
            }
            Self::Redis(redis) => redis.url(),
            Self::Postgres(postgres) => postgres.url(),
        }
    }

    pub(crate) async fn on(&self, clock: &Clock) -> Duely {
        clock.connect(self.url()).await.unwrap()
    }

    /// Runs SQL or Lua behind Duely's back.
    pub(crate) fn tamper(&self, code: &str) {
        match self {
            Self::Sqlite(folder) => {
                let db = rusqlite::Connection::open(folder.path().join("duely.db")).unwrap();
                db.execute_batch(code).unwrap();
            }
            Self::Postgres(postgres) => {
                postgres.sql(&format!("SET search_path = duely; {code}"));
            }
            Self::Redis(redis) => {
                redis::cmd("EVAL").arg(code).arg(0).exec(&mut redis.connection()).unwrap();
            }
        }
    }
}

/// Finishes every job that can start now, and returns them in that order.
pub(crate) async fn drain(queue: &Queue<String>) -> Vec<JobInfo> {
    let mut jobs = Vec::new();
    loop {
        let claimed = queue.claim(100, Duration::ZERO).await.unwrap();
        if claimed.is_empty() {
            return jobs;
        }
        queue.settle(claimed.iter().map(|it| (&it.token, Settle::Done))).await.unwrap();
        jobs.extend(claimed.into_iter().map(|it| it.job));
    }
}

pub(crate) fn texts(jobs: &[JobInfo]) -> Vec<String> {
    jobs.iter().map(|job| job.decode().unwrap()).collect()
}

pub(crate) async fn listed(queue: &Queue<String>, state: JobState) -> Vec<JobInfo> {
    queue.list(&Filter::all().state(state), None, 1000).await.unwrap().jobs
}

/// Scheduled, ready, running and dead.
pub(crate) async fn counts(queue: &Queue<String>) -> [u64; 4] {
    let counts = queue.stats().await.unwrap();
    [counts.scheduled, counts.ready, counts.running, counts.dead]
}
