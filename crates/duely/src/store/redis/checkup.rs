//! What `doctor` says of each Redis primary.

use super::link::{Connection, Info, Layout, Link, RedisUrl, Replication, may_wait};
use crate::model::finding::size;
use crate::model::time::system_micros;
use crate::{Finding, Result};
use duely_syntax::format_duration;
use std::time::Duration;

pub(super) async fn examine(link: &Link) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (host, connection) in link.primaries().await? {
        let examined = async { examine_primary(&*connection?, link.url()).await };
        let mut found = examined.await.unwrap_or_else(|error| {
            vec![Finding::problem("server", error, "Check this server and the way to it.")]
        });
        if link.url().layout == Layout::Cluster {
            for finding in &mut found {
                finding.subject = format!("{} of {host}", finding.subject);
            }
        }
        findings.extend(found);
    }
    Ok(findings)
}

async fn examine_primary(connection: &Connection, url: &RedisUrl) -> Result<Vec<Finding>> {
    let asked = system_micros();
    let info = Info::of(connection).await?;
    let clock = clock(&info, asked);
    let replicas = match Replication::of(connection).await? {
        Some(replication) => replicas(connection, replication.online, url).await?,
        None => unseen_replicas(url),
    };
    if !info.is_whole {
        let unchecked = Finding::warning(
            "server",
            "Redis refuses INFO, so its persistence, memory and clock are not checked.",
            "Allow the command, or give this user `+info`.",
        );
        return Ok(vec![version(&info), unchecked, eviction(&info), replicas]);
    }
    Ok(vec![version(&info), persistence(&info), eviction(&info), memory(&info), replicas, clock])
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
    let policy = info.text("maxmemory_policy");
    if policy.is_empty() {
        return Finding::warning(
            "eviction",
            "Redis does not tell its maxmemory-policy. Any `allkeys` policy may evict jobs.",
            "Make sure that it is `noeviction`.",
        );
    }
    let found = format!("The maxmemory-policy is {policy}");
    if info.evicts_jobs() {
        let advice = "Set `maxmemory-policy noeviction`.";
        return Finding::problem("eviction", format!("{found}, which may evict jobs."), advice);
    }
    Finding::ok("eviction", format!("{found}, which evicts no job."))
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

async fn replicas(connection: &Connection, online: usize, url: &RedisUrl) -> Result<Finding> {
    let wanted = url.replicas.map_or(online.min(1), |wanted| wanted as usize);
    if wanted > 0 && !may_wait(connection).await? {
        let found = format!("{online} online, but Redis refuses WAIT");
        let advice = "Give this user `+wait`, or allow the command.";
        return Ok(match url.replicas {
            Some(_) => {
                let found = format!("{found}, so each send fails as uncertain.");
                Finding::problem("replicas", found, advice)
            }
            None => {
                let found = format!("{found}, so a failover can lose the latest jobs.");
                Finding::warning("replicas", found, advice)
            }
        });
    }
    let fails_over = url.layout != Layout::Single;
    let found = format!("{online} online, and sends wait for {wanted}");
    Ok(if online < wanted {
        let advice = "Bring a replica back, or lower `replicas` in the URL.";
        Finding::problem("replicas", format!("{found}, so each fails as uncertain."), advice)
    } else if fails_over && online == 0 {
        Finding::warning("replicas", "None is online to take over.", "Add a replica.")
    } else if fails_over && wanted == 0 {
        let found = format!("{found}, so a failover can lose the latest jobs.");
        Finding::warning("replicas", found, "Remove `replicas=0` from the URL.")
    } else {
        Finding::ok("replicas", format!("{found}."))
    })
}

fn unseen_replicas(url: &RedisUrl) -> Finding {
    match url.replicas {
        Some(wanted) => Finding::ok("replicas", format!("Sends wait for {wanted}.")),
        None => Finding::warning(
            "replicas",
            "Redis refuses INFO and ROLE, so sends cannot tell if there is a replica to wait for.",
            "Give this user `+info`, or put the number to wait for in the URL, as `replicas=1`.",
        ),
    }
}

/// The server read its clock between `asked` and now, so a slow reply is not taken for skew.
fn clock(info: &Info, asked: u64) -> Finding {
    let theirs = info.number("server_time_usec");
    if theirs == 0 {
        return Finding::ok("clock", "Redis does not report its time.");
    }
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
        let now = system_micros();
        let minute = 60_000_000;
        let at = |time| Info {
            fields: redis::InfoDict::new(&format!("server_time_usec:{time}")),
            is_whole: true,
        };
        let behind = clock(&at(now - minute), now);
        assert_eq!(behind.level, Level::Warning);
        assert!(behind.found.starts_with("Redis is 1m behind this host"), "{}", behind.found);
        assert!(clock(&at(now + 60 * minute), now).found.contains("ahead of"));
        assert_eq!(clock(&at(now - minute), now - 2 * minute).level, Level::Ok);
    }
}
