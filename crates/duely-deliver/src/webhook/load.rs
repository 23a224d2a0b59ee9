//! What this server knows of one URL or one host: how busy it is, and whether it needs a rest.

use std::time::{Duration, Instant};

/// The pause when a receiver names none. It doubles with each further sign of overload.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The least that a job is put off by.
const SHORTEST_DELAY: Duration = Duration::from_secs(1);
/// Jobs that are put off come back this far apart. Otherwise a deep backlog would keep the store
/// busy, and would reach the receiver all at once when its pause ends.
const SPACING: Duration = Duration::from_millis(5);
/// How long a receiver's trouble is remembered once no job asks for it.
const MEMORY: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Load {
    pub in_flight: usize,
    /// Whether its requests take so long that a job should not wait for one to end.
    pub is_slow: bool,
    /// For a host: how many of its URLs were overloaded since one last answered well.
    pub overloaded_urls: usize,
    trouble: Option<Trouble>,
    /// When the job that was put off last will come back.
    last_return: Option<Instant>,
}

/// Lasts from a sign of overload until a later request is answered well.
struct Trouble {
    noticed: Instant,
    paused_until: Instant,
    /// Whether the receiver named the length of the pause.
    was_asked: bool,
    next_pause: Duration,
    reason: String,
    /// The job that met the trouble, and the first that was put off by it. When one comes back,
    /// the pause is over by the store's clock, which a test may have moved far past this host's.
    waiting_jobs: Vec<String>,
}

/// One request that met an overloaded receiver.
pub(super) struct Overload<'a> {
    pub job: &'a str,
    pub began: Instant,
    pub asked: Option<Duration>,
    pub reason: &'a str,
}

impl Load {
    pub(super) fn is_troubled(&self) -> bool {
        self.trouble.is_some()
    }

    /// Why this job must wait, if there is a pause.
    pub(super) fn pause_for(&mut self, job: &str, now: Instant) -> Option<String> {
        let trouble = self.trouble.as_mut().filter(|trouble| now < trouble.paused_until)?;
        if trouble.waiting_jobs.iter().any(|waiting| waiting == job) {
            trouble.paused_until = now;
            self.last_return = None;
            return None;
        }
        if trouble.waiting_jobs.len() < 2 {
            trouble.waiting_jobs.push(job.into());
        }
        Some(trouble.reason.clone())
    }

    /// How long the next job should stay away.
    pub(super) fn put_off(&mut self, now: Instant) -> Duration {
        let mut back_at = now + SHORTEST_DELAY;
        if let Some(trouble) = &self.trouble {
            back_at = back_at.max(trouble.paused_until);
        }
        if let Some(last_return) = self.last_return {
            back_at = back_at.max(last_return + SPACING);
        }
        self.last_return = Some(back_at);
        back_at - now
    }

    /// Starts or lengthens the pause. Returns its length if this is news, and not one more reply
    /// to the requests that were under way when the trouble was noticed.
    pub(super) fn overloaded(&mut self, overload: &Overload, now: Instant) -> Option<Duration> {
        let guess = self.trouble.as_ref().map_or(FIRST_PAUSE, |trouble| trouble.next_pause);
        let pause = overload.asked.unwrap_or(guess);
        let known = self.trouble.as_ref().filter(|trouble| overload.began <= trouble.noticed);
        let is_news = known.is_none();
        if let Some(known) = known {
            let is_longer = !known.was_asked || known.paused_until < now + pause;
            if overload.asked.is_none() || !is_longer {
                return None;
            }
        }
        self.trouble = Some(Trouble {
            noticed: now,
            paused_until: now + pause,
            was_asked: overload.asked.is_some(),
            next_pause: if is_news { LONGEST_PAUSE.min(guess * 2) } else { guess },
            reason: overload.reason.into(),
            waiting_jobs: vec![overload.job.into()],
        });
        is_news.then_some(pause)
    }

    /// Ends the trouble, unless the request that was answered well began before it.
    pub(super) fn answered(&mut self, began: Instant) {
        self.trouble.take_if(|trouble| trouble.noticed < began);
        self.overloaded_urls = 0;
    }

    pub(super) fn can_be_forgotten(&self, now: Instant) -> bool {
        self.in_flight == 0
            && self.trouble.as_ref().is_none_or(|trouble| trouble.paused_until + MEMORY < now)
            && self.last_return.is_none_or(|last_return| last_return < now)
    }
}
