use duely::{Job, listener};

struct Service;

impl Service {
    #[listener]
    async fn method(&self, _: Job<String>) {}
}

#[listener]
async fn no_job() {}

#[listener]
async fn no_size(_: Vec<Job<String>>) {}

#[listener]
async fn bare_payload(_: String) {}

#[listener]
async fn reference(_: &Job<String>) {}

#[listener]
async fn borrowed_payload(_: Job<&str>) {}

#[listener]
async fn two_jobs(_: Job<String>, _: Job<u32>) {}

#[listener]
async fn generic<T>(_: Job<T>) {}

fn main() {}
