//! The manual is true: its commands run, its files are valid and its links lead somewhere.

mod commands;
mod files;
mod links;
mod page;

pub(crate) use page::Page;
