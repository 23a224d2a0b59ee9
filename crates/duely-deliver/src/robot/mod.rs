//! Posting to chat robots.
//!
//! A robot is a lane, and each call of the handler makes at most one request. So the store's count
//! of calls is the vendor's count of requests, whether a message is split or merged with others.

mod answer;
mod bookmark;
mod envelope;
mod message;
mod portion;

use crate::delivery::Delivery;
use crate::error::{Error, Result};
use crate::http::{Client, JSON};
use crate::signing::fingerprint;
use crate::template::Template;
use crate::vendor::Vendor;
use answer::Answer;
use bookmark::{Bookmark, Progress};
use duely::{Bytes, Job, Listener, Retry, give_up, hold_key, move_to_key, retry_in};
use envelope::Envelope;
use message::Message;
use portion::{LONGEST, Portion};
use std::sync::Arc;
use std::time::Duration;

/// The most jobs in one digest.
const DIGEST: usize = 500;
/// Lets a storm gather. Without it the first alerts would each go alone and use up the window.
const DIGEST_GAP: Duration = Duration::from_secs(3);
/// Together these outlast an outage of three days. The waits stay short, since a robot's later
/// messages wait behind the one that is retried.
const ATTEMPTS: u32 = 400;
const BACKOFF: &str = "1s..15m";
/// An unknown refusal may be the message's own fault, and must not block its lane for days.
const ATTEMPTS_AT_UNKNOWN_REFUSAL: u32 = 10;

pub(crate) struct Robots {
    vendor: Vendor,
    delivery: Delivery,
    client: Client,
    template: Option<Arc<Template>>,
}

/// A job that is in its robot's lane, and has a message for it.
struct Outgoing<'a> {
    job: &'a Job<Bytes>,
    message: Message,
}

impl Robots {
    pub(crate) fn new(
        vendor: Vendor,
        delivery: Delivery,
        client: Client,
        template: Option<Arc<Template>>,
    ) -> Result<Self> {
        if delivery.success.is_some() {
            return Err(Error::new("`success` is for webhooks; a robot's replies are known"));
        }
        Ok(Self { vendor, delivery, client, template })
    }

    pub(crate) fn listener(self, queue: &str) -> Listener {
        let robots = Arc::new(self);
        let digest = robots.delivery.digest;
        let rate = robots.vendor.rate();
        let size = if digest { DIGEST } else { 1 };
        let listener = Listener::batched(queue, size, move |jobs| robots.clone().deliver(jobs));
        let listener = listener.by_key().key_rate(rate).attempts(ATTEMPTS).backoff(BACKOFF);
        if digest { listener.key_gap(DIGEST_GAP) } else { listener }
    }

    /// `jobs` are the front of one lane. Each ends by its own verdict.
    async fn deliver(self: Arc<Self>, jobs: Vec<Job<Bytes>>) {
        let outgoing = self.gather(&jobs).await;
        // Only the first job pays for a failure. It holds the lane, so the others keep their
        // places and their attempts.
        if let Some(first) = outgoing.first()
            && let Err(error) = self.send(&outgoing).await
        {
            first.job.fail(error);
        }
        // Those that have no verdict yet go back to where they were.
        for job in &jobs {
            job.hand_back();
        }
    }

    /// The first job that can go, and those right behind it that might share its request.
    async fn gather<'a>(&self, jobs: &'a [Job<Bytes>]) -> Vec<Outgoing<'a>> {
        let mut outgoing = Vec::new();
        let mut size = 0;
        for job in jobs {
            let message = match self.message_of(job).await {
                Ok(message) => message,
                Err(verdict) => {
                    job.fail(verdict);
                    continue;
                }
            };
            size += message.text().len();
            let can_merge = message.as_text().is_some() && size <= LONGEST;
            if can_merge || outgoing.is_empty() {
                outgoing.push(Outgoing { job, message });
            }
            if !can_merge {
                break;
            }
        }
        outgoing
    }

    /// The error is the verdict for a job that belongs in another lane, or that no robot would take.
    async fn message_of(&self, job: &Job<Bytes>) -> Result<Message, Retry> {
        let lane = self.delivery.destination_of(job).map_err(give_up)?.lane;
        if let Some(lane) = lane.filter(|lane| Some(lane.as_str()) != job.key()) {
            return Err(move_to_key(lane));
        }
        Message::read(job.payload(), self.vendor, self.template.as_ref()).await.map_err(give_up)
    }

    /// Makes the one request, and gives a verdict to the jobs that it settles.
    async fn send(&self, outgoing: &[Outgoing<'_>]) -> Result<()> {
        let first = outgoing[0].job;
        let messages: Vec<_> = outgoing.iter().map(|it| &it.message).collect();
        let mut destination = self.delivery.destination_of(first)?;
        let envelope = Envelope { vendor: self.vendor, keyword: destination.keyword };

        let bookmark = Bookmark::new(first, messages[0].text());
        let is_long = messages[0].as_text().is_some_and(|text| !envelope.fits(text));
        let may_have_bookmark = is_long || messages.len() > 1;
        let before = if may_have_bookmark { bookmark.read().await? } else { Progress::default() };
        let portion = Portion::next(&messages, before, envelope);
        let jobs: Vec<_> = outgoing[..portion.jobs].iter().map(|it| it.job).collect();

        let keys = jobs.iter().map(|job| job.idempotency_key());
        let id = fingerprint(keys.chain([before.sent.to_string(), portion.message.text().into()]));
        let body = envelope.request(&portion.message, &id, &mut destination);
        let reply = self.client.post(&destination, &[("content-type", JSON)], body.into()).await;
        let reply = reply.map_err(|no_reply| no_reply.error)?;

        let (mut answer, reason) = answer::read(self.vendor, &reply);
        if matches!(answer, Answer::Unknown) && first.attempt() >= ATTEMPTS_AT_UNKNOWN_REFUSAL {
            answer = Answer::BadMessage;
        }
        let unfinished = match (answer, portion.resume_at) {
            (Answer::Accepted, Some(sent)) => Progress { sent, ..before },
            // One of them is at fault. Halving finds it, and spares the rest.
            (Answer::BadMessage, _) if jobs.len() > 1 => {
                Progress { most: Some(jobs.len() / 2), ..before }
            }
            (Answer::Accepted, None) => {
                for job in jobs.iter() {
                    job.done();
                }
                return bookmark.remove(before).await;
            }
            (Answer::BadMessage | Answer::BadRobot, _) => {
                for job in jobs.iter() {
                    job.fail(give_up(&reason));
                }
                // A job that is retried later goes on after the parts that were accepted.
                return if before.sent > 0 { Ok(()) } else { bookmark.remove(before).await };
            }
            (Answer::Throttled, _) => {
                let wait = answer::penalty(self.vendor, &reply);
                let held = duely_syntax::format_duration(wait);
                tracing::warn!(reason, held, "the robot throttled us; holding its lane");
                first.fail(hold_key(wait).because(reason));
                return Ok(());
            }
            (Answer::Outage | Answer::Unknown, _) => {
                match reply.retry_after() {
                    Some(wait) => first.fail(retry_in(wait).because(reason)),
                    None => first.fail(reason),
                }
                return Ok(());
            }
        };
        bookmark.write(unfinished).await?;
        // The job stays first in its lane, and goes on as soon as the robot's limit allows.
        first.fail(hold_key(Duration::ZERO));
        Ok(())
    }
}
