use duely::{Job, listener};

#[listener(concurency = 4)]
async fn misspelt(_: Job<String>) {}

#[listener(retries = 4)]
async fn synonym(_: Job<String>) {}

#[listener(colour = "red")]
async fn unknown(_: Job<String>) {}

#[listener("orders")]
async fn unnamed(_: Job<String>) {}

#[listener(attempts = 1, attempts = 2)]
async fn twice(_: Job<String>) {}

#[listener(tz = "UTC")]
async fn zone_alone(_: Job<String>) {}

#[listener(cron = "@daily", every = "1h")]
async fn two_schedules(_: Job<String>) {}

#[listener(by_key)]
async fn by_key_alone(_: Job<String>) {}

#[listener(batch = 10)]
async fn batch_of_one_job(_: Job<String>) {}

#[listener(batch = 1000000)]
async fn huge_batch(_: Vec<Job<String>>) {}

fn main() {}
