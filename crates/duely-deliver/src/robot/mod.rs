//! Posting to chat robots.
//!
//! A robot is a lane, and one turn of a lane makes exactly one request. So the store's count of
//! turns is the vendor's count of requests, whether a message is split or merged with others.

mod answer;
mod bookmark;
mod message;
mod vendor;

use crate::Delivery;
use crate::error::{Error, Result};
use crate::http::{Client, JSON};
use crate::route::Target;
use crate::signing::fingerprint;
use crate::template::Template;
use answer::Answer;
use bookmark::{Bookmark, Progress};
use duely::{Bytes, Job, Listener, give_up, hold_key, move_to_key};
use message::Message;
use std::sync::Arc;
use std::time::Duration;
use vendor::Vendor;

/// The most jobs in one digest.
const DIGEST: usize = 500;
/// Lets a storm gather. Without it the first alerts would each go alone and use up the window.
const DIGEST_GAP: Duration = Duration::from_secs(3);

pub(crate) struct Robots {
    pub vendor: Vendor,
    pub delivery: Delivery,
    pub client: Client,
    pub template: Option<Template>,
}

impl Robots {
    pub(crate) fn listener(self, queue: &str) -> Listener {
        let (digest, limits, robots) = (self.delivery.digest, self.vendor.rate(), Arc::new(self));
        let size = if digest { DIGEST } else { 1 };
        let listener = Listener::batched(queue, size, move |jobs| robots.clone().take_turn(jobs));
        let listener = listener.by_key().key_rate(limits);
        if digest { listener.key_gap(DIGEST_GAP) } else { listener }
    }

    /// `jobs` are the front of one lane. Each ends by its own verdict.
    async fn take_turn(self: Arc<Self>, jobs: Vec<Job<Bytes>>) {
        let mut ours = jobs.iter().filter_map(|job| self.admit(job));
        if let Some((first, target, message)) = ours.next() {
            let followers = ours.map(|(job, _, message)| (job, message));
            let (merged, messages) = message.gather(first, followers);
            // Only the first job pays for a failure. It holds the lane, so the others keep their
            // places and their attempts.
            if let Err(error) = self.send(target, &merged, messages).await {
                first.fail(error);
            }
        }
        // Those that have no verdict yet go back to where they were.
        jobs.iter().for_each(Job::hand_back);
    }

    /// Ends a job that belongs in another lane, or that no robot would take.
    fn admit<'a>(&self, job: &'a Job<Bytes>) -> Option<(&'a Job<Bytes>, Target<'_>, Message)> {
        let admitted = self.delivery.target_of(job).map_err(give_up).and_then(|target| {
            if let Some(lane) = target.lane.as_deref().filter(|&lane| Some(lane) != job.key()) {
                return Err(move_to_key(lane));
            }
            let message = Message::read(job.payload(), self.vendor, self.template.as_ref());
            Ok((job, target, message.map_err(give_up)?))
        });
        admitted.map_err(|verdict| job.fail(verdict)).ok()
    }

    /// Makes the turn's one request: for the next part of the first message, or for as many whole
    /// messages as fit in one.
    async fn send(
        &self,
        mut target: Target<'_>,
        jobs: &[&Job<Bytes>],
        messages: Vec<Message>,
    ) -> Result<()> {
        let (first, vendor) = (jobs[0], self.vendor);
        let bookmark = Bookmark::new(first, messages[0].text());
        let is_simple = jobs.len() == 1 && messages[0].fits(vendor);
        let before = if is_simple { Progress::default() } else { bookmark.read().await? };
        let share = Share::next(&messages, before, vendor);
        let jobs = &jobs[..share.jobs];

        let keys = jobs.iter().map(|job| job.idempotency_key());
        let id = fingerprint(keys.chain([before.sent.to_string(), share.message.text().into()]));
        let body = vendor.request(&share.message, &id, &mut target);
        let reply = self.client.post(&target, &[("content-type", JSON)], body.into()).await?;
        let (answer, reason) = vendor.read(&reply);
        let reason = self.client.quote(&target, &reason);

        let unfinished = match (answer, share.resume_at) {
            (Answer::Accepted, Some(sent)) => Progress { sent, ..before },
            // One of them is at fault. Halving finds it, and spares the rest.
            (Answer::BadMessage, _) if jobs.len() > 1 => {
                Progress { most: Some(jobs.len() / 2), ..before }
            }
            (Answer::Accepted, None) => {
                jobs.iter().for_each(|job| job.done());
                return bookmark.remove(before).await;
            }
            (Answer::BadMessage | Answer::BadRobot, _) => {
                jobs.iter().for_each(|job| job.fail(give_up(&reason)));
                // A job that is retried later goes on after the parts that were accepted.
                return if before.sent > 0 { Ok(()) } else { bookmark.remove(before).await };
            }
            (Answer::Throttled(wait), _) => {
                let held = duely_syntax::format_duration(wait);
                tracing::warn!(reason, held, "the robot throttled us; holding its lane");
                first.fail(hold_key(wait).because(reason));
                return Ok(());
            }
            (Answer::Failed, _) => return Err(Error::new(reason)),
        };
        bookmark.write(unfinished).await?;
        first.fail(hold_key(Duration::ZERO));
        Ok(())
    }
}

/// What one request carries.
struct Share {
    message: Message,
    /// How many jobs from the front it speaks for.
    jobs: usize,
    /// Where the first job's text goes on, if this is not its end.
    resume_at: Option<usize>,
}

impl Share {
    fn next(messages: &[Message], progress: Progress, vendor: Vendor) -> Self {
        match &messages[0] {
            Message::Text(text) if !vendor.fits(text) => {
                let (part, resume_at) = text.part_from(progress.sent, vendor);
                Self { message: Message::Text(part), jobs: 1, resume_at }
            }
            Message::Text(first) => {
                let most = progress.most.unwrap_or(usize::MAX).clamp(1, messages.len());
                let followers: Vec<_> =
                    messages[1..most].iter().map_while(Message::as_text).collect();
                let (digest, merged) = first.merge(&followers, vendor);
                Self { message: Message::Text(digest), jobs: 1 + merged, resume_at: None }
            }
            native => Self { message: native.clone(), jobs: 1, resume_at: None },
        }
    }
}
