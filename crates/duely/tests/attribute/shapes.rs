use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use duely::testing::Harness;
use duely::{Job, Listener, Source, State, listener};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, line: impl ToString) {
        self.0.lock().push(line.to_string());
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// Starts `listener` at 2027-01-01T00:00:00Z.
async fn start(listener: Listener) -> Result<(Harness, Log)> {
    let mut test = Harness::at(std::time::UNIX_EPOCH + Duration::from_secs(1_798_761_600)).await?;
    let log = Log::default();
    test.start(test.duely().worker().state(log.clone()).state("hello").listen(listener)).await?;
    Ok((test, log))
}

#[listener(queue = "greetings")]
async fn greet(log: State<Log>, job: Job<String>, word: duely::State<&'static str>) {
    log.note(format!("{} {}", *word, job.payload()));
}

#[tokio::test]
async fn parameters_come_in_any_order() -> Result<()> {
    let (mut test, log) = start(greet::listener()).await?;
    greet::queue(test.duely()).send("world").await?;
    test.run_due().await?;
    assert_eq!(log.lines(), ["hello world"]);
    Ok(())
}

#[tokio::test]
async fn a_plain_function_may_block_fail_and_take_a_local_type() -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Photo {
        width: u32,
    }

    #[listener(attempts = 2, backoff = "1s")]
    fn resize(job: Job<Photo>, log: State<Log>) -> Result<()> {
        // This panics anywhere but on the blocking pool.
        tokio::runtime::Handle::current().block_on(async {});
        log.note(job.payload().width);
        anyhow::bail!("too wide")
    }

    let (mut test, log) = start(resize::listener()).await?;
    let photos = resize::queue(test.duely());
    photos.send(&Photo { width: 9000 }).await?;
    test.advance(Duration::from_secs(60)).await?;
    assert_eq!(log.lines(), ["9000", "9000"]);
    assert_eq!(photos.stats().await?.dead, 1);
    Ok(())
}

#[tokio::test]
async fn a_batch_takes_up_to_its_size() -> Result<()> {
    #[listener(batch = 2, by_key)]
    async fn digest(jobs: Vec<Job<u32>>, log: State<Log>) {
        log.note(jobs.iter().map(Job::payload).sum::<u32>());
    }

    #[listener(batch = 2, by_key)]
    fn plain_digest(log: State<Log>, jobs: Vec<Job<u32>>) {
        log.note(jobs.into_iter().map(Job::into_payload).sum::<u32>());
    }

    for listener in [digest::listener, plain_digest::listener] {
        let (mut test, log) = start(listener()).await?;
        for number in [1, 10, 100] {
            listener().queue::<u32>(test.duely()).send(number).key("ops").await?;
        }
        test.run_due().await?;
        assert_eq!(log.lines(), ["11", "100"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_scheduled_listener_needs_no_job() -> Result<()> {
    #[listener(cron = "0 9 * * *", tz = "Asia/Shanghai")]
    async fn morning(log: State<Log>) {
        log.note("tick");
    }

    #[listener(every = "1h")]
    fn hourly(_: Job<()>, log: State<Log>) {
        log.note("tick");
    }

    for listener in [morning::listener(), hourly::listener()] {
        let (mut test, log) = start(listener).await?;
        assert_eq!(test.advance(Duration::from_secs(3599)).await?, 0);
        test.advance(Duration::from_secs(1)).await?;
        assert_eq!(log.lines(), ["tick"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_typed_handle_brings_every_setting_before_any_worker_starts() -> Result<()> {
    #[listener(delay = "1s", attempts = 2, backoff = "3s,4s", timeout = "5s", lease = "6s")]
    async fn timed(_: Job<String>) {}

    #[listener(rate = "1/2s", capacity = 3_000, keep_done = "4s", dedupe_for = "5s")]
    async fn limited(_: Job<String>) {}

    #[listener(key_rate = "1/2s", key_gap = "3s", key_capacity = 4)]
    async fn keyed(_: Job<String>) {}

    let test = Harness::new().await?;
    for (queue, expected) in [
        (timed::queue(test.duely()), "attempts=2 backoff=3s,4s delay=1s lease=6s timeout=5s"),
        (limited::queue(test.duely()), "capacity=3000 dedupe_for=5s keep_done=4s rate=1/2s"),
        (keyed::queue(test.duely()), "key_capacity=4 key_gap=3s key_rate=1/2s"),
    ] {
        queue.send("x").await?;
        let own = queue.settings().await?.into_iter().filter(|it| it.source == Source::Listener);
        let mut own: Vec<_> = own.map(|it| format!("{}={}", it.name, it.value)).collect();
        own.sort();
        assert_eq!(own.join(" "), expected);
    }
    Ok(())
}

#[tokio::test]
async fn the_function_stays_callable_whatever_its_name() -> Result<()> {
    macro_rules! declare {
        ($name:ident, $job:ty, $concurrency:expr) => {
            #[listener(concurrency = $concurrency)]
            async fn $name(_: $job) {}
        };
    }
    declare!(r#move, Job<String>, 1);

    #[listener(every = "1d")]
    async fn duely() -> Result<()> {
        anyhow::bail!("called")
    }

    assert_eq!(r#move::queue(Harness::new().await?.duely()).name(), "move");
    assert_eq!(duely().await.unwrap_err().to_string(), "called");
    Ok(())
}
