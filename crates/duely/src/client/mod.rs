//! What a program does with a store: connect, send, inspect, configure and claim.

// Values that need no connection.
pub(crate) mod declaration;
pub(crate) mod document;
pub(crate) mod ending;
pub(crate) mod new_job;
pub(crate) mod retry;
pub(crate) mod schedule;

// The connection, and the state that its clones share.
pub(crate) mod connection;

// All that is done to one queue.
pub(crate) mod queue;

// What spans several queues.
pub(crate) mod doctor;
pub(crate) mod ticker;
pub(crate) mod topic;
