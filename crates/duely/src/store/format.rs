//! The version of the stored layout, and what all stores share in migrating it.

use super::StoredSchedule;
use crate::{Error, ErrorKind, Result};
use serde_json::{Map, Value};

/// The version that this release writes.
pub(crate) const FORMAT: u64 = 2;

/// Refuses what a later release wrote.
pub(crate) fn check_format(found: u64) -> Result<()> {
    if found <= FORMAT {
        return Ok(());
    }
    let message = format!(
        "its data has format {found}, and this release of Duely reads up to {FORMAT}; upgrade Duely"
    );
    Err(Error::new(ErrorKind::Store, message))
}

/// Turns a queue's document of format 1 into that of format 2, and the schedules that lay in it.
///
/// A document that cannot be read stays as it is. Its queue reports the damage, and the others open.
pub(crate) fn split_document(old: &str) -> (String, Vec<StoredSchedule>) {
    try_split(old).unwrap_or_else(|| (old.into(), Vec::new()))
}

fn try_split(old: &str) -> Option<(String, Vec<StoredSchedule>)> {
    let mut document: Map<String, Value> = serde_json::from_str(old).ok()?;
    if let Some(topic) = document.remove("topic") {
        document.insert("topics".into(), vec![topic].into());
    }
    let mut schedules = Vec::new();
    if let Some(stored) = document.remove("schedules") {
        for (name, schedule) in stored.as_object()? {
            let mut job = schedule.as_object()?.clone();
            let rule = job.remove("rule")?.to_string();
            let next = job.remove("next")?.as_u64()?;
            let job = Value::from(job).to_string();
            schedules.push(StoredSchedule { name: name.clone(), rule, job, next });
        }
    }
    Some((Value::from(document).to_string(), schedules))
}
