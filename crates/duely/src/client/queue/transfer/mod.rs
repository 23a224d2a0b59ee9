//! Jobs in and out as JSON Lines.

mod batch;
mod export;
mod history;
mod import;
mod row;

pub use import::Imported;
