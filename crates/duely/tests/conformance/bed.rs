//! What a test is given.

use crate::prelude::*;
use duely::testing::Clock;

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Runs a test on two threads, so that races can show, and fails it if it hangs.
pub(crate) fn run(test: impl Future<Output = anyhow::Result<()>>) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build().expect("a runtime");
    let result = runtime.block_on(async { tokio::time::timeout(secs(300), test).await });
    runtime.shutdown_background();
    result.expect("the test hangs").expect("the test met an error");
}

/// Asserts an error of this kind, whose message has each of `words`.
#[track_caller]
pub(crate) fn refused<T>(result: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("expected {kind:?}, and it succeeded") };
    let told = words.iter().all(|word| error.to_string().contains(word));
    assert!(error.kind() == kind && told, "expected {kind:?} with {words:?}, found {error:?}");
    error
}

/// An empty namespace, in real time.
pub(crate) struct Bed {
    pub url: String,
    pub duely: Duely,
    /// The queue `jobs`, which is all that most tests need.
    pub queue: Queue<String>,
    clock: Option<Clock>,
}

impl Bed {
    pub(crate) async fn open(url: &str) -> Self {
        Self::on(url, None).await
    }

    async fn on(url: &str, clock: Option<Clock>) -> Self {
        let duely = match &clock {
            Some(clock) => clock.connect(url).await,
            None => Duely::connect(url).await,
        };
        let duely = duely.expect("the store opens");
        Self { url: url.into(), queue: duely.queue("jobs"), duely, clock }
    }

    /// The same namespace, as another process has it. Memory is private, so there it is this one.
    pub(crate) async fn elsewhere(&self) -> Self {
        let bed = Self::on(&self.url, self.clock.clone()).await;
        match self.url.starts_with("memory:") {
            true => Self { duely: self.duely.clone(), queue: self.queue.clone(), ..bed },
            false => bed,
        }
    }

    /// Starts a worker with this listener.
    pub(crate) async fn work(&self, listener: Listener) -> Running {
        Running::start(self.duely.worker().listen(listener)).await
    }

    /// Starts a worker on `jobs` that hands each job to the test.
    pub(crate) async fn listen(&self, options: impl FnOnce(Listener) -> Listener) -> Probe {
        Probe::start(self.duely.worker(), "jobs", options).await
    }

    /// Sends a job for each word.
    pub(crate) async fn send(&self, words: &str) {
        self.queue.send_all(words.split(' ').map(NewJob::new)).await.expect("the jobs are sent");
    }

    /// Waits until the counts of `jobs` satisfy `condition`.
    pub(crate) async fn until(&self, what: &str, condition: impl Fn(Counts) -> bool) {
        eventually(what, async || self.queue.stats().await.is_ok_and(&condition)).await;
    }
}

/// An empty namespace, on a clock that stands still until the test moves it.
pub(crate) struct Clocked {
    bed: Bed,
    pub clock: Clock,
    start: SystemTime,
}

impl std::ops::Deref for Clocked {
    type Target = Bed;

    fn deref(&self) -> &Bed {
        &self.bed
    }
}

impl Clocked {
    pub(crate) async fn open(url: &str) -> Self {
        let clock = Clock::default();
        Self { bed: Bed::on(url, Some(clock.clone())).await, start: clock.now(), clock }
    }

    /// The time this many milliseconds after the test's start.
    pub(crate) fn time(&self, millis: u64) -> SystemTime {
        self.start + ms(millis)
    }

    /// Moves the clock to this many milliseconds after the test's start.
    pub(crate) fn at(&self, millis: u64) -> &Self {
        self.clock.set(self.time(millis));
        self
    }

    /// Claims all that can be claimed now.
    pub(crate) async fn claim(&self) -> Vec<Claimed> {
        self.queue.claim(1000, Duration::ZERO).await.expect("a claim")
    }

    /// Runs all that can run now, and returns the payloads with spaces between.
    pub(crate) async fn drain(&self) -> String {
        let mut payloads = Vec::new();
        while let jobs @ [_, ..] = &self.claim().await[..] {
            payloads.extend(jobs.iter().map(|it| it.job.decode::<String>().expect("text")));
            let done = jobs.iter().map(|job| (&job.token, Settle::Done));
            self.queue.settle(done).await.expect("a settle");
        }
        payloads.join(" ")
    }
}
