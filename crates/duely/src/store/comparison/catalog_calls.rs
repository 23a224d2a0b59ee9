//! Calls straight on the seam, in mixtures that no client would make.

use super::Side;
use crate::JobState;
use crate::model::id::Handle;
use crate::model::time::{Millis, to_millis};
use crate::store::{Act, Action, Catalog, Due, End, Freezing, JobRef, KeyPace, Outgoing, Paces};
use crate::store::{START, ScheduleChange, Section, Status, StoredSchedule, Tick, WhichSchedules};

const SCHEDULES: [&str; 3] = ["daily", "hourly", "每周"];

impl Side {
    pub(super) async fn call_catalog(&mut self) -> String {
        match self.rng.u8(..45) {
            0..10 => {
                let section = self.section();
                self.scan(section).await
            }
            10..22 => self.act().await,
            22..25 => self.find().await,
            25..28 => self.send_once().await,
            28..31 => self.paces().await,
            31..33 => self.restore_paces().await,
            33..36 => self.change_schedule().await,
            36..40 => self.tick().await,
            _ => self.give_successors().await,
        }
    }

    fn catalog(&self) -> &dyn Catalog {
        self.queue.store().unwrap().catalog().unwrap()
    }

    fn now(&self) -> Millis {
        to_millis(self.clock.now())
    }

    fn later(&mut self) -> Millis {
        self.now() + self.wait().as_millis() as Millis
    }

    fn section(&mut self) -> Section {
        let end = self.pick(&[End::Dead, End::Dead, End::Done, End::Spent]);
        let key = self.key();
        self.pick(&[
            Section::Waiting,
            Section::Ready,
            Section::Scheduled,
            Section::Claimable,
            Section::Successors,
            Section::Running,
            Section::Lane(key.clone()),
            Section::Ended(end, None),
            Section::Ended(end, Some(key)),
        ])
    }

    async fn scan(&mut self, section: Section) -> String {
        let limit = self.pick(&[1, 3, 50]);
        let mut jobs = Vec::new();
        let mut after = START;
        loop {
            let scanning = self.catalog().scan(self.queue.name(), section.clone(), after, limit);
            let page = scanning.await.unwrap();
            assert!(page.jobs.len() <= limit);
            jobs.extend(page.jobs);
            match jobs.last() {
                Some(last) if page.more => after = last.cursor,
                _ => break,
            }
        }
        if section == Section::Running {
            // The order within one lease is the store's own affair.
            for job in &mut jobs {
                job.cursor.1 = job.record.rank;
            }
            jobs.sort_by_key(|job| job.cursor);
        }
        self.seen.extend(jobs.iter().take(20).map(|job| JobRef {
            handle: job.record.handle.clone(),
            serial: Some(job.record.serial),
            ended: match job.status {
                Status::Ended(end, _) => Some((end, job.cursor)),
                _ => None,
            },
        }));
        format!("scan {section:?} {jobs:?}")
    }

    /// A job that a scan found lately: by its place, its address or its bare id.
    fn job_ref(&mut self) -> JobRef {
        let Some(last) = self.seen.len().checked_sub(1) else {
            return JobRef { handle: Handle::Chosen("a".into()), serial: None, ended: None };
        };
        let job = self.seen[self.rng.usize(last.saturating_sub(20)..=last)].clone();
        match self.rng.u8(..4) {
            0 => JobRef { serial: None, ended: None, ..job },
            1 => JobRef { ended: None, ..job },
            _ => job,
        }
    }

    async fn find(&mut self) -> String {
        let job = JobRef { ended: None, ..self.job_ref() };
        let found = self.catalog().find(self.queue.name(), job.clone()).await.unwrap();
        let found: Vec<_> = found.jobs.iter().map(|job| (&job.record, &job.status)).collect();
        format!("find {job:?} {found:?}")
    }

    async fn act(&mut self) -> String {
        let moving = Action::Move(Due::At(self.later()));
        let action = self.pick(&[
            Action::Cancel,
            moving,
            moving,
            Action::Revive,
            Action::Revive,
            Action::Discard,
        ]);
        // Half the time it first lists the jobs that the action is for, as a bulk action does.
        if self.rng.bool() {
            let section = match action {
                Action::Cancel | Action::Move(_) => Section::Waiting,
                Action::Revive | Action::Discard => Section::Ended(End::Dead, None),
            };
            self.scan(section).await;
        }
        let count = self.pick(&[0, 1, 4, 12]);
        let mut act = Act::on(action, (0..count).map(|_| self.job_ref()).collect());
        if self.rng.u8(..3) == 0 {
            act.state = Some(self.pick(&[JobState::Scheduled, JobState::Ready, JobState::Running]));
        }
        if self.rng.u8(..3) == 0 {
            act.key = Some(self.key());
        }
        // A bulk action always names the same key, so each key has owners of its own.
        let owner = self.pick(&[0, u64::MAX - 9]) + act.key.as_ref().map_or(0, String::len) as u64;
        act.freezing = match self.rng.u8(..12) {
            0 => Some(Freezing::Keep(owner)),
            1 => Some(Freezing::Yield(owner)),
            2..7 => Some(Freezing::End(owner)),
            _ => None,
        };
        if matches!(act.freezing, Some(Freezing::Keep(_) | Freezing::Yield(_))) {
            self.freezes.push((owner, act.key.clone()));
        }
        format!("{act:?} {:?}", self.catalog().act(self.queue.name(), act.clone()).await)
    }

    /// A bulk action would wait for them to lapse, and the clock stands still meanwhile.
    pub(super) async fn end_freezes(&mut self) {
        for (owner, key) in std::mem::take(&mut self.freezes) {
            let freezing = Some(Freezing::End(owner));
            let act = Act { key, freezing, ..Act::on(Action::Cancel, Vec::new()) };
            self.catalog().act(self.queue.name(), act).await.unwrap();
        }
    }

    async fn send_once(&mut self) -> String {
        let job = Outgoing {
            handle: Some(Handle::Chosen(self.pick(&["a", "once", "twice"]).into())),
            once: true,
            // No document has this epoch.
            epoch: self.pick(&[None, None, None, Some(1 << 26)]),
            ..Outgoing::new("once".into())
        };
        let jobs = vec![job.clone(), Outgoing::new("plain".into()), job];
        let in_order = self.rng.bool();
        let store = self.queue.store().unwrap();
        format!("send once {:?}", store.send(self.queue.name(), jobs, in_order).await)
    }

    /// Replaces the running jobs of the lowest serials, and lists the successors.
    async fn give_successors(&mut self) -> String {
        let scanning = self.catalog().scan(self.queue.name(), Section::Running, START, 1000);
        let mut running = scanning.await.unwrap().jobs;
        running.sort_by_key(|job| job.record.serial);
        let mut jobs = Vec::new();
        for job in running.into_iter().take(3) {
            jobs.push(Outgoing {
                handle: Some(job.record.handle),
                replace: true,
                due: Due::At(self.later()),
                expires: self.rng.bool().then(|| Due::At(self.later() + 500)),
                key: job.record.key,
                ..Outgoing::new("x".repeat(self.pick(&[1, 3000])).into())
            });
        }
        if jobs.is_empty() {
            return "nothing runs".into();
        }
        let sent = self.queue.store().unwrap().send(self.queue.name(), jobs, false).await;
        format!("replace {sent:?} {}", self.scan(Section::Successors).await)
    }

    async fn paces(&mut self) -> String {
        let mut all = Paces::default();
        let mut after = String::new();
        loop {
            let page = self.catalog().paces(self.queue.name(), &after, 2).await.unwrap();
            all.starts.extend(page.starts);
            let Some(last) = page.keys.last() else { break };
            after = last.key.clone();
            all.keys.extend(page.keys);
        }
        // A store may list a key that has nothing to remember, and keep a start that is too old.
        all.keys.retain(|pace| pace.hold > 0 || !pace.ends.is_empty());
        all.starts.retain(|&(at, _)| at + 3000 > self.now());
        format!("{all:?}")
    }

    async fn restore_paces(&mut self) -> String {
        let now = self.now();
        // Enough, at times, that Redis spills them; and spread so that some soon leave an hour's window.
        let count = self.pick(&[0, 1, 3, 199, 200, 201, 449, 620]);
        let spacing = self.pick(&[1, 3_599_000 / count.max(1), 30_000]);
        let ends = (0..count).rev().map(|back| now - back * spacing).collect();
        let paces = Paces {
            keys: vec![KeyPace { key: self.key(), hold: self.later() - 100, ends }],
            starts: vec![(now - 500, 1), (now - 100, 1), (now - 100, 2)],
        };
        let restored = self.catalog().restore_paces(self.queue.name(), paces).await;
        format!("restore {count} ends {restored:?}")
    }

    async fn change_schedule(&mut self) -> String {
        let name = self.pick(&SCHEDULES).to_owned();
        let change = match self.pick(&[None, Some("one rule"), Some("another")]) {
            None => ScheduleChange::Remove(name),
            Some(rule) => ScheduleChange::Put(StoredSchedule {
                name,
                rule: rule.into(),
                job: self.id(),
                next: self.later(),
            }),
        };
        let after = WhichSchedules::After(self.pick(&["", "daily"]).into());
        let catalog = self.catalog();
        let queue = self.queue.name();
        let cursor = catalog.change_schedule(queue, change.clone()).await;
        format!("{change:?} {cursor:?} {:?}", catalog.schedules(queue, after, 2).await)
    }

    async fn tick(&mut self) -> String {
        let listing = self.catalog().schedules(self.queue.name(), WhichSchedules::Due, 2);
        let (due, _) = listing.await.unwrap();
        let mut ticks = Vec::new();
        for schedule in due.clone() {
            let key = self.rng.bool().then(|| self.key());
            ticks.push(Tick {
                name: schedule.name,
                rule: self.pick(&[schedule.rule.as_str(), &schedule.rule, "stale"]).into(),
                due: schedule.next + self.pick(&[0, 0, 0, 1]),
                next: self.later() + 1,
                job: Outgoing {
                    due: Due::Exactly(schedule.next),
                    key,
                    ..Outgoing::new("tick".into())
                },
            });
        }
        format!("tick {due:?} {:?}", self.catalog().tick(self.queue.name(), ticks).await)
    }

    pub(super) async fn remove_schedules(&self) {
        for name in SCHEDULES {
            let change = ScheduleChange::Remove(name.into());
            self.catalog().change_schedule(self.queue.name(), change).await.unwrap();
        }
    }
}
