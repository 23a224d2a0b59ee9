//! The library's JSON forms, described for the OpenAPI document. A test holds real answers to them.
#![expect(dead_code, reason = "these are only described, never made")]

use std::collections::BTreeMap;
use utoipa::ToSchema;

/// RFC 3339, with milliseconds.
#[derive(ToSchema)]
#[schema(format = DateTime)]
pub(crate) struct Time(String);

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
pub(crate) enum JobState {
    Scheduled,
    Ready,
    Running,
    Dead,
    Done,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
pub(crate) enum Priority {
    High,
    Normal,
    Low,
}

#[derive(ToSchema)]
pub(crate) struct Job {
    id: String,
    queue: String,
    state: JobState,
    /// The payload, if it is UTF-8.
    payload: Option<String>,
    /// The payload, if it is not.
    payload_base64: Option<String>,
    key: Option<String>,
    priority: Priority,
    headers: BTreeMap<String, String>,
    due: Time,
    sent_at: Time,
    expires_at: Option<Time>,
    /// Attempts made, counting one that is running.
    attempt: u32,
    last_error: Option<String>,
    /// The name of this one record, as an id can have several. Whatever takes an id takes it too.
    address: String,
    /// The same for each attempt of this job, and new for every other, even under the same id.
    idempotency_key: String,
    /// The last ten failures, oldest first.
    errors: Option<Vec<Failure>>,
    /// When it died or was done.
    ended_at: Option<Time>,
    /// Who is running it.
    worker: Option<String>,
}

#[derive(ToSchema)]
pub(crate) struct Failure {
    at: Time,
    attempt: u32,
    error: String,
    /// Whether it used up an attempt. A hold, a snooze, an expiry and a lapsed lease do not.
    spent_attempt: bool,
}

#[derive(ToSchema)]
pub(crate) struct Claimed {
    #[serde(flatten)]
    job: Job,
    /// What settles the job.
    token: String,
    /// When the lease lapses unless it is renewed.
    lease_until: Time,
}

#[derive(ToSchema)]
pub(crate) struct Page {
    jobs: Vec<Job>,
    /// The `cursor` of the next page, unless this is the last.
    next: Option<String>,
}

#[derive(ToSchema)]
pub(crate) struct Sent {
    id: String,
    due: Time,
    /// `created`, `kept` or `replaced`.
    outcome: String,
}

#[derive(ToSchema)]
pub(crate) struct Published {
    /// The id of every copy.
    id: String,
    queues: BTreeMap<String, Sent>,
}

#[derive(ToSchema)]
pub(crate) struct Why {
    /// `not_due`, `retrying`, `paused`, `behind`, `throttled`, `no_worker`, `ready`, `running`,
    /// `dead` or `done`.
    reason: String,
    /// One sentence.
    why: String,
    /// When this reason ends, if that is known.
    until: Option<Time>,
}

#[derive(ToSchema)]
pub(crate) struct Counts {
    scheduled: u64,
    ready: u64,
    running: u64,
    dead: u64,
    done: u64,
    /// Since when the oldest ready job has been due.
    oldest_due: Option<Time>,
    /// When the queue's `rate` next allows a start, if it allows none now.
    throttled_until: Option<Time>,
    paused: bool,
    /// When these were counted, by the store's clock.
    at: Time,
    /// The states that this store cannot count, whose 0 means nothing. Only RabbitMQ has any.
    #[schema(required = false)]
    uncounted: Vec<String>,
}

#[derive(ToSchema)]
pub(crate) struct Setting {
    name: String,
    value: String,
    /// `default`, `listener`, `declared` or `operator`. Each wins over those before it.
    source: String,
}

#[derive(ToSchema)]
pub(crate) struct Key {
    key: String,
    /// How many unfinished jobs it has.
    jobs: u64,
    /// The id of the job that is running, or else runs next.
    first: String,
    running: bool,
    throttled_until: Option<Time>,
}

#[derive(ToSchema)]
pub(crate) struct Worker {
    name: String,
    /// How many handlers it runs at once, or 0 if it claims by hand.
    concurrency: u64,
    seen: Time,
    stopped: bool,
    /// Its last 60 minutes that had any work, oldest first.
    minutes: Vec<Minute>,
}

#[derive(ToSchema)]
pub(crate) struct Minute {
    /// Minutes since 1970.
    minute: u64,
    claimed: u64,
    done: u64,
    failed: u64,
    /// The time from due to claimed, summed over the jobs, in milliseconds.
    late_sum: u64,
    /// The longest such time.
    late_max: u64,
}

#[derive(ToSchema)]
pub(crate) struct Schedule {
    name: String,
    queue: String,
    cron: Option<String>,
    tz: Option<String>,
    every: Option<String>,
    payload: String,
    key: Option<String>,
    /// The next tick.
    next: Time,
}

#[derive(ToSchema)]
pub(crate) struct Imported {
    created: u64,
    kept: u64,
    replaced: u64,
}

#[derive(ToSchema)]
pub(crate) struct Finding {
    /// `ok`, `warning` or `problem`.
    level: String,
    subject: String,
    found: String,
    /// What to do, unless all is well.
    advice: Option<String>,
}
