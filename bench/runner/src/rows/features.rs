//! Each feature through each interface, with no peer: a search for cliffs.

use super::*;
use workload::Feature;

const SHORT: Plan = Plan { jobs: 30_000, ..UNDELAYED };
const TICKS: Plan = Plan { jobs: 10, ..Plan::new(Task::Tick) };
const COMMANDS: Plan = Plan { task: Task::Command, jobs: 500, ..UNDELAYED };

const fn with(feature: Feature, plan: Plan) -> Plan {
    Plan { feature: Some(feature), ..plan }
}

const fn with_keys(plan: Plan) -> Plan {
    Plan { keys: 1000, ..plan }
}

const fn in_many_queues(plan: Plan) -> Plan {
    Plan { queues: 1000, ..plan }
}

pub(super) fn all() -> Vec<Row> {
    let stores = [
        (REDIS, REDIS_HTTP, REDIS_CLI, REDIS_WEBHOOKS),
        (SQLITE, SQLITE_HTTP, SQLITE_CLI, SQLITE_WEBHOOKS),
    ];
    let mut rows = Vec::new();
    for (library, http, cli, webhooks) in stores {
        rows.extend(common(library, SEND_64));
        rows.extend(common(http, SEND_64));
        rows.extend(common(cli, SEND_1));
        let retries = with(Feature::Retry, SHORT);
        rows.extend([
            rate(library, "send/1000-queues", in_many_queues(SEND_64)),
            rate(http, "send/1000-queues", in_many_queues(SEND_64)),
            rate(library, "drain/1000-queues", in_many_queues(Plan { per_call: 30_000, ..SHORT })),
            rate(library, "drain/4-processes", Plan { processes: 4, ..DRAIN }),
            rate(library, "drain/4-processes-keys", with_keys(Plan { processes: 4, ..DRAIN })),
            rate(library, "drain/scattered", scattered(DRAIN)),
            rate(library, "drain/batches", with(Feature::Batch, SHORT)),
            rate(library, "drain/retries", retries),
            rate(http, "drain/retries", retries),
            rate(cli, "command/plain", COMMANDS),
            rate(cli, "command/retries", with(Feature::Retry, COMMANDS)),
            rate(webhooks, "deliveries", SHORT),
            row(library, "feature/schedule-lateness", TICKS, LATE_P50),
        ]);
    }
    let heavy = ["bulk/keys", "bulk/1MiB", "drain/1MiB", "drain/key-rate", "drain/retries"];
    let is_heavy = |it: &&Row| heavy.iter().any(|name| it.name == format!("redis/feature/{name}"));
    let script = |it: &Row| {
        let name = it.name.replace("redis/feature", "script");
        row(REDIS, &name, it.duely.plan, SCRIPT).at_most(20.0)
    };
    let scripts: Vec<_> = rows.iter().filter(is_heavy).map(script).collect();
    scripts.into_iter().chain(rows).collect()
}

/// What the library, HTTP and the command line all do. `single` is how each sends one job.
fn common(system: System, single: Plan) -> Vec<Row> {
    let rate = |name: &str, plan| rate(system, name, plan);
    let mut rows = vec![
        rate("send/plain", single),
        rate("send/capacity", with(Feature::Capacity, single)),
        rate("send/topic", with(Feature::Topic, single)),
    ];
    for (task, plan) in [("bulk", BULK), ("drain", SHORT)] {
        let sized = |payload, jobs, per_call| Plan { payload, jobs, per_call, ..plan };
        let variants = [
            ("plain", plan),
            ("ids", with_ids(plan)),
            ("keys", with_keys(plan)),
            ("10-jobs", Plan { jobs: 10, ..plan }),
            ("million", Plan { jobs: MILLION, send_ms: BIG_BULK.send_ms, ..plan }),
            ("10B", sized(10, 50_000, 1000)),
            ("4KiB", sized(4 << 10, 10_000, 1000)),
            ("1MiB", sized(1 << 20, 100, 10)),
        ];
        rows.extend(variants.map(|(name, plan)| rate(&format!("{task}/{name}"), plan)));
    }
    rows.extend([
        rate("bulk/scattered", scattered(BULK)),
        rate("drain/rate", with(Feature::Rate, SHORT)),
        rate("drain/key-rate", with(Feature::KeyRate, with_keys(SHORT))),
        rate("list", TIES),
        row(system, "feature/get", TIES, GET),
        row(system, "feature/reschedule", TIES, RESCHEDULE),
        row(system, "feature/cancel", TIES, CANCEL),
    ]);
    rows
}

fn rate(system: System, name: &str, plan: Plan) -> Row {
    row(system, &format!("feature/{name}"), plan, RATE)
}
