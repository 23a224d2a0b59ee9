//! Finding, listing and changing single jobs and schedules on Redis.

use super::link::Durability::{Quick, Replicated};
use super::wire::{self, NEVER, Reader};
use super::{Redis, STEP, replies, scripts};
use crate::model::id::Handle;
use crate::model::time::{LATEST, Millis, Moment};
use crate::store::{Act, ActedAll, Action, Catalog, Cursor, Due, FREEZE_FOR, Found, Freezing};
use crate::store::{JobRef, KEEP_REPORTS, KeyPace, LaneSummary, Paces, START, ScheduleChange};
use crate::store::{Section, StoredSchedule, Tick, WhichSchedules};
use crate::{JobState, Result};
use async_trait::async_trait;

impl Redis {
    /// Every claim that the queue's `rate` remembers, read a step at a time.
    async fn starts(&self, queue: &str) -> Result<Vec<(Millis, u64)>> {
        let mut starts = Vec::new();
        let mut after = Vec::new();
        loop {
            let reading =
                self.run(&scripts::PACE, queue, |call| call.arg("starts").arg(&after).arg(STEP));
            let (_, members): (_, Vec<Vec<u8>>) = reading.await?;
            for member in &members {
                let mut from = Reader(member.clone().into());
                let at = from.number(6)?;
                let _earlier = from.number(6)?;
                starts.push((at, from.number(2)?));
            }
            match members.into_iter().nth(STEP - 1) {
                Some(last) => after = last,
                None => return Ok(starts),
            }
        }
    }

    async fn restore_starts(&self, queue: &str, mut starts: &[(Millis, u64)]) -> Result<()> {
        while !starts.is_empty() {
            // A step takes only what is newer than the last one, so it must not end within a time.
            let (last_time, _) = starts[starts.len().min(STEP) - 1];
            let same_time = starts.iter().skip(STEP).take_while(|(at, _)| *at == last_time).count();
            let (step, rest) = starts.split_at(starts.len().min(STEP + same_time.min(STEP)));
            let restoring = self.change(&scripts::PACE, queue, |call| {
                step.iter().fold(call.arg("restore_starts"), |call, &(at, count)| {
                    call.arg(at.min(LATEST)).arg(count.min(u16::MAX.into()))
                })
            });
            let (_, ()) = restoring.await?;
            starts = rest;
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for Redis {
    async fn find(&self, queue: &str, job: JobRef) -> Result<Found> {
        let finding = self.run(&scripts::SCAN, queue, |call| {
            call.arg("one").arg(START).arg(1).arg(job.handle.to_bytes());
            wire::with_optional(call, job.serial)
        });
        let (now, reply) = finding.await?;
        replies::found(now, reply, START, 1)
    }

    async fn scan(
        &self,
        queue: &str,
        section: Section,
        after: Cursor,
        limit: usize,
    ) -> Result<Found> {
        let (name, key, band) = match &section {
            Section::Waiting => ("waiting", None, None),
            Section::Ready => ("ready", None, None),
            Section::Scheduled => ("scheduled", None, None),
            Section::Claimable => ("claimable", None, None),
            Section::Successors => ("successors", None, None),
            Section::Running => ("running", None, None),
            Section::Lane(key) => ("lane", Some(key.as_str()), None),
            Section::Ended(end, key) => {
                ("ended", Some(key.as_deref().unwrap_or("")), Some(*end as u8))
            }
        };
        let scanning = self.run(&scripts::SCAN, queue, |call| {
            call.arg(name).arg(after).arg(limit).arg(key).arg(band)
        });
        let (now, reply) = scanning.await?;
        replies::found(now, reply, after, limit)
    }

    async fn act(&self, queue: &str, act: Act) -> Result<ActedAll> {
        let (action, due) = match act.action {
            Action::Cancel => ("cancel", Due::Default),
            Action::Move(due) => ("move", due),
            Action::Revive => ("revive", Due::Default),
            Action::Discard => ("discard", Due::Default),
        };
        let state = match act.state {
            None => "",
            Some(JobState::Scheduled) => "scheduled",
            Some(JobState::Ready) => "ready",
            Some(JobState::Running) => "running",
            Some(_) => "ended",
        };
        let (freezing, owner) = match act.freezing {
            None => ("", 0),
            Some(Freezing::Keep(owner)) => ("keep", owner),
            Some(Freezing::Yield(owner)) => ("yield", owner),
            Some(Freezing::End(owner)) => ("end", owner),
        };
        // A freeze alone is not worth a wait for replicas: its owner renews it.
        let durability = if act.jobs.is_empty() { Quick } else { Replicated };
        let acting = self.run_with(durability, &scripts::ACT, queue, |call| {
            call.arg(action).arg(wire::due(due)).arg(state).arg(act.key.as_deref().unwrap_or(""));
            call.arg(freezing).arg(&owner.to_be_bytes()[..]).arg(FREEZE_FOR);
            act.jobs.iter().fold(call, |call, job| call.arg(wire::job_ref(job)))
        });
        let (now, (last_serial, answers, must_wait)) = acting.await?;
        Ok(ActedAll {
            answers: replies::acted(answers)?,
            now: Moment::from_micros(now),
            last_serial,
            must_wait,
        })
    }

    async fn lanes(&self, queue: &str, from: &str, limit: usize) -> Result<Vec<LaneSummary>> {
        type Row = (String, u64, Vec<u8>, bool, u64);
        let listing = self.run(&scripts::LIST_LANES, queue, |call| call.arg(from).arg(limit));
        let (now, rows): (_, Vec<Row>) = listing.await?;
        let lane = |(key, jobs, first, running, allowed): Row| LaneSummary {
            key,
            jobs,
            first: Handle::from_bytes(&first),
            running,
            throttled_until: Some(allowed).filter(|&allowed| allowed > now / 1000),
        };
        Ok(rows.into_iter().map(lane).collect())
    }

    async fn paces(&self, queue: &str, after: &str, limit: usize) -> Result<Paces> {
        let listing =
            self.run(&scripts::PACE, queue, |call| call.arg("keys").arg(after).arg(limit));
        let (_, rows): (_, Vec<(String, Millis, Vec<u8>)>) = listing.await?;
        let mut paces = Paces::default();
        for (key, hold, ends) in rows {
            let ends = Reader::all(ends.into(), |from| from.number(6))?;
            paces.keys.push(KeyPace { key, hold, ends });
        }
        if after.is_empty() {
            paces.starts = self.starts(queue).await?;
        }
        Ok(paces)
    }

    async fn restore_paces(&self, queue: &str, paces: Paces) -> Result<()> {
        self.register(queue).await?;
        for keys in paces.keys.chunks(STEP) {
            let restoring = self.change(&scripts::PACE, queue, |call| {
                keys.iter().fold(call.arg("restore_keys"), |call, pace| {
                    call.arg(&pace.key).arg(pace.hold.min(LATEST)).arg(wire::times(&pace.ends))
                })
            });
            let (_, ()) = restoring.await?;
        }
        self.restore_starts(queue, &paces.starts).await
    }

    async fn schedules(
        &self,
        queue: &str,
        which: WhichSchedules,
        limit: usize,
    ) -> Result<(Vec<StoredSchedule>, Millis)> {
        type Row = (String, String, String, Millis);
        let listing = self.run(&scripts::SCHEDULE, queue, |call| match &which {
            WhichSchedules::Due => call.arg("due").arg(limit),
            WhichSchedules::After(name) => call.arg("after").arg(limit).arg(name),
        });
        let (now, rows): (_, Vec<Row>) = listing.await?;
        let schedule = |(name, rule, job, next): Row| StoredSchedule { name, rule, job, next };
        Ok((rows.into_iter().map(schedule).collect(), now / 1000))
    }

    async fn change_schedule(&self, queue: &str, change: ScheduleChange) -> Result<Option<Millis>> {
        if let ScheduleChange::Put(_) = change {
            self.register(queue).await?;
        }
        let changing = self.change(&scripts::SCHEDULE, queue, |call| {
            wire::with_schedule_change(call.arg("change"), &change)
        });
        let (_, cursor) = self.noting_schedule(queue, Some(&change), changing).await?;
        Ok(replies::time(cursor))
    }

    async fn tick(&self, queue: &str, ticks: Vec<Tick>) -> Result<Option<Millis>> {
        // A failover undoes a tick together with its job, and it is made again. So none is waited for.
        let ticking = self.run(&scripts::SCHEDULE, queue, |call| {
            ticks.iter().take(STEP).fold(call.arg("tick"), |call, tick| {
                call.arg(&tick.name).arg(&tick.rule).arg(tick.due).arg(tick.next.min(NEVER));
                wire::with_job(call, &tick.job)
            })
        });
        Ok(replies::time(ticking.await?.1))
    }

    async fn newly_scheduled(&self, since: Millis) -> Result<(Vec<String>, Millis)> {
        let listing =
            self.run_on_namespace(Quick, &scripts::SCHEDULED, |call| call.arg("since").arg(since));
        let (now, queues) = listing.await?;
        Ok((queues, now))
    }

    async fn report(&self, queue: &str, worker: &str, report: String) -> Result<()> {
        // An idle worker makes no other call that could bring its queue back to an emptied server.
        self.register_again(queue).await?;
        let reporting = self.run::<()>(&scripts::REPORT, queue, |call| {
            call.arg(worker).arg(&report).arg(KEEP_REPORTS)
        });
        reporting.await.map(drop)
    }

    async fn reports(&self, queue: &str, limit: usize) -> Result<Vec<String>> {
        Ok(self.run(&scripts::REPORTS, queue, |call| call.arg(limit)).await?.1)
    }
}
