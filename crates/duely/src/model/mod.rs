//! The lowest floor: jobs, ids, times, the clock, settings, codecs and errors. It does no I/O.

pub(crate) mod clock;
pub(crate) mod codec;
pub(crate) mod error;
pub(crate) mod failure;
pub(crate) mod finding;
pub(crate) mod id;
pub(crate) mod info;
pub(crate) mod policy;
pub(crate) mod report;
pub(crate) mod rules;
pub(crate) mod settings;
pub(crate) mod time;
pub(crate) mod words;
