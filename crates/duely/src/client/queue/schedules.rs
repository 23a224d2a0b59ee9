//! Adding, removing and listing a queue's schedules.

use super::Queue;
use crate::client::schedule::OWN_SCHEDULE;
use crate::store::{MAX_JOBS, ScheduleChange, StoredSchedule, WhichSchedules};
use crate::{Error, Result, Schedule, ScheduleInfo};

impl<T> Queue<T> {
    /// Adds a schedule, or changes the one of this name.
    pub async fn schedule(&self, name: &str, schedule: Schedule<T>) -> Result<ScheduleInfo> {
        duely_syntax::check_name("schedule", name)?;
        if name == OWN_SCHEDULE {
            return Err(Error::invalid(
                "the schedule name `listener` is kept for a listener's own",
            ));
        }
        let catalog = self.catalog("schedules")?;
        let (_, now) = self.store()?.config(self.name()).await?;
        let stored = schedule.stored(self.spelling(), self.duely().max_payload(), name, now)?;
        let next =
            catalog.change_schedule(self.name(), ScheduleChange::Put(stored.clone())).await?;
        ScheduleInfo::new(
            self.name(),
            StoredSchedule { next: next.unwrap_or(stored.next), ..stored },
        )
    }

    /// Removes a schedule, and returns whether there was one. Jobs that it has made stay.
    pub async fn unschedule(&self, name: &str) -> Result<bool> {
        let remove = ScheduleChange::Remove(name.into());
        Ok(self.catalog("schedules")?.change_schedule(self.name(), remove).await?.is_some())
    }

    /// The queue's schedules, by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let catalog = self.catalog("schedules")?;
        let mut all: Vec<ScheduleInfo> = Vec::new();
        loop {
            let after = all.last().map(|last| last.name.clone()).unwrap_or_default();
            let (page, _) =
                catalog.schedules(self.name(), WhichSchedules::After(after), MAX_JOBS).await?;
            if page.is_empty() {
                return Ok(all);
            }
            for stored in page {
                all.push(ScheduleInfo::new(self.name(), stored)?);
            }
        }
    }
}
