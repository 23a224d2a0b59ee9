//! Hurts Duely on purpose, and checks that it kept its promises.
//!
//! A [`run`] starts a store, sender and worker processes and an operator, who write down all they
//! do. It breaks them at random, lets the survivors finish, and gives the history to [`check`]. A
//! seed fixes the choices but not the timing, so a failed run keeps its history.

mod audit;
mod check;
mod child;
mod failovers;
mod history;
mod injector;
mod operator;
mod plan;
mod processes;
mod role;
mod run;
mod sender;
mod servers;
mod time;
mod worker;
mod workload;

pub use check::{Broken, Report, check};
pub use child::play;
pub use history::{Action, Bulk, Ending, Event, Fate, Start};
pub use plan::{Plan, Store};
pub use role::Role;
pub use run::run;
pub use workload::QueueKind;
