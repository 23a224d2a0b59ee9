//! What is particular to PostgreSQL, on servers of each test's own.

mod access;
mod checkup;
mod recovery;
mod tables;
mod wake_ups;
