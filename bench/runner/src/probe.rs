//! Figures that are read from outside a driver: from Redis, and from Linux's `/proc`.

use anyhow::{Context, Result};
use redis::{InfoDict, Value, cmd};
use std::thread::sleep;
use std::time::Duration;
use workload::{Figures, figures};

const IDLE_WINDOW: Duration = Duration::from_secs(5);

pub struct Redis {
    connection: redis::Connection,
    bytes_when_empty: f64,
}

impl Redis {
    pub fn connect(url: &str) -> Result<Self> {
        let connection = redis::Client::open(url)?.get_connection()?;
        let mut redis = Self { connection, bytes_when_empty: 0.0 };
        redis.bytes_when_empty = redis.info("used_memory")?;
        Ok(redis)
    }

    fn info(&mut self, field: &str) -> Result<f64> {
        let info: InfoDict = cmd("INFO").query(&mut self.connection)?;
        info.get(field).with_context(|| format!("Redis reports no {field}"))
    }

    /// Zero if no script was slow enough to be logged.
    pub fn longest_script_ms(&mut self) -> Result<f64> {
        let log: Vec<Vec<Value>> = cmd("SLOWLOG").arg("GET").arg(-1).query(&mut self.connection)?;
        let micros = log.iter().filter_map(|entry| match &entry[2..] {
            [Value::Int(micros), Value::Array(command), ..] => {
                is_script(command).then_some(*micros)
            }
            _ => None,
        });
        Ok(micros.max().unwrap_or(0) as f64 / 1e3)
    }

    /// What the jobs take. Call this once the driver has gone, and its buffers with it.
    pub fn stored_bytes(&mut self) -> Result<f64> {
        cmd("SLOWLOG").arg("RESET").exec(&mut self.connection)?;
        // Lets Redis finish growing its tables, and free the buffers of the log's reply.
        sleep(Duration::from_millis(200));
        Ok(self.info("used_memory")? - self.bytes_when_empty)
    }
}

fn is_script(command: &[Value]) -> bool {
    let [Value::BulkString(name), ..] = command else { return false };
    let name = name.to_ascii_uppercase();
    name.starts_with(b"EVAL") || name.starts_with(b"FCALL")
}

pub fn peak_mib(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(kib.context("the driver has ended")?.trim().parse::<f64>()? / 1024.0)
}

/// Watches a worker that has nothing to do.
pub fn idle(pid: u32, mut redis: Option<&mut Redis>) -> Result<Figures> {
    // Commands would count each call inside a script. A read from a socket is one round trip.
    let mut reads = || redis.as_mut().map(|redis| redis.info("total_reads_processed")).transpose();
    sleep(Duration::from_millis(500));
    let before = Usage::of(pid)?;
    let reads_before = reads()?;
    sleep(IDLE_WINDOW);
    let after = Usage::of(pid)?;
    let reads_after = reads()?;

    let seconds = IDLE_WINDOW.as_secs_f64();
    let mut found = figures([
        ("cpu_percent", (after.cpu_nanos - before.cpu_nanos) / 1e7 / seconds),
        ("wake_ups", (after.wake_ups - before.wake_ups) / seconds),
    ]);
    if let Some((before, after)) = reads_before.zip(reads_after) {
        // One of the reads is our own.
        found.insert("round_trips".into(), (after - before - 1.0) / seconds);
    }
    Ok(found)
}

/// Totals over a process's threads.
#[derive(Default)]
struct Usage {
    cpu_nanos: f64,
    wake_ups: f64,
}

impl Usage {
    fn of(pid: u32) -> Result<Self> {
        let mut usage = Self::default();
        for thread in std::fs::read_dir(format!("/proc/{pid}/task"))? {
            let line = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            let fields: Vec<f64> =
                line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
            usage.cpu_nanos += fields[0];
            usage.wake_ups += fields[2];
        }
        Ok(usage)
    }
}
