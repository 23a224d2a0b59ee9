//! Hurts Duely on purpose, and checks that it kept its promises.
//!
//! A [`run`] starts a store, and sender and worker processes that write down all they do. It breaks
//! them at random, lets the survivors finish, and gives the history to [`check`]. A seed fixes the
//! choices but not the timing, so a failed run keeps its history.

mod audit;
mod bed;
mod check;
mod crew;
mod history;
mod run;
mod sender;
mod worker;
mod workload;

pub use bed::Store;
pub use check::{Broken, Report, check};
pub use crew::Role;
pub use history::{Ending, Event, Fate, Start};
pub use run::{Plan, run};
pub use workload::Line;
