//! From format 1 to format 2.
//!
//! It is one transaction, so a process that is killed leaves format 1, and of two that start
//! together the second finds nothing to do. No job's row is read or rewritten but those that run.

use super::columns::{plain_span, read_lease, slots_to_blob};
use super::sql::{nullable, number, sql};
use crate::Result;
use crate::store::engine::{Mark, NEVER};
use crate::store::split_document;
use rusqlite::{Connection, OptionalExtension};

pub(super) fn from_format_1(db: &Connection) -> Result<()> {
    db.execute_batch(include_str!("migrate.sql"))?;
    mark_slots(db)?;
    split_documents(db)
}

/// A lease of format 1 lists its jobs' serials, and does not say which are settled or cancelled.
fn mark_slots(db: &Connection) -> Result<()> {
    let mut leases = db.prepare("SELECT serial, deadline, worker, slots, queue FROM leases")?;
    let leases = leases.query_map([], |row| Ok((read_lease(row)?, number(row, 4)?)))?;
    let mut job = db.prepare(
        "SELECT handle IS NULL, cancelled FROM jobs WHERE queue = ? AND band = 9 AND at = ? AND rank = ?",
    )?;
    let mut update = db.prepare(
        "UPDATE leases SET slots = ?3, lowest = ?4, highest = ?5 WHERE queue = ?1 AND serial = ?2",
    )?;
    for (mut lease, queue) in leases.collect::<Result<Vec<_>, _>>()? {
        for slot in &mut lease.slots {
            let params = sql![queue, lease.serial, slot.rank];
            let found = job.query_row(params, |row| <(bool, bool)>::try_from(row)).optional()?;
            slot.mark = match found {
                None => Mark::Closed,
                Some((_, true)) => Mark::Cancelled,
                Some((true, false)) => Mark::Plain,
                Some((false, false)) => Mark::Filed,
            };
        }
        let (lowest, highest) = plain_span(&lease.slots);
        let slots = slots_to_blob(&lease.slots);
        update.execute(sql![queue, lease.serial; slots, nullable(lowest), nullable(highest)])?;
    }
    Ok(())
}

fn split_documents(db: &Connection) -> Result<()> {
    let mut documents = db.prepare("SELECT queue, CAST(document AS TEXT) FROM documents")?;
    let documents =
        documents.query_map([], |row| Ok((number(row, 0)?, row.get::<_, String>(1).ok())))?;
    let mut insert =
        db.prepare("INSERT INTO schedules (queue, next, name, rule, job) VALUES (?, ?, ?, ?, ?)")?;
    for (queue, old) in documents.collect::<Result<Vec<_>, _>>()? {
        let Some(old) = old else { continue };
        let (document, schedules) = split_document(&old);
        db.execute("REPLACE INTO documents VALUES (?, ?)", sql![queue; document])?;
        let first_tick = schedules.iter().map(|schedule| schedule.next).min();
        for schedule in schedules {
            insert
                .execute(sql![queue, schedule.next; schedule.name, schedule.rule, schedule.job])?;
        }
        let scheduled_at = nullable(first_tick.map(|_| 0));
        let update = "UPDATE queues SET tick_at = ?2, scheduled_at = ?3 WHERE id = ?1";
        db.execute(update, sql![queue, first_tick.unwrap_or(NEVER); scheduled_at])?;
    }
    Ok(())
}
