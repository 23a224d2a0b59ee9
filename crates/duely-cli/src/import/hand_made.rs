//! A hand-made Redis queue, read as the rows of an import.

use super::ids::{ItemIds, MemberIds};
use super::redisson;
use super::source::Source;
use crate::output::{note, push_json};
use crate::table::excerpt;
use crate::usage::usage;
use anyhow::{Result, anyhow, bail, ensure};
use data_encoding::BASE64;
use duely::{Bytes, ErrorKind, Filter, JobState, Queue};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use redis::{Connection, cmd};
use serde_json::{Value, json};
use std::time::Duration;

const PAGE: i64 = 500;
const PATIENCE: Duration = Duration::from_secs(10);

/// A sorted set or a list, and the connection to its server.
pub(super) struct HandMade {
    redis: Connection,
    key: String,
    shape: Shape,
}

enum Shape {
    SortedSet,
    List { reverse: bool },
}

pub(super) fn open(url: &str, key: String, reverse: bool) -> Result<HandMade> {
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
    let kind: String = cmd("TYPE").arg(&key).query(&mut redis).map_err(unreachable)?;
    let shape = match kind.as_str() {
        "zset" if reverse => {
            return Err(usage("--reverse is for a list; a sorted set goes by its scores"));
        }
        "zset" => Shape::SortedSet,
        "list" => Shape::List { reverse },
        "none" => bail!("the server of --from-redis has no key {key:?}"),
        other => bail!("the key {key:?} holds a {other}, not a sorted set or a list"),
    };
    Ok(HandMade { redis, key, shape })
}

impl HandMade {
    /// The rows to import into `queue`.
    pub(super) async fn rows_for(self, queue: &Queue<Bytes>) -> Result<Source> {
        let Self { redis, key, shape } = self;
        let once = remembers_jobs(queue).await?;
        if !once {
            note("RabbitMQ remembers no ids, so delete the Redis key once it is copied");
        }
        match shape {
            Shape::List { reverse } => list(redis, key, reverse, once),
            Shape::SortedSet => {
                let mut ids = MemberIds::new(&key);
                if once {
                    ids.note_unfinished_jobs(queue).await?;
                }
                Ok(sorted_set(redis, key, ids, once))
            }
        }
    }
}

async fn remembers_jobs(queue: &Queue<Bytes>) -> Result<bool> {
    match queue.list(&Filter::all().state(JobState::Running), None, 1).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// A scan misses no member that stays in the set, whatever else comes and goes meanwhile.
fn sorted_set(mut redis: Connection, key: String, ids: MemberIds, once: bool) -> Source {
    let mut cursor = Some(0);
    Box::new(move || {
        let mut rows = Vec::new();
        // A page may be empty before the scan is over, and no rows would end the import.
        while let Some(at) = cursor.filter(|_| rows.is_empty()) {
            let (next, members): (u64, Vec<(Vec<u8>, f64)>) =
                cmd("ZSCAN").arg(&key).arg(at).arg("COUNT").arg(PAGE).query(&mut redis)?;
            cursor = Some(next).filter(|&next| next != 0);
            for (member, score) in members {
                push_json(&mut rows, row_of_member(&key, &member, score, &ids, once)?)?;
            }
        }
        Ok(rows)
    })
}

fn row_of_member(
    key: &str,
    member: &[u8],
    score: f64,
    ids: &MemberIds,
    once: bool,
) -> Result<Value> {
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
    let mut row = row(payload, &ids.id(member, &score), once);
    row["due"] = score.into();
    // A row with `sent_at` keeps a due time that has passed, so overdue jobs stay in order.
    row["sent_at"] = Timestamp::now().as_millisecond().into();
    Ok(row)
}

fn list(mut redis: Connection, key: String, reverse: bool, once: bool) -> Result<Source> {
    let length: i64 = cmd("LLEN").arg(&key).query(&mut redis)?;
    let mut read = 0;
    let mut ids = ItemIds::new(&key);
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
            push_json(&mut rows, row(&item, &ids.next(&item), once))?;
        }
        Ok(rows)
    }))
}

fn row(payload: &[u8], id: &str, once: bool) -> Value {
    json!({ "id": id, "once": once, "payload_base64": BASE64.encode(payload) })
}
