//! Jobs in and out as JSON Lines.

mod batch;
mod export;
mod history;
mod import;
mod row;
mod serials;

pub use import::Imported;
