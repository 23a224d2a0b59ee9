//! A hand-made Redis queue, read as the rows of an import.

use super::redisson;
use super::source::Source;
use crate::output::push_json;
use crate::table::excerpt;
use crate::usage::usage;
use anyhow::{Result, anyhow, bail, ensure};
use data_encoding::{BASE64, HEXLOWER};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use redis::{Connection, cmd};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::time::Duration;

const PAGE: i64 = 500;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn open(url: &str, key: String, reverse: bool) -> Result<Source> {
    if let Some(timeouts) = redisson::timeout_set_of_list(&key) {
        return Err(usage(format!(
            "this list of Redisson's has no times, so its jobs would run early; import {timeouts:?}"
        )));
    }
    duely::__private::install_tls_provider();
    let client = redis::Client::open(url)
        .map_err(|_| usage("--from-redis takes a URL such as redis://host:6379/0"))?;
    let unreachable = |error| anyhow!("cannot reach the server of --from-redis: {error}");
    let mut redis = client.get_connection_with_timeout(PATIENCE).map_err(unreachable)?;
    redis.set_read_timeout(Some(PATIENCE))?;
    match cmd("TYPE").arg(&key).query::<String>(&mut redis).map_err(unreachable)?.as_str() {
        "zset" if reverse => Err(usage("--reverse is for a list; a sorted set goes by its scores")),
        "zset" => Ok(sorted_set(redis, key)),
        "list" => list(redis, key, reverse),
        "none" => bail!("the server of --from-redis has no key {key:?}"),
        other => bail!("the key {key:?} holds a {other}, not a sorted set or a list"),
    }
}

/// A scan misses no member that stays in the set, whatever else comes and goes meanwhile.
fn sorted_set(mut redis: Connection, key: String) -> Source {
    let mut cursor = Some(0);
    Box::new(move || {
        let mut rows = Vec::new();
        // A page may be empty before the scan is over, and no rows would end the import.
        while let Some(at) = cursor.filter(|_| rows.is_empty()) {
            let (next, members): (u64, Vec<(Vec<u8>, f64)>) =
                cmd("ZSCAN").arg(&key).arg(at).arg("COUNT").arg(PAGE).query(&mut redis)?;
            cursor = Some(next).filter(|&next| next != 0);
            for (member, score) in members {
                push_json(&mut rows, row_of_member(&key, &member, score)?)?;
            }
        }
        Ok(rows)
    })
}

fn row_of_member(key: &str, member: &[u8], score: f64) -> Result<Value> {
    let payload = if redisson::is_timeout_set(key) {
        redisson::element(member)
            .ok_or_else(|| anyhow!("`{}` is not framed as Redisson does it", excerpt(member)))?
    } else {
        member
    };
    let score = score.to_string();
    duely_syntax::parse_time(&score, &TimeZone::UTC)
        .map_err(|error| anyhow!("the score of `{}`: {error}", excerpt(payload)))?;
    // The id comes from the whole member, since Redisson's frame tells equal elements apart.
    let mut row = row(payload, HEXLOWER.encode(&digest(key, member)));
    row["due"] = score.into();
    // A row with `sent_at` keeps a due time that has passed, so overdue jobs stay in order.
    row["sent_at"] = Timestamp::now().as_millisecond().into();
    Ok(row)
}

fn list(mut redis: Connection, key: String, reverse: bool) -> Result<Source> {
    let length: i64 = cmd("LLEN").arg(&key).query(&mut redis)?;
    let mut read = 0;
    let mut repeats = HashMap::<_, u32>::new();
    Ok(Box::new(move || {
        let range = if reverse { (-read - PAGE, -read - 1) } else { (read, read + PAGE - 1) };
        let mut page = redis::pipe();
        page.atomic().cmd("LLEN").arg(&key).cmd("LRANGE").arg(&key).arg(range);
        let (length_now, mut items): (i64, Vec<Vec<u8>>) = page.query(&mut redis)?;
        // A push or a pop shifts the items between pages, and some would be missed.
        ensure!(length_now == length, "the list is changing; stop what uses it, and import again");
        if reverse {
            items.reverse();
        }
        read += PAGE;
        let mut rows = Vec::new();
        for item in items {
            // Counting equal items, not places, keeps their ids when the list has shifted.
            let digest = digest(&key, &item);
            let repeat = repeats.entry(digest).or_default();
            *repeat += 1;
            push_json(&mut rows, row(&item, format!("{}-{repeat}", HEXLOWER.encode(&digest))))?;
        }
        Ok(rows)
    }))
}

fn digest(key: &str, item: &[u8]) -> [u8; 16] {
    let hash = Sha256::new().chain_update(Sha256::digest(key)).chain_update(item).finalize();
    std::array::from_fn(|index| hash[index])
}

fn row(item: &[u8], id: String) -> Value {
    json!({ "id": id, "payload_base64": BASE64.encode(item) })
}
