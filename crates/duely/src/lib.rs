//! Delayed jobs and rate-limited delivery, on SQLite, PostgreSQL, Redis or RabbitMQ.
//!
//! Connect with [`Duely`], send through a [`Queue`], and run jobs with a [`listener`] on a
//! [`Worker`]. A job that was accepted runs at least once, and never before its time.
//!
//! ```standalone_crate
//! use duely::{Duely, Job, listener};
//! use std::time::Duration;
//!
//! #[listener(queue = "greetings")]
//! async fn greet(job: Job<String>) {
//!     println!("hello, {}", job.payload());
//! }
//!
//! # #[tokio::main] async fn main() -> duely::Result<()> {
//! let duely = Duely::connect("memory://").await?;
//! greet::queue(&duely).send("world").after(Duration::from_millis(50)).await?;
//! duely.worker().discover().run_until(tokio::time::sleep(Duration::from_millis(100))).await
//! # }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Send a job, now or later | [`Queue::send`], [`Queue::send_all`], [`Topic::publish`] |
//! | Send one at each tick | [`Schedule`] |
//! | Change one that waits | [`Queue::cancel`], [`Queue::reschedule`] |
//! | Run jobs | [`listener`], [`Listener`], [`Worker`], [`Job`]; by hand, [`Queue::claim`] |
//! | Choose what follows a failure | [`retry_in`], [`snooze`], [`hold_key`], [`give_up`] |
//! | Limit rates, attempts and room | [`Settings`] |
//! | See what is stuck | [`Queue::stats`], [`Queue::list`], [`Queue::why`], [`Duely::doctor`] |
//! | Test with no server and no sleep | [`testing`] |
//!
//! # Features
//!
//! | Feature | URLs | On by default |
//! |---|---|---|
//! | `sqlite` | `sqlite://`, `memory://` | Yes |
//! | `redis` | `redis://`, `rediss://`, `redis+cluster://`, `redis+sentinel://` | Yes |
//! | `postgres` | `postgres://`, `postgresql://` | No |
//! | `rabbitmq` | `amqp://`, `amqps://` | No |

#![warn(missing_debug_implementations)]
#![cfg_attr(
    not(all(feature = "sqlite", feature = "redis")),
    allow(unused, reason = "each store uses only a part of what the stores share")
)]

// The floors, lowest first. Each imports only from those before it.
mod model;

mod store;

mod client;

mod worker;

pub mod testing;

#[cfg(all(test, feature = "sqlite"))]
mod properties;

pub use bytes::Bytes;
pub use client::connection::Duely;
pub use client::ending::HandlerResult;
pub use client::new_job::NewJob;
pub use client::queue::{
    Cancel, Claimed, Counts, Filter, Imported, KeyInfo, Page, Queue, Reason, Sending, Sent, Settle,
    Settled, Upcoming, Why,
};
pub use client::retry::{Retry, give_up, hold_key, move_to_key, retry_in, snooze};
pub use client::schedule::{Schedule, ScheduleInfo};
pub use client::topic::{Binding, Published, Publishing, Topic};
pub use model::codec::Payload;
pub use model::error::{Error, ErrorKind, Result};
pub use model::failure::Failure;
pub use model::finding::{Finding, Level};
pub use model::info::JobInfo;
pub use model::report::{Minute, WorkerInfo};
pub use model::settings::{Setting, Settings, Source};
pub use model::time::When;
pub use model::words::{JobState, Outcome, Priority};
#[cfg(feature = "postgres")]
pub use store::postgres::postgres_schema;
pub use worker::{Job, Listener, State, StopSignals, Worker};

/// ```
/// use duely::{Job, State, listener};
/// # struct Mailer;
/// # impl Mailer { async fn send(&self, _: &str) -> std::io::Result<()> { Ok(()) } }
///
/// #[listener(queue = "mail", concurrency = 16, rate = "100/1m")]
/// async fn mail(job: Job<String>, mailer: State<Mailer>) -> std::io::Result<()> {
///     mailer.send(job.payload()).await
/// }
/// ```
///
pub use duely_macros::listener;

/// What `#[listener]` expands to, and what Duely's other crates share. Not for direct use.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "tls")]
    pub use crate::store::tls::install_tls_provider;
    pub use crate::worker::Discovered;
    pub use inventory;
}
