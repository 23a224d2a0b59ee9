//! Short runs of the harness, proof that its checker catches faults, and hard conditions.

mod checker;
mod short_runs;
