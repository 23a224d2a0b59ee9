//! Drives SQLite and another store with the same random calls on one clock, and compares every
//! answer.
//!
//! `DUELY_SEEDS=0..5000` runs other seeds than the default.

mod catalog_calls;

use super::{Claim, End, Exchange, JobRef, Past, Standing, Token, Verdict};
use crate::model::clock::Clock;
use crate::model::time::to_millis;
use crate::{Duely, Filter, JobState, NewJob, Priority, Queue, Settings};
use fastrand::Rng;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

/// One store under test, with all that it has told us.
struct Side {
    queue: Queue<String>,
    clock: Clock,
    rng: Rng,
    ids: Vec<String>,
    tokens: Vec<Token>,
    /// The records that scans have found.
    seen: Vec<JobRef>,
    /// The owner and key of each freeze that it has begun.
    freezes: Vec<(u64, Option<String>)>,
}

impl Side {
    fn new(duely: &Duely, clock: &Clock, seed: u64) -> Self {
        let queue = duely.queue(format!("q{seed}"));
        let ids = ["a", "b", "c", "d"].map(String::from);
        Self {
            queue,
            clock: clock.clone(),
            rng: Rng::with_seed(seed),
            freezes: Vec::new(),
            ids: ids.into(),
            tokens: Vec::new(),
            seen: Vec::new(),
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn id(&mut self) -> String {
        let recent =
            if self.rng.bool() { 0..4 } else { self.ids.len().saturating_sub(30)..self.ids.len() };
        self.ids[self.rng.usize(recent)].clone()
    }

    fn key(&mut self) -> String {
        self.pick(&["k", "k1", "键"]).into()
    }

    fn wait(&mut self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 0, 1, 50, 400, 3000, 100_000]))
    }

    fn job(&mut self, plain: bool) -> NewJob<String> {
        let size = self.pick(&[0, 1, 1, 2, 900, if plain { 3 } else { 3000 }]);
        let mut job = NewJob::new("x".repeat(size));
        match self.rng.u8(..6) {
            0 => job = job.after(self.wait()),
            1 => job = job.at(self.clock.now() + self.wait() - Duration::from_millis(50)),
            2 => job = job.priority(self.pick(&[Priority::High, Priority::Low])).header("h", "v"),
            _ => {}
        }
        if plain {
            return job;
        }
        if self.rng.bool() {
            job = if self.rng.bool() { job.id(self.id()) } else { job.id(self.id()).replace() };
        }
        if self.rng.bool() {
            job = job.key(self.key());
        }
        if self.rng.u8(..5) == 0 {
            job = job.expires_in(self.wait() + Duration::from_millis(self.pick(&[0, 2000])));
        }
        if self.rng.u8(..8) == 0 && job.draft.id.is_some() {
            job.draft.past = Some(Box::new(self.past(job.draft.key.is_some())));
        }
        job
    }

    fn past(&mut self, has_key: bool) -> Past {
        let standing = self.pick(&[Standing::ByDue, Standing::Holding, Standing::Returned]);
        let lately = to_millis(self.clock.now()) / 1000 * 1000;
        let end = self.pick(&[None, None, Some(End::Dead), Some(End::Done), Some(End::Spent)]);
        Past {
            sent_at: 1000,
            attempts: 2,
            lapses: self.pick(&[0, 2]),
            standing: if has_key { standing } else { Standing::ByDue },
            idempotency_key: self.pick(&[None, Some("one"), Some("two")]).map(String::from),
            errors: Vec::new(),
            ended: end.zip(Some(self.pick(&[5000, lately]))),
            superseded: end == Some(End::Dead) && self.rng.bool(),
        }
    }

    async fn send(&mut self) -> String {
        let plain = self.rng.u8(..3) == 0;
        let count = self.pick(&[1, 1, 2, 5, 12]);
        let jobs: Vec<_> = (0..count).map(|_| self.job(plain)).collect();
        let result = self.queue.send_all(jobs).await;
        self.ids.extend(result.iter().flatten().map(|sent| sent.id.clone()));
        format!("send {:?}", result.map_err(|error| (error.stored(), error)))
    }

    fn verdict(&mut self) -> Verdict {
        let wait = self.wait().as_millis() as u64;
        let error = "boom".to_owned();
        let reason = "busy".repeat(self.rng.usize(..2));
        match self.rng.u8(..15) {
            0..=2 => Verdict::Retry { wait, error },
            3 => Verdict::Dead { error },
            4 => Verdict::Snooze { wait, reason },
            5 => Verdict::Hold { wait, reason },
            6 => Verdict::Release { started: self.rng.bool() },
            7 => Verdict::Assign { key: self.key() },
            8 => Verdict::Expired,
            _ => Verdict::Done,
        }
    }

    async fn exchange(&mut self) -> String {
        let mut request = Exchange { lease: 500, worker: "w".into(), ..Exchange::default() };
        request.version = self.queue.config().await.unwrap().version;
        for token in std::mem::take(&mut self.tokens) {
            let choice = self.rng.u8(..10);
            if choice < 5 {
                request.settle.push((token, self.verdict()));
            } else if choice == 5 {
                request.renew.push(token.lease);
            }
            // Some are settled twice, and some are abandoned.
            if (4..9).contains(&choice) {
                self.tokens.push(token);
            }
        }
        request.claim = Claim {
            max: self.pick(&[0, 1, 2, 7, 40]),
            followers: self.pick(&[0, 0, 2]),
            suspect: self.rng.bool(),
            lease_each: self.rng.u8(..4) == 0,
        };
        let asked = format!("{:?} {:?}", request.settle, request.claim);
        let mut reply =
            self.queue.store().unwrap().exchange(self.queue.name(), request).await.unwrap();
        for lease in &reply.leases {
            self.tokens.extend(
                (0..lease.jobs.len() as u16).map(|slot| Token { lease: lease.serial, slot }),
            );
        }
        // Only a lower bound, which each store may keep more or less tightly.
        reply.next = None;
        format!("exchange {asked} {reply:?}")
    }

    async fn set(&mut self) -> String {
        let (name, value) = self.pick(&[
            ("delay", "20ms"),
            ("rate", "5/400ms,8/3s"),
            ("capacity", "25"),
            ("key_rate", "2/1s"),
            ("key_rate", "3/400ms,450/1h"),
            ("key_gap", "50ms"),
            ("key_capacity", "4"),
            ("keep_done", "1s"),
            ("dedupe_for", "4s"),
            ("paused", "true"),
        ]);
        let result = match self.rng.u8(..if name == "paused" { 6 } else { 2 }) {
            0 => self.queue.set(Settings::new().setting(name, value)).await,
            _ => self.queue.unset(&[name]).await,
        };
        format!("set {name} {result:?}")
    }

    fn filter(&mut self) -> Filter {
        use JobState::{Dead, Done, Ready, Scheduled};
        let filter = Filter::all().state(self.pick(&[
            None,
            Some(Scheduled),
            Some(Ready),
            Some(Dead),
            Some(Done),
        ]));
        if self.rng.u8(..3) == 0 { filter.key(self.key()) } else { filter }
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Vec<crate::JobInfo> {
        let mut page = self.queue.list(filter, None, limit).await.unwrap();
        let mut jobs = page.jobs;
        while let Some(cursor) = page.next {
            page = self.queue.list(filter, Some(&cursor), limit).await.unwrap();
            jobs.append(&mut page.jobs);
        }
        // The order within one lease is the store's own affair.
        let (mut running, rest): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.worker.is_some());
        running.sort_by(|a, b| a.id.cmp(&b.id));
        [rest, running].concat()
    }

    async fn look(&mut self) -> String {
        let all = self.list(&Filter::all(), 1000).await;
        let counts = self.queue.stats().await.unwrap();
        let total = counts.scheduled + counts.ready + counts.running + counts.dead + counts.done;
        assert_eq!(total, all.len() as u64, "{counts:?} disagrees with {all:#?}");
        let filter = self.filter();
        let keys = self.queue.keys("", 10).await;
        let timeline = self.queue.timeline().await;
        format!(
            "look {counts:?} {keys:?} {timeline:?} {all:?} {filter:?} {:?}",
            self.list(&filter, 7).await
        )
    }

    async fn step(&mut self) -> String {
        let id = self.id();
        let wait = self.wait();
        let filter = self.filter();
        let queue = self.queue.clone();
        let choice = self.rng.u8(..140);
        if matches!(choice, 83..85 | 100) {
            self.end_freezes().await;
        }
        match choice {
            0..22 => self.send().await,
            22..57 => self.exchange().await,
            57..63 => self.set().await,
            63..71 => format!("cancel {id} {:?}", queue.cancel(&id).await),
            71..77 => format!("move {id} {:?}", queue.reschedule(&id, wait).await),
            77..81 => format!("retry {id} {:?}", queue.retry(&id).await),
            81..82 => format!("discard {id} {:?}", queue.discard(&id).await),
            82..83 => format!("retry all {:?}", queue.retry_all(&filter).await),
            83..84 => format!("move all {:?}", queue.reschedule_all(&filter, wait).await),
            84..85 => format!("purge {:?}", queue.purge(&filter.state(JobState::Scheduled)).await),
            85..92 => format!("get {id} {:?}", queue.get(&id).await),
            92..100 => self.look().await,
            100..101 => format!("cancel all {:?}", queue.cancel_all(&filter).await),
            _ => self.call_catalog().await,
        }
    }
}

/// Plays one seed's story on both stores, in a queue of its own, which it leaves empty. Returns
/// the answers.
async fn compare(stores: &[Duely; 2], clock: &Clock, seed: u64) -> Vec<String> {
    // So that a seed tells the same story whichever others run.
    clock.set(UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    let [mut sqlite, mut other] = stores.each_ref().map(|duely| Side::new(duely, clock, seed));
    // The stores differ on which calls make an empty queue, and only a queue can be frozen.
    for side in [&sqlite, &other] {
        side.queue.send("first").await.unwrap();
    }
    let mut answers = Vec::new();
    let mut time = Rng::with_seed(!seed);
    let mut story = Vec::new();
    for step in 0..350 {
        clock.advance(Duration::from_millis([0, 0, 0, 0, 1, 50, 50, 300, 700][time.usize(..9)]));
        if time.u8(..60) == 0 {
            clock.set(clock.now() - Duration::from_millis(time.u64(1..2000)));
        }
        let ours = sqlite.step().await;
        let theirs = other.step().await;
        let same = ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
        let near =
            |text: &str| text.chars().skip(same.saturating_sub(500)).take(900).collect::<String>();
        story.push(ours.chars().take(300).collect::<String>());
        assert!(
            ours == theirs,
            "seed {seed}, step {step}, after\n{}\n\nSQLite: {}\n\nThe other: {}",
            story[story.len().saturating_sub(8)..].join("\n"),
            near(&ours),
            near(&theirs)
        );
        answers.push(ours);
    }
    for mut side in [sqlite, other] {
        side.remove_schedules().await;
        side.end_freezes().await;
        side.queue.purge(&Filter::all()).await.unwrap();
        clock.advance(Duration::from_secs(10_000));
        side.queue.stats().await.unwrap();
        assert_eq!(side.list(&Filter::all(), 10).await, [], "seed {seed}");
    }
    answers
}

/// SQLite and the store at this URL, on one clock.
async fn beside_sqlite(url: &str) -> ([Duely; 2], Clock) {
    let clock = Clock::default();
    let stores = [clock.connect("memory://").await.unwrap(), clock.connect(url).await.unwrap()];
    (stores, clock)
}

fn seeds(by_default: u64) -> Range<u64> {
    let text = std::env::var("DUELY_SEEDS").unwrap_or_else(|_| by_default.to_string());
    let (from, to) = text.split_once("..").unwrap_or(("0", &text));
    from.parse().unwrap()..to.parse().unwrap()
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn sqlite_and_postgres_give_the_same_answers_and_keep_nothing() {
    let server = duely_testbed::Postgres::start();
    let (stores, clock) = beside_sqlite(&server.url()).await;
    // The two share their rules, so fewer seeds reach all that differs.
    for seed in seeds(6) {
        compare(&stores, &clock, seed).await;
    }
    for table in ["jobs", "payloads", "leases", "packs", "lanes", "starts", "schedules"] {
        assert_eq!(server.sql(&format!("SELECT count(*) FROM duely.{table}")), "0", "{table}");
    }
}

#[tokio::test]
async fn sqlite_and_redis_give_the_same_answers_and_keep_nothing() {
    let server = duely_testbed::Redis::start();
    let (stores, clock) = beside_sqlite(&server.url()).await;
    // Answers that need several calls to come about. A comparison that met none would prove little.
    let mut never_met = vec![
        "Stopped",
        "Taken",
        "Superseded",
        "ExpiresFirst",
        "Undeclared",
        "standing: Returned",
        "scan Successors [Listed",
        "suspects: true",
        "throttled: true",
    ];
    for seed in seeds(60) {
        let answers = compare(&stores, &clock, seed).await;
        never_met.retain(|words| !answers.iter().any(|answer| answer.contains(words)));
        let keys: Vec<String> = ::redis::cmd("KEYS")
            .arg(format!("*/q{seed}}}*"))
            .query(&mut server.connection())
            .unwrap();
        assert_eq!(keys, [format!("duely:{{default/q{seed}}}:meta")]);
    }
    assert!(never_met.is_empty() || seeds(60).count() < 60, "no seed met {never_met:?}");
}
