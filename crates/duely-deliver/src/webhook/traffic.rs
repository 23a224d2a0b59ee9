//! Sharing a server's requests among its destinations, and sparing those that are overloaded.
//!
//! A request needs a slot. A job that cannot have one soon goes back to the store at no attempt,
//! so that its handler is free for another destination's job.

use super::load::{Load, Overload};
use duely::{Retry, hold_key};
use duely_syntax::format_duration;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use url::Url;

/// How long a job waits for a slot. A request that takes less counts as quick.
const PATIENCE: Duration = Duration::from_secs(1);
/// A host may hold this many slots for each that is free: seven eighths of them, if it is alone.
/// A URL may hold one for each, and so half. Several that hang still leave some for the rest.
const HOST_SHARE: usize = 7;
/// Where each job has a URL of its own, pausing one URL spares nobody. So a whole host is paused
/// once this many of its URLs in a row were overloaded.
const URLS_THAT_PAUSE_A_HOST: usize = 8;

pub(super) struct Traffic {
    slots: usize,
    /// False if there is only one destination, which may then have every slot.
    is_shared: bool,
    state: Mutex<State>,
    slot_freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    urls: HashMap<Url, Load>,
    hosts: HashMap<String, Load>,
    /// How many URLs were left when the idle ones were last forgotten.
    remembered: usize,
}

/// The right to make one request. It is freed when dropped.
pub(super) struct Slot<'a> {
    traffic: &'a Traffic,
    url: &'a Url,
    job: String,
    began: Instant,
}

impl Traffic {
    pub(super) fn new(slots: usize, is_shared: bool) -> Self {
        Self { slots, is_shared, state: Mutex::default(), slot_freed: Notify::new() }
    }

    /// A slot for this job, or else the verdict that puts it off. That holds the job's lane, if it
    /// has one, so that its order is kept.
    pub(super) async fn slot_for<'a>(
        &'a self,
        url: &'a Url,
        job: String,
    ) -> Result<Slot<'a>, Retry> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let slot_freed = self.slot_freed.notified();
            if self.try_to_take(url, &job, deadline)? {
                return Ok(Slot { traffic: self, url, job, began: Instant::now() });
            }
            // Either way the next try decides.
            tokio::time::timeout_at(deadline.into(), slot_freed).await.ok();
        }
    }

    /// False if there is no slot now, and one is worth waiting for.
    fn try_to_take(&self, url: &Url, job: &str, deadline: Instant) -> Result<bool, Retry> {
        let mut state = self.state.lock();
        let now = Instant::now();
        state.forget_idle(now);
        let free = self.slots.saturating_sub(state.in_flight);
        let (of_url, of_host) = state.loads(url);

        for load in [&mut *of_url, &mut *of_host] {
            if let Some(reason) = load.pause_for(job, now) {
                let reason = format!("its destination is paused, after another job met: {reason}");
                return Err(hold_key(load.put_off(now)).because(reason));
            }
        }
        for (load, share) in [(&mut *of_url, free), (&mut *of_host, free * HOST_SHARE)] {
            // After a pause, one request finds out whether the receiver has recovered.
            let most = match (load.is_troubled(), self.is_shared) {
                (true, _) => 1,
                (false, true) => share.max(1),
                (false, false) => usize::MAX,
            };
            if load.in_flight >= most {
                load.is_slow |= now >= deadline;
                if !load.is_slow {
                    return Ok(false);
                }
                let reason = "its destination is slow to answer, and has its share of requests";
                return Err(hold_key(load.put_off(now)).because(reason));
            }
        }
        of_url.in_flight += 1;
        of_host.in_flight += 1;
        state.in_flight += 1;
        Ok(true)
    }
}

impl State {
    /// The load of a URL, and that of its host.
    fn loads(&mut self, url: &Url) -> (&mut Load, &mut Load) {
        (self.urls.entry(url.clone()).or_default(), self.hosts.entry(host(url)).or_default())
    }

    /// Runs when the URLs have doubled, so that it costs little for each job.
    fn forget_idle(&mut self, now: Instant) {
        if self.urls.len() > 2 * self.remembered + 1000 {
            self.urls.retain(|_, load| !load.can_be_forgotten(now));
            self.hosts.retain(|_, load| !load.can_be_forgotten(now));
            self.remembered = self.urls.len();
        }
    }
}

impl Slot<'_> {
    /// The receiver answered, and showed no sign of overload.
    pub(super) fn answered(self) {
        let mut state = self.traffic.state.lock();
        let (of_url, of_host) = state.loads(self.url);
        of_url.answered(self.began);
        of_host.answered(self.began);
    }

    /// Pauses the destination, for as long as it `asked` if it did.
    pub(super) fn overloaded(self, asked: Option<Duration>, reason: &str) {
        let overload = Overload { job: &self.job, began: self.began, asked, reason };
        let mut state = self.traffic.state.lock();
        let now = Instant::now();
        let (of_url, of_host) = state.loads(self.url);
        if !of_url.is_troubled() {
            of_host.overloaded_urls += 1;
        }
        let mut pause = of_url.overloaded(&overload, now);
        if of_host.overloaded_urls >= URLS_THAT_PAUSE_A_HOST {
            pause = of_host.overloaded(&overload, now);
        }
        drop(state);
        if let Some(pause) = pause.map(format_duration) {
            tracing::warn!(reason, pause, "the receiver is overloaded; pausing its jobs");
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.traffic.state.lock();
        state.in_flight -= 1;
        let (of_url, of_host) = state.loads(self.url);
        for load in [of_url, of_host] {
            load.in_flight -= 1;
            if self.began.elapsed() < PATIENCE {
                load.is_slow = false;
            }
        }
        drop(state);
        self.traffic.slot_freed.notify_waiters();
    }
}

fn host(url: &Url) -> String {
    url.origin().ascii_serialization()
}
