use duely::{Job, listener};

#[listener(queue = "my orders")]
async fn name(_: Job<String>) {}

#[listener(timeout = "30")]
async fn no_unit(_: Job<String>) {}

#[listener(delay = 5)]
async fn unquoted(_: Job<String>) {}

#[listener(attempts = "5")]
async fn quoted(_: Job<String>) {}

#[listener(concurrency = 0)]
async fn zero(_: Job<String>) {}

#[listener(capacity = -1)]
async fn negative(_: Job<String>) {}

#[listener(lease = "50ms")]
async fn short_lease(_: Job<String>) {}

#[listener(every = "0s")]
async fn no_period(_: Job<String>) {}

#[listener(rate = "20 per minute")]
async fn rate(_: Job<String>) {}

#[listener(backoff = "1h..1s")]
async fn backoff(_: Job<String>) {}

#[listener(cron = "0 0 30 2 *")]
async fn never(_: Job<String>) {}

#[listener(cron = "@daily", tz = "Beijing")]
async fn zone(_: Job<String>) {}

fn main() {
    // A use of a faulty listener adds no error of its own.
    let _ = zone::listener();
}
