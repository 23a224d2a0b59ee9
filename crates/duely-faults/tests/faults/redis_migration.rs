//! A Redis of format 1 comes through whole, however its migration is cut short or shared.

use crate::fixtures::{assert_whole, clock, restore};
use crate::stores::{counts, drain};
use duely::{ErrorKind, Filter, JobState};
use duely_testbed::Redis;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

pub(crate) const FORMAT_1: &str = include_str!("../format-1/redis.txt");
const META: &str = "duely:{default/q}:meta";

/// Writes the queue `large` as format 1 did, at the fixtures' time. It has 1,200 each of running
/// plain jobs with a lease of their own, keys that have just run and have a job waiting, keys that
/// have just run and have none, and schedules.
const LARGE: &str = r#"
local function call(command, key, ...) redis.call(command, 'duely:{default/large}:' .. key, ...) end
local now, pack, schedules = 1798761600000, struct.pack, {}
local serial, gate = now * 1000, now + 60000
for i = 1, 1200 do
  local job, lease, filed = serial + i, pack('>I7', serial + 2000 + i), serial + 4000 + i
  call('HSET', 'leases', lease, pack('>I6I6I7I7I2c0', now, now, job - 1, job, 1, 'w') .. 'p')
  call('HSET', 'claimed', lease, cmsgpack.pack({ pack('>BI6I7BI6I2I2c0', 2, now, job, 1, now, 0, 3, 'ran') }))
  call('ZADD', 'deadlines', now + 30000, lease)

  local key = 'busy' .. i
  call('HSET', 'jobs', key, pack('>I7I6I6I6BBBI4BI4I2c0I2I4I4', filed, now, now, 0, 2, 0, 0, 0, 0, 0, #key, key, 0, 0, 0))
  call('ZADD', 'due', 0, pack('>BI6I7B', 4, now, filed, 0) .. key)
  call('ZADD', 'lanes', 0, pack('>sI6I7BI6', key, now, filed, 2, now) .. key)
  for name, jobs in pairs({ [key] = 1, ['idle' .. i] = 0 }) do
    call('HSET', 'keys', name, pack('>I4I2I6I6I2I6', jobs, 0, 0, gate, 0, now))
    call('ZADD', 'gates', gate, name)
  end
  schedules[i] = '"s' .. i .. '":{"rule":{"cron":{"line":"0 * * * *","zone":"UTC"}},"payload":"","key":null,"next":1798765200000}'
end
call('HSET', 'meta', 'counters', pack('>I7I7I6I6I4', serial + 6000, 2 ^ 26 + 1, now + 30000, 2400, 1200),
  'document', '{"listener":{},"declared":{},"operator":{"key_gap":"1m"},"schedules":{' .. table.concat(schedules, ',') .. '}}',
  'rules', '{"delay":0,"rate":[],"capacity":0,"key_rate":[],"key_gap":60000,"key_capacity":0,"keep_done":0,"dedupe_for":0,"paused":false}')
redis.call('SET', 'duely:{default}:format', 1)
redis.call('SADD', 'duely:{default}:queues', 'large')
"#;

fn scripts_run(redis: &Redis) -> u64 {
    let stats: String = redis.run("INFO", "commandstats");
    let calls = stats.lines().filter_map(|line| line.strip_prefix("cmdstat_evalsha:calls="));
    calls.map(|rest| rest.split(',').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// Drops the work once it has asked for this many scripts, as if its process were killed. Returns
/// whether it was done before that.
async fn kill_after(redis: &Redis, scripts: u64, work: impl Future) -> bool {
    let limit = scripts_run(redis) + scripts;
    let mut work = pin!(work);
    poll_fn(|context| match scripts_run(redis) < limit {
        true => work.as_mut().poll(context).map(|_| true),
        false => Poll::Ready(false),
    })
    .await
}

#[tokio::test]
async fn a_migration_that_is_killed_after_any_step_is_finished_by_the_next_process() {
    let redis = Redis::start();
    let mut stages = BTreeSet::new();
    for scripts in 1.. {
        redis.run::<()>("FLUSHALL", "SYNC");
        restore(&redis, FORMAT_1);
        let clock = clock();
        let is_done = kill_after(&redis, scripts, clock.connect(redis.url())).await;
        if let Some(stage) = redis.run::<Option<String>>("HGET", (META, "migration")) {
            stages.insert(stage);
            // A script of format 1 needs 30 bytes here, and reads them before it writes anything.
            assert!(redis.run::<usize>("HSTRLEN", (META, "counters")) < 30);
        }
        assert_whole(&clock.connect(redis.url()).await.unwrap(), &clock).await;
        if is_done {
            break;
        }
    }
    assert_eq!(Vec::from_iter(stages), ["gates 0", "lanes ", "schedules 0"]);
}

#[tokio::test]
async fn processes_that_start_together_migrate_a_queue_once() {
    let redis = Redis::start();
    restore(&redis, FORMAT_1);
    let clock = clock();
    let start = async || {
        let duely = clock.connect(redis.url()).await.unwrap();
        assert_eq!(counts(&duely.queue("q")).await, [4, 4, 3, 1]);
        duely
    };
    let (duely, ..) = tokio::join!(start(), start(), start());
    assert_eq!(redis.run::<u64>("GET", "duely:{default}:format"), 2);
    assert_whole(&duely, &clock).await;
}

#[tokio::test]
async fn a_queue_that_an_old_process_makes_later_is_migrated_when_it_is_used() {
    let redis = Redis::start();
    let clock = clock();
    let duely = clock.connect(redis.url()).await.unwrap();
    restore(&redis, FORMAT_1);
    assert_whole(&duely, &clock).await;
}

#[tokio::test]
async fn a_damaged_queue_keeps_no_other_from_being_migrated() {
    let redis = Redis::start();
    restore(&redis, FORMAT_1);
    redis.run::<()>("SADD", ("duely:{default}:queues", "broken"));
    redis.run::<()>("HSET", ("duely:{default/broken}:meta", "counters", "x"));
    let duely = clock().connect(redis.url()).await.unwrap();
    assert_eq!(redis.run::<String>("HGET", (META, "counters")), "format 2");
    let error = duely.queue::<String>("broken").stats().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Store && error.to_string().contains("damaged"), "{error}");
}

#[tokio::test]
async fn a_large_queue_is_migrated_in_steps_by_processes_that_keep_dying() {
    let redis = Redis::start_with(&["--appendonly", "no"]);
    redis.run::<()>("EVAL", (LARGE, 0));
    let clock = clock();
    let count = async || counts(&clock.connect(redis.url()).await.unwrap().queue("large")).await;
    let mut deaths = 0;
    // A process runs up to four scripts before one that takes a step, and here there are two.
    while !kill_after(&redis, 10, async { tokio::join!(count(), count()) }).await {
        deaths += 1;
        let marker: Vec<u8> = redis.run("HGET", ("duely:{default/large}:meta", "counters"));
        if marker == b"format 2" {
            break;
        }
    }
    assert!(deaths > 2, "{deaths}");

    let queue = clock.connect(redis.url()).await.unwrap().queue::<String>("large");
    assert_eq!(counts(&queue).await, [0, 1200, 1200, 0]);
    assert_eq!(queue.schedules().await.unwrap().len(), 1200);
    assert_eq!(redis.run::<u64>("ZCARD", "duely:{default/large}:paced"), 2400);
    let running = queue.list(&Filter::all().state(JobState::Running), None, 1000).await.unwrap();
    for job in running.jobs.into_iter().step_by(100) {
        assert_eq!(queue.get(&job.id).await.unwrap(), Some(job));
    }

    // The leases lapse, then the keys' gap ends, and then each schedule ticks.
    assert_eq!(drain(&queue).await.len(), 0);
    for seconds in [59, 1, 3540] {
        clock.advance(Duration::from_secs(seconds));
        assert_eq!(drain(&queue).await.len(), 1200, "{seconds}");
    }
}
