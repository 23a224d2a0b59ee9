//! Sends: ids, `replace` and capacity.

use super::{Answer, Job, Model, State};
use crate::step::{Draft, Id, Text, Time, When};
use duely::{ErrorKind, Outcome};

impl Model {
    /// Answers with the outcome, and with the due time of the job that now has the id.
    pub(crate) fn send(&mut self, draft: &Draft) -> Answer<(Outcome, Time)> {
        if contradicts_itself(draft) {
            return Err(vec![ErrorKind::Invalid]);
        }
        if let Some(build) = draft.sender {
            self.settings.send_from(build);
            self.catch_up();
        }
        let job = self.job_from(draft);
        let owner = self.owner(job.id);
        if let Some(owner) = owner
            && (!draft.replace || changes_nothing(draft, &job, owner))
        {
            return Ok((Outcome::Kept, owner.due));
        }

        let mut refusals = Vec::new();
        if owner.is_some_and(|owner| owner.is_unfinished() && owner.key != job.key) {
            refusals.push(ErrorKind::Conflict);
        }
        if job.expires_by(job.due) {
            refusals.push(ErrorKind::Invalid);
        }
        let takes_a_place = self.waiting(job.id).or(self.running(job.id)).is_some();
        if !takes_a_place && self.is_full(job.key) {
            refusals.push(ErrorKind::Full);
        }
        if !refusals.is_empty() {
            return Err(refusals);
        }

        let outcome = if owner.is_some() { Outcome::Replaced } else { Outcome::Created };
        let due = job.due;
        self.jobs.retain(|_, old| !(old.id == job.id && old.is_waiting()));
        self.jobs.insert(job.number, job);
        Ok((outcome, due))
    }

    fn job_from(&mut self, draft: &Draft) -> Job {
        let delay = When::After(self.settings.seconds("delay"));
        Job {
            number: draft.number,
            id: draft.id.map_or(Id::Generated(draft.number), Id::Chosen),
            key: draft.key,
            content: draft.content,
            sent_at: self.now,
            due: self.resolve(draft.due.unwrap_or(delay)),
            state: State::Waiting,
            attempts: 0,
            lapses: 0,
            ticket: self.ticket(),
            ticket_in_doubt: false,
            front: None,
            startable_since: None,
        }
    }

    /// The job that keeps this id taken. One that is cancelled has let go of it.
    fn owner(&self, id: Id) -> Option<&Job> {
        match (self.waiting(id), self.running(id)) {
            (Some(waiting), _) => Some(waiting),
            (None, Some(running)) => Some(running).filter(|job| !job.is_cancelled()),
            (None, None) => self.recently_done(id),
        }
    }

    fn is_full(&self, key: Option<Text>) -> bool {
        let reaches =
            |setting, jobs: usize| self.settings.count(setting).is_some_and(|n| jobs >= n);
        // A successor shares the room of the job that it follows.
        let unfinished = [self.in_line(), self.all(Job::is_running)].concat();
        let of_key = unfinished.iter().filter(|job| job.key == key).count();
        reaches("capacity", unfinished.len()) || (key.is_some() && reaches("key_capacity", of_key))
    }
}

/// Such a send is wrong whatever the queue holds, and is refused before its id is looked up.
fn contradicts_itself(draft: &Draft) -> bool {
    matches!((draft.due, draft.content.expires), (Some(When::At(due)), Some(at)) if at <= due)
}

fn changes_nothing(draft: &Draft, new: &Job, old: &Job) -> bool {
    // A program that repeats a send names the same time, even if that has passed since.
    let repeats_time =
        matches!(draft.due, Some(When::At(time)) if time.max(old.sent_at) == old.due);
    let has_same_time = new.due == old.due || repeats_time;
    let has_same_key = new.key == old.key || !old.is_unfinished();
    has_same_time && has_same_key && new.content == old.content
}
