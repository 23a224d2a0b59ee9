//! What `doctor` says of each Redis primary.

use super::link::{Info, Layout, Link, RedisUrl};
use crate::model::finding::size;
use crate::model::time::system_micros;
use crate::{Finding, Result};
use duely_syntax::format_duration;
use std::time::Duration;

pub(super) async fn examine(link: &Link) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (host, connection) in link.primaries().await? {
        let asked = system_micros();
        let mut found = match async { connection?.info().await }.await {
            Ok(info) => vec![
                version(&info),
                persistence(&info),
                eviction(&info),
                memory(&info),
                replicas(&info, link.url()),
                clock(&info, asked),
            ],
            Err(error) => {
                vec![Finding::problem("server", error, "Check this server and the way to it.")]
            }
        };
        if link.url().layout == Layout::Cluster {
            found.iter_mut().for_each(|it| it.subject = format!("{} of {host}", it.subject));
        }
        findings.extend(found);
    }
    Ok(findings)
}

fn version(info: &Info) -> Finding {
    let found = match info.text("valkey_version").as_str() {
        "" => format!("Redis {}.", info.text("redis_version")),
        version => format!("Valkey {version}."),
    };
    Finding::ok("version", found)
}

fn persistence(info: &Info) -> Finding {
    if ["aof_last_write_status", "rdb_last_bgsave_status"].iter().any(|it| info.text(it) == "err") {
        Finding::problem(
            "persistence",
            "Redis could not write to its disk the last time that it tried.",
            "Read its log, and check the disk's free space and permissions.",
        )
    } else if info.text("aof_enabled") == "1" {
        Finding::ok("persistence", "The append-only file is on.")
    } else {
        Finding::warning(
            "persistence",
            "The append-only file is off, so a crash loses every job sent since the last \
             snapshot, or all of them if snapshots are off too.",
            "Set `appendonly yes`.",
        )
    }
}

fn eviction(info: &Info) -> Finding {
    let found = format!("The maxmemory-policy is {}", info.text("maxmemory_policy"));
    match info.evicts_jobs() {
        true => Finding::problem(
            "eviction",
            format!("{found}, which may evict jobs."),
            "Set `maxmemory-policy noeviction`.",
        ),
        false => Finding::ok("eviction", format!("{found}, which evicts no job.")),
    }
}

fn memory(info: &Info) -> Finding {
    let used = info.number("used_memory").saturating_sub(info.number("mem_not_counted_for_evict"));
    let limit = info.number("maxmemory");
    let found = format!("{} of {} are in use", size(used), size(limit));
    let advice = "Raise `maxmemory`, or let workers drain the queues, or purge dead jobs.";
    match (used * 100).checked_div(limit) {
        None => Finding::ok("memory", format!("{} are in use, with no limit.", size(used))),
        Some(..80) => Finding::ok("memory", format!("{found}.")),
        Some(..99) => Finding::warning("memory", format!("{found}; then sends fail."), advice),
        Some(_) => Finding::problem("memory", format!("{found}, so sends fail."), advice),
    }
}

fn replicas(info: &Info, url: &RedisUrl) -> Finding {
    let is_online = |index: &u64| info.text(&format!("slave{index}")).contains("state=online");
    let online = (0..info.number("connected_slaves")).filter(is_online).count();
    let (wanted, fails_over) = (url.replicas as usize, url.layout != Layout::Single);
    let found = format!("{online} online, and sends wait for {wanted}");
    if online < wanted {
        let advice = "Bring a replica back, or lower `replicas` in the URL.";
        Finding::problem("replicas", format!("{found}, so each fails as uncertain."), advice)
    } else if fails_over && online == 0 {
        Finding::warning("replicas", "None is online to take over.", "Add a replica.")
    } else if fails_over && wanted == 0 {
        let found = format!("{found}, so a failover can lose the latest jobs.");
        Finding::warning("replicas", found, "Add `replicas=1` to the URL.")
    } else {
        Finding::ok("replicas", format!("{found}."))
    }
}

/// The server read its clock between `asked` and now, so a slow reply is not taken for skew.
fn clock(info: &Info, asked: u64) -> Finding {
    let Some(theirs) = Some(info.number("server_time_usec")).filter(|&time| time > 0) else {
        return Finding::ok("clock", "Redis does not report its time.");
    };
    let ours = theirs.min(system_micros()).max(asked);
    let skew = format_duration(Duration::from_millis(theirs.abs_diff(ours) / 1000));
    if theirs.abs_diff(ours) < 1_000_000 {
        return Finding::ok("clock", "Redis and this host agree to within a second.");
    }
    let side = if theirs > ours { "ahead of" } else { "behind" };
    Finding::warning(
        "clock",
        format!("Redis is {skew} {side} this host. Jobs fall due by the clock of Redis."),
        "Keep both clocks set with NTP.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Level;

    #[test]
    fn a_skewed_clock_is_a_warning_and_a_slow_reply_is_not() {
        let (now, minute) = (system_micros(), 60_000_000);
        let at = |time| Info(redis::InfoDict::new(&format!("server_time_usec:{time}")));
        let behind = clock(&at(now - minute), now);
        assert_eq!(behind.level, Level::Warning);
        assert!(behind.found.starts_with("Redis is 1m behind this host"), "{}", behind.found);
        assert!(clock(&at(now + 60 * minute), now).found.contains("ahead of"));
        assert_eq!(clock(&at(now - minute), now - 2 * minute).level, Level::Ok);
    }
}
