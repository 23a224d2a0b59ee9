//! What Duely's RabbitMQ store and its relay share: connections, one publisher, the arguments of
//! their queues, and a probe for policies that override those arguments.
//!
//! Depend on `duely` or `duely-deliver`, not on this crate.

mod endpoint;
mod mend;
mod policy;
mod publisher;
mod queues;
pub mod reply;
mod transport;

pub use endpoint::{Endpoint, SharedConnection};
pub use mend::UNREADABLE_HEADER;
pub use policy::{Override, POLICY_ADVICE, find_overrides, warn_of_overrides};
pub use publisher::{ALARM, Patience, Publication, Publisher, Receipt};
pub use queues::{declare_fanout, declare_quorum, inspect, text, times_returned, try_lock};
