//! The table of rows. Rows that name the same system and plan share their runs.

mod features;

use crate::row::{Figure, Row, row};
use crate::systems::*;
use workload::{Due, PAGES, Plan, Task};

const RATE: Figure = Figure { name: "rate", unit: "jobs/s" };
const JOB_TIME: Figure = Figure { name: "job_micros", unit: "µs/job" };
const BYTES: Figure = Figure { name: "job_bytes", unit: "bytes/job" };
const MEMORY: Figure = Figure { name: "peak_mib", unit: "MiB" };
const SCRIPT: Figure = Figure { name: "longest_script_ms", unit: "ms" };
const LATE_MIN: Figure = Figure { name: "late_min", unit: "ms" };
const LATE_P50: Figure = Figure { name: "late_p50", unit: "ms" };
const LATE_P99: Figure = Figure { name: "late_p99", unit: "ms" };
const ROUND_TRIPS: Figure = Figure { name: "round_trips", unit: "round trips/s" };
const WAKE_UPS: Figure = Figure { name: "wake_ups", unit: "wake-ups/s" };
const CPU: Figure = Figure { name: "cpu_percent", unit: "% CPU" };
const GET: Figure = Figure { name: "get_micros", unit: "µs" };
const RESCHEDULE: Figure = Figure { name: "move_micros", unit: "µs" };
const CANCEL: Figure = Figure { name: "cancel_micros", unit: "µs" };

const MILLION: u64 = 1_000_000;

const BULK: Plan = Plan { send_ms: 2000, ..Plan::new(Task::Send) };
const SEND_1: Plan = Plan { per_call: 1, ..Plan::new(Task::Send) };
const SEND_64: Plan = Plan { callers: 64, ..SEND_1 };
const DRAIN: Plan = Plan::new(Task::Work);
const UNDELAYED: Plan = Plan { due: Due::Now, ..DRAIN };
const KEYS: Plan = Plan { keys: 1000, ..DRAIN };
/// groupmq's best case, as it then has no delayed jobs to promote.
const UNDELAYED_KEYS: Plan = Plan { due: Due::Now, ..KEYS };
const PACED: Plan = Plan { due: Due::Paced, jobs: 3000, ..DRAIN };
const IDLE: Plan = Plan::new(Task::Idle);
const TIES: Plan = Plan::new(Task::Inspect);
const BIG_BULK: Plan = Plan { jobs: MILLION, send_ms: 30_000, ..BULK };
const BIG_DRAIN: Plan = Plan { jobs: MILLION, ..DRAIN };
const BASICS: [(&str, Plan); 4] =
    [("drain", DRAIN), ("send-bulk", BULK), ("send-64", SEND_64), ("send-1", SEND_1)];

const fn scattered(plan: Plan) -> Plan {
    Plan { due: Due::Scattered, ..plan }
}

const fn with_ids(plan: Plan) -> Plan {
    Plan { ids: true, ..plan }
}

const fn with_backlog(plan: Plan) -> Plan {
    Plan { backlog: MILLION, ..plan }
}

pub fn all() -> Vec<Row> {
    let mut rows = redis();
    rows.extend(distant());
    rows.extend(cluster());
    rows.extend(sqlite());
    rows.extend(rabbitmq());
    for group in [timing, size, dashboard] {
        rows.extend([REDIS, SQLITE].into_iter().flat_map(group));
    }
    let for_a_second = Plan { jobs: MILLION, ..SEND_64 };
    rows.push(row(REDIS_HTTP, "send-64", for_a_second, RATE).against(&[HEALTHZ]).at_least(0.5));
    rows.extend(command_line(REDIS_CLI, REDIS));
    rows.extend(command_line(SQLITE_CLI, SQLITE));
    rows.extend(features::all());
    rows
}

fn command_line(cli: System, library: System) -> Vec<Row> {
    let export = Plan { task: Task::Export, ..UNDELAYED };
    vec![
        row(cli, "import", BULK, RATE).against(&[library]).at_least(0.5),
        row(cli, "recv", UNDELAYED, RATE).against(&[library]).at_least(0.5),
        row(cli, "export", export, RATE).against_trial(library, UNDELAYED).at_least(0.5),
    ]
}

#[rustfmt::skip]
fn redis() -> Vec<Row> {
    let row = |name, plan, figure| row(REDIS, name, plan, figure);
    vec![
        row("drain", DRAIN, RATE).against(&[CHASQUIMQ, BULLMQ]).at_least(3.0),
        row("drain-undelayed", UNDELAYED, RATE).against(&[CHASQUIMQ]).at_least(2.0),
        row("drain-scattered", scattered(DRAIN), RATE).against(&[CHASQUIMQ]).at_least(2.0),
        row("drain-keys", KEYS, RATE).against(&[GROUPMQ]).at_least(10.0),
        row("drain-keys-undelayed", UNDELAYED_KEYS, RATE).against(&[GROUPMQ]).at_least(2.0),
        row("send-bulk", BULK, RATE).against(&[CHASQUIMQ, BULLMQ]).at_least(2.0),
        row("send-bulk-scattered", scattered(BULK), RATE).against(&[CHASQUIMQ]).at_least(2.0),
        row("send-64", SEND_64, RATE).against(&[CHASQUIMQ, BULLMQ]).at_least(2.0),
        row("send-64-scattered", scattered(SEND_64), RATE).against(&[CHASQUIMQ]).at_least(1.0),
        row("send-64-ids", with_ids(SEND_64), RATE).against(&[CHASQUIMQ]).at_least(1.0),
        row("send-1", SEND_1, RATE).against(&[CHASQUIMQ]).at_least(1.0),
        row("bytes", BULK, BYTES).against(&[CHASQUIMQ, BULLMQ]).at_most(1.0),
        row("bytes-scattered", scattered(BULK), BYTES).against(&[CHASQUIMQ]).at_most(1.0),
        row("idle/round-trips", IDLE, ROUND_TRIPS).at_most(1.0),
        row("script/drain-scattered", scattered(DRAIN), SCRIPT).at_most(20.0),
        row("script/drain-keys", KEYS, SCRIPT).at_most(20.0),
        row("script/ties", TIES, SCRIPT).at_most(20.0),
        row("script/10x", BIG_DRAIN, SCRIPT).at_most(20.0),
        row("10x/send-bulk-scattered", scattered(BIG_BULK), JOB_TIME).against_plan(scattered(BULK)).at_most(1.5),
        row("10x/drain-scattered", scattered(BIG_DRAIN), JOB_TIME).against_plan(scattered(DRAIN)).at_most(1.5),
    ]
}

fn distant() -> Vec<Row> {
    BASICS.map(|(name, plan)| row(DISTANT, name, plan, RATE).against(&[DISTANT_CHASQUIMQ])).into()
}

fn cluster() -> Vec<Row> {
    BASICS.map(|(name, plan)| row(CLUSTER, name, plan, RATE).against(&[REDIS])).into()
}

#[rustfmt::skip]
fn sqlite() -> Vec<Row> {
    let row = |name, plan, figure| row(SQLITE, name, plan, figure);
    vec![
        row("drain", DRAIN, RATE).against(&[BEANSTALKD, APALIS, BUNQUEUE]).at_least(3.0),
        row("send-bulk", BULK, RATE).against(&[BEANSTALKD, APALIS, BUNQUEUE]).at_least(3.0),
        row("send-64", SEND_64, RATE).against(&[SYNCED_BEANSTALKD]).at_least(5.0),
        row("backlog/drain", with_backlog(DRAIN), RATE).against(&[APALIS]).at_least(2.0),
        row("backlog/send-bulk", with_backlog(scattered(BULK)), RATE).against(&[APALIS]).at_least(2.0),
        row("backlog/send-64", with_backlog(scattered(SEND_64)), RATE).against(&[APALIS]).at_least(2.0),
        row("idle/wake-ups", IDLE, WAKE_UPS),
    ]
}

#[rustfmt::skip]
fn rabbitmq() -> Vec<Row> {
    let row = |name, plan, figure| row(RABBITMQ, name, plan, figure).against(&[CASCADE]);
    let burst = Plan { due: Due::Scattered, jobs: 20_000, ..Plan::new(Task::Stream) };
    let steady = Plan { due: Due::Paced, jobs: 3000, per_call: 10, send_ms: 3000, ..burst };
    let light = Plan { jobs: 500, per_call: 1, send_ms: 5000, ..steady };
    vec![
        row("burst", burst, RATE).at_least(2.0),
        row("lateness/p50", steady, LATE_P50).at_most(0.5),
        row("lateness/p99", steady, LATE_P99).at_most(0.5),
        row("lateness-light/p50", light, LATE_P50).at_most(0.5),
        row("lateness-light/p99", light, LATE_P99).at_most(0.5),
    ]
}

#[rustfmt::skip]
fn timing(store: System) -> Vec<Row> {
    let row = |name, plan, figure| row(store, name, plan, figure);
    vec![
        row("lateness/min", PACED, LATE_MIN).at_least(0.0),
        row("lateness/p50", PACED, LATE_P50).against(&[BEE_QUEUE, PUNCTUAL_BULLMQ]).at_most(0.5),
        row("lateness/p99", PACED, LATE_P99).against(&[BEE_QUEUE, PUNCTUAL_BULLMQ]).at_most(0.5),
        row("idle/cpu", IDLE, CPU).at_most(0.2),
    ]
}

#[rustfmt::skip]
fn size(store: System) -> Vec<Row> {
    let row = |name, plan, figure| row(store, name, plan, figure);
    let few_ties = Plan { jobs: 1000, ..TIES };
    vec![
        row("10x/send-bulk", BIG_BULK, JOB_TIME).against_plan(BULK).at_most(1.5),
        row("10x/drain", BIG_DRAIN, JOB_TIME).against_plan(DRAIN).at_most(1.5),
        row("10x/memory", BIG_DRAIN, MEMORY).against_plan(DRAIN).at_most(1.25),
        // A logarithm grows 1.7 times from 1,000 to 100,000, and a scan 100 times.
        row("ties/get", TIES, GET).against_plan(few_ties).at_most(2.0),
        row("ties/reschedule", TIES, RESCHEDULE).against_plan(few_ties).at_most(2.0),
        row("ties/cancel", TIES, CANCEL).against_plan(few_ties).at_most(2.0),
        row("ties/list", TIES, RATE).against_plan(few_ties),
    ]
}

fn dashboard(store: System) -> Vec<Row> {
    // Nothing is timed while sending; `send_ms` only gives the run time to load its jobs.
    let among = |jobs| Plan { jobs, keys: jobs / 10, send_ms: 240_000, ..Plan::new(Task::Browse) };
    let pages = PAGES.map(|(name, _)| (name, Figure { name, unit: "µs" }));
    let figures = pages.into_iter().chain([("lateness-p50", LATE_P50), ("lateness-p99", LATE_P99)]);
    let compare = |(name, figure)| {
        let large = row(store, &format!("dashboard/{name}"), among(MILLION), figure);
        large.against_plan(among(1000)).at_most(3.0)
    };
    figures.map(compare).collect()
}
