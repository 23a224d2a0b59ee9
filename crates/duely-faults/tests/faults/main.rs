//! Short runs of the harness, proof that its checker catches faults, and hard conditions.

mod absent;
mod checker;
mod clock;
mod confined;
mod damage;
mod declared_keys;
mod fixtures;
mod redis_migration;
mod short_runs;
mod stores;
