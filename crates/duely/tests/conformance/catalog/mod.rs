//! What a store that can find a job promises, to the millisecond.

mod addresses;
mod builds;
mod bulk;
mod capacity;
mod handlers;
mod ids;
mod inspection;
mod keys;
mod leases;
mod moving;
mod order;
mod rates;
mod retries;
pub(crate) mod scale;
mod schedules;
mod settings;
mod topics;
