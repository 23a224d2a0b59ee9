//! What a run is asked to do.

/// A kind of store.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Store {
    /// One file that all the processes share.
    Sqlite,
    /// One server.
    Postgres,
    /// One server with an append-only file.
    Redis,
    /// Three primaries with a replica each, under `?replicas=1`.
    Cluster,
    /// One node.
    Rabbitmq,
}

/// Sends and runs jobs while processes, connections and the store break, and checks the history.
#[derive(Clone, Debug, clap::Parser)]
pub struct Plan {
    /// The store to start.
    pub store: Store,
    /// Go on until this many jobs were accepted.
    #[arg(long, default_value_t = 1_000_000)]
    pub jobs: u64,
    /// And until this many faults were injected.
    #[arg(long, default_value_t = 200)]
    pub faults: u64,
    /// The most jobs to send in a second.
    #[arg(long, default_value_t = 7_000, value_parser = clap::value_parser!(u32).range(2..))]
    pub pace: u32,
    /// The mean pause between two faults of processes, in milliseconds.
    #[arg(long, default_value_t = 700)]
    pub pause: u64,
    /// Give up after this many minutes.
    #[arg(long, default_value_t = 30)]
    pub minutes: u64,
    /// The seed of every random choice.
    #[arg(long, default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    pub seed: u64,
}
