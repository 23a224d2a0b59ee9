//! The calls on a queue, each with its answer checked.

use super::words::{self, instant, seconds};
use super::{Claim, Driver};
use crate::promises::{Answer, Certainty};
use crate::step::{Action, Draft, Ending, Number, Selection, Target, When};
use anyhow::{Result, bail, ensure};
use duely::{Claimed, Settle};
use std::cell::Cell;
use std::fmt::Debug;
use std::time::Duration;

impl Driver<'_> {
    pub(super) async fn send(&mut self, drafts: &[Draft]) -> Result<()> {
        let queue = match drafts[0].sender {
            Some(build) => words::idle_listener(build).queue(&self.duely),
            None => self.queue.clone(),
        };
        let sent = queue.send_all(drafts.iter().map(words::new_job)).await;
        let sent = sent.map(|all| all.iter().map(|it| (it.outcome, seconds(it.due))).collect());
        let send = |draft| self.model.send(draft).map(|(outcome, due)| (outcome, due as f64));
        agree::<Vec<_>>(sent, drafts.iter().map(send).collect())
    }

    pub(super) async fn get(&mut self, target: Target) -> Result<()> {
        let Some(name) = self.spell(target) else { return Ok(()) };
        let found = self.queue.get(name).await?.map(|info| self.number_of(&info)).transpose()?;
        let right = self.model.get(target);
        let agrees = found.map_or(right.is_empty(), |number| right.contains(&number));
        ensure!(agrees, "the store found {found:?}, and the model one of {right:?}");
        Ok(())
    }

    pub(super) async fn cancel(&mut self, target: Target) -> Result<()> {
        let Some(name) = self.spell(target) else { return Ok(()) };
        agree(self.queue.cancel(name).await, Ok(self.model.cancel(target)))
    }

    pub(super) async fn reschedule(&mut self, target: Target, when: When) -> Result<()> {
        let Some(name) = self.spell(target) else { return Ok(()) };
        let due = self.queue.reschedule(name, words::when(when)).await;
        agree(due.map(seconds), self.model.reschedule(target, when).map(|due| due as f64))
    }

    pub(super) async fn retry(&mut self, target: Target) -> Result<()> {
        let Some(name) = self.spell(target) else { return Ok(()) };
        agree(self.queue.retry(name).await, self.model.retry(target))
    }

    pub(super) async fn discard(&mut self, target: Target) -> Result<()> {
        let Some(name) = self.spell(target) else { return Ok(()) };
        agree(self.queue.discard(name).await, self.model.discard(target))
    }

    /// If no job can start beforehand, a consumer keeps claiming beside the action. Whatever it gets
    /// must be something that it could have got afterwards.
    pub(super) async fn bulk(&mut self, action: Action, selection: Selection) -> Result<()> {
        let queue = self.queue.clone();
        let filter = words::filter(selection);
        let claims_go_on = Cell::new(!self.model.can_start_any(Certainty::Perhaps));
        let acting = async {
            let count = match action {
                Action::Cancel => queue.cancel_all(&filter).await,
                Action::RescheduleTo(time) => queue.reschedule_all(&filter, instant(time)).await,
                Action::Retry => queue.retry_all(&filter).await,
                Action::Purge => queue.purge(&filter).await,
            };
            claims_go_on.set(false);
            count
        };
        let claiming = async {
            let mut claimed = Vec::new();
            while claims_go_on.get() && claimed.is_empty() {
                claimed = queue.claim(1, Duration::ZERO).await?;
            }
            anyhow::Ok(claimed)
        };
        let (count, claimed) = tokio::join!(acting, claiming);

        let right_count = self.model.bulk(action, selection);
        let claimed = claimed?;
        if !claimed.is_empty() {
            self.follow_claim(1, claimed).map_err(|error| error.context("during the action"))?;
        }
        agree(count, Ok(right_count))
    }

    pub(super) async fn claim(&mut self, most: usize) -> Result<()> {
        let claimed = self.queue.claim(most, Duration::ZERO).await?;
        self.follow_claim(most, claimed)
    }

    fn follow_claim(&mut self, most: usize, claimed: Vec<Claimed>) -> Result<()> {
        let numbers = claimed.iter().map(|it| self.number_of(&it.job));
        let numbers: Vec<Number> = numbers.collect::<Result<_>>()?;
        self.model.claim(most, &numbers)?;
        for (number, claimed) in numbers.into_iter().zip(claimed) {
            self.check_record(number, &claimed.job)?;
            let lease = self.model.jobs[&number].lease().expect("the job has just started");
            self.claims.insert(number, Claim { token: claimed.token, lease });
        }
        Ok(())
    }

    pub(super) async fn settle(&mut self, number: Number, ending: Ending) -> Result<()> {
        let Some(claim) = self.claims.get(&number) else { return Ok(()) };
        let settled = self.queue.settle([(&claim.token, words::settlement(ending))]).await;
        agree(settled, Ok(vec![self.model.settle(claim.lease, &[(number, ending)])]))
    }

    pub(super) async fn renew(&mut self, number: Number) -> Result<()> {
        let Some(claim) = self.claims.get(&number) else { return Ok(()) };
        let settled = self.queue.settle([(&claim.token, Settle::Renew)]).await;
        agree(settled, Ok(vec![self.model.renew(number, claim.lease)]))
    }
}

fn agree<T: Debug + PartialEq>(store: duely::Result<T>, model: Answer<T>) -> Result<()> {
    match (&store, &model) {
        (Ok(answer), Ok(right)) if answer == right => Ok(()),
        (Err(error), Err(right)) if right.contains(&error.kind()) => Ok(()),
        _ => bail!("the store answered {}, and the model {}", brief(&store), brief(&model)),
    }
}

/// The answer to a send of hundreds of jobs would hide the history above it.
fn brief(answer: &impl Debug) -> String {
    format!("{answer:?}").chars().take(200).collect()
}
