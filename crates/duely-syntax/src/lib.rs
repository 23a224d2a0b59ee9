//! How Duely reads durations, times, names, rates, backoffs, cron lines and queue settings.
//!
//! The library and the `#[listener]` attribute share this crate, so what is refused at run time
//! is refused at compile time too.

mod backoff;
mod cron;
mod duration;
mod error;
pub mod limits;
pub mod local_zone;
mod name;
mod rate;
pub mod settings;
mod spelling;
mod time;
mod zone;

pub use backoff::Backoff;
pub use cron::Cron;
pub use duration::{format_duration, parse_duration};
pub use error::Error;
pub use name::check_name;
pub use rate::Rate;
pub use spelling::with_name_meant;
pub use time::{format_time, parse_time};
pub use zone::parse_zone;
