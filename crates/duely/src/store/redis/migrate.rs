//! Migrating format 1, queue by queue. `lua/migrate.lua` takes the steps.
//!
//! Each step is whole, and the queue says which is next. So a process that is killed leaves nothing
//! that the next call does not finish, and two that migrate one queue only share the work.

use super::call::script_error;
use super::link::Durability::Quick;
use super::replies::parse;
use super::{Redis, STEP, scripts, wire};
use crate::store::{MAX_BYTES, Store, StoredSchedule, split_document};
use crate::{ErrorKind, Result};
use redis::{Cmd, cmd};

/// Where a queue's migration stands after a step.
enum Progress {
    Done,
    GoingOn,
    /// It has this many of the document's schedules. The old document comes only if the step brought
    /// no new one.
    NeedsSchedules {
        count: usize,
        document: Vec<u8>,
    },
}

impl Redis {
    /// Whether some queues may still have the old format, though the namespace has the new one.
    ///
    /// Released processes go on working in those, and no server knows of their schedules. So each
    /// process that opens the store takes the migration up, in case the one that began it has died.
    pub(super) async fn is_migrating(&self) -> Result<bool> {
        self.query(cmd("EXISTS").arg(self.namespace_key("migration"))).await
    }

    pub(super) async fn migrate_namespace(&self) -> Result<()> {
        // First, so that from now on a release of format 1 refuses to start, and says why.
        self.run_on_namespace::<()>(Quick, &scripts::RAISE_FORMAT, |call| call.arg("begin"))
            .await?;
        // A queue that is passed over here is migrated when it is first used, or reports why not.
        for queue in self.queues().await? {
            match self.migrate_queue(&queue).await {
                Err(error) if error.kind() != ErrorKind::Store => return Ok(()),
                _ => {}
            }
        }
        self.run_on_namespace(Quick, &scripts::RAISE_FORMAT, |call| call.arg("end")).await
    }

    pub(super) async fn migrate_queue(&self, queue: &str) -> Result<()> {
        loop {
            match self.take_step(queue, |call| call).await? {
                Progress::Done => return Ok(()),
                Progress::GoingOn => {}
                Progress::NeedsSchedules { count, document } => {
                    self.migrate_document(queue, document, count).await?;
                }
            }
        }
    }

    async fn migrate_document(&self, queue: &str, old: Vec<u8>, mut count: usize) -> Result<()> {
        // An empty document leaves the stored one as it is.
        let (document, schedules) = split_document(str::from_utf8(&old).unwrap_or_default());
        if !schedules.is_empty() {
            self.note_scheduled(queue).await?;
        }
        loop {
            let rest = schedules.get(count..).unwrap_or_default();
            let batch = first_batch(rest);
            let is_last = batch.len() == rest.len();
            let step = self.take_step(queue, |call| {
                call.arg(count).arg(is_last).arg(if is_last { document.as_str() } else { "" });
                batch.iter().fold(call, wire::with_schedule)
            });
            match step.await? {
                Progress::NeedsSchedules { count: stored, .. } => count = stored,
                Progress::Done | Progress::GoingOn => break,
            }
        }
        if !schedules.is_empty() {
            self.note_scheduled(queue).await?;
        }
        Ok(())
    }

    async fn take_step(
        &self,
        queue: &str,
        arguments: impl Fn(&mut Cmd) -> &mut Cmd,
    ) -> Result<Progress> {
        let reply = self.try_on_queue(Quick, &scripts::MIGRATE, queue, &arguments).await?;
        let (_now, _is_new, (stage, count, document)): (u64, bool, (String, usize, Vec<u8>)) =
            parse(reply.map_err(script_error)?)?;
        Ok(match stage.as_str() {
            "done" => Progress::Done,
            "schedules" => Progress::NeedsSchedules { count, document },
            _ => Progress::GoingOn,
        })
    }
}

/// The schedules from the front that one step takes.
fn first_batch(schedules: &[StoredSchedule]) -> &[StoredSchedule] {
    let mut bytes = 0;
    for (index, schedule) in schedules.iter().enumerate() {
        if index == STEP || bytes >= MAX_BYTES {
            return &schedules[..index];
        }
        bytes += schedule.job.len();
    }
    schedules
}
