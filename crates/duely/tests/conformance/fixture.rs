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

/// The jobs' payloads, with spaces between.
pub(crate) fn payloads<'a>(jobs: impl IntoIterator<Item = &'a JobInfo>) -> String {
    jobs.into_iter().map(|job| String::from_utf8_lossy(&job.payload)).collect::<Vec<_>>().join(" ")
}

/// An empty namespace, in real time.
pub(crate) struct Fixture {
    pub url: String,
    pub duely: Duely,
    /// The queue `jobs`, which is all that most tests need.
    pub queue: Queue<String>,
    clock: Option<Clock>,
}

impl Fixture {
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
        let fixture = Self::on(&self.url, self.clock.clone()).await;
        if self.url.starts_with("memory:") {
            return Self { duely: self.duely.clone(), queue: self.queue.clone(), ..fixture };
        }
        fixture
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

    /// Sends a job with this key for each word, which is its id too.
    pub(crate) async fn send_to(&self, key: &str, words: &str) {
        let jobs = words.split(' ').map(|word| NewJob::new(word).id(word).key(key));
        self.queue.send_all(jobs).await.expect("the jobs are sent");
    }

    /// Sets values as an operator, from text such as `attempts=3 lease=1s`.
    pub(crate) async fn set(&self, text: &str) {
        let pairs = text.split(' ').map(|pair| pair.split_once('=').expect("name=value"));
        let settings = pairs.fold(Settings::new(), |all, (name, value)| all.setting(name, value));
        self.queue.set(settings).await.expect("the settings are stored");
    }

    pub(crate) async fn job(&self, id: &str) -> JobInfo {
        self.queue.get(id).await.expect("a look-up").expect("the job exists")
    }

    /// The first thousand jobs that match.
    pub(crate) async fn listed(&self, filter: Filter) -> Vec<JobInfo> {
        self.queue.list(&filter, None, 1000).await.expect("a listing").jobs
    }

    /// How many jobs are scheduled, ready, running, dead and done.
    pub(crate) async fn counts(&self) -> [u64; 5] {
        let counts = self.queue.stats().await.expect("the counts");
        [counts.scheduled, counts.ready, counts.running, counts.dead, counts.done]
    }

    /// Waits until no job is ready or running.
    pub(crate) async fn until_idle(&self) {
        self.until("the queue is idle", |counts| counts.ready + counts.running == 0).await;
    }

    /// Waits until the counts of `jobs` satisfy `condition`.
    pub(crate) async fn until(&self, what: &str, condition: impl Fn(Counts) -> bool) {
        eventually(what, async || self.queue.stats().await.is_ok_and(&condition)).await;
    }
}

/// An empty namespace, on a clock that stands still until the test moves it.
pub(crate) struct Clocked {
    fixture: Fixture,
    pub clock: Clock,
    start: SystemTime,
}

impl std::ops::Deref for Clocked {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl Clocked {
    pub(crate) async fn open(url: &str) -> Self {
        let clock = Clock::default();
        Self { fixture: Fixture::on(url, Some(clock.clone())).await, start: clock.now(), clock }
    }

    /// The same namespace and clock, with another queue in place of `jobs`.
    pub(crate) fn with_queue(&self, name: &str) -> Self {
        let fixture = Fixture {
            url: self.url.clone(),
            duely: self.duely.clone(),
            queue: self.duely.queue(name),
            clock: Some(self.clock.clone()),
        };
        Self { fixture, clock: self.clock.clone(), start: self.start }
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

    /// Claims the only job that can be claimed now, which must have this payload.
    pub(crate) async fn take(&self, payload: &str) -> Claimed {
        let mut jobs = self.claim().await;
        assert_eq!(payloads(jobs.iter().map(|it| &it.job)), payload);
        jobs.remove(0)
    }

    pub(crate) async fn settle(&self, job: &Claimed, how: Settle) -> Settled {
        self.queue.settle([(&job.token, how)]).await.expect("a settle")[0]
    }

    /// Fails the attempt of the only job that can be claimed now.
    pub(crate) async fn fail(&self, payload: &str) {
        let failure = Settle::Retry { after: None, error: "it broke".into() };
        assert_eq!(self.settle(&self.take(payload).await, failure).await, Settled::Ok);
    }

    /// Moves the clock a millisecond short of each time, where nothing may run, and then to it.
    pub(crate) async fn expect(&self, runs: &[(u64, &str)]) {
        for &(time, payloads) in runs {
            assert_eq!(self.at(time - 1).drain().await, "", "just before {time} ms");
            assert_eq!(self.at(time).drain().await, payloads, "at {time} ms");
        }
    }

    /// Runs all that can run now, and returns the payloads with spaces between.
    pub(crate) async fn drain(&self) -> String {
        let mut rounds = Vec::new();
        while let jobs @ [_, ..] = &self.claim().await[..] {
            rounds.push(payloads(jobs.iter().map(|it| &it.job)));
            let done = jobs.iter().map(|job| (&job.token, Settle::Done));
            self.queue.settle(done).await.expect("a settle");
        }
        rounds.join(" ")
    }
}
