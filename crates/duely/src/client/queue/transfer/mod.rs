//! Jobs in and out as JSON Lines.

mod export;
mod history;
mod import;
mod row;

pub use import::Imported;
