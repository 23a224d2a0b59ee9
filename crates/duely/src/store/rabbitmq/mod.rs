//! The RabbitMQ store. `docs/rabbitmq.md` has its layout, and what it cannot do.

mod dead;
mod inlet;
mod intake;
mod ladder;
mod layout;
mod link;
mod message;
mod properties;
mod publish;
mod session;
mod supply;

use super::*;
use crate::id::{Handle, Spelling};
use crate::queue::unsupported;
use crate::settings::Policy;
use crate::time::system_micros;
use crate::{Finding, Outcome, Priority};
use duely_syntax::{format_duration, parse_duration};
use inlet::{Inlet, Request};
use ladder::Movers;
use layout::{MAX_TTL, Place};
use link::{Link, ask};
use message::Message;
use parking_lot::Mutex;
use publish::Patience;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::sync::{Semaphore, mpsc, oneshot};

pub(super) struct RabbitMq {
    link: Arc<Link>,
    /// How long the broker lets a consumer hold a message.
    consumer_timeout: Duration,
    signals: Arc<Signals>,
    /// A broker has nowhere to keep these. Each comes with its `delay`.
    documents: Mutex<HashMap<String, (Stored, Millis)>>,
    consumers: Mutex<Consumers>,
    listings: dead::Listings,
    /// Each publish to a topic takes a channel, of which a connection has about 2,000.
    publishes: Semaphore,
}

#[derive(Default)]
struct Consumers {
    /// By queue and worker.
    inlets: HashMap<(String, String), mpsc::UnboundedSender<Request>>,
    movers: Option<Movers>,
}

fn now() -> Millis {
    system_micros() / 1000
}

fn instant(time: Millis) -> Instant {
    Instant::now() + Duration::from_micros((time * 1000).saturating_sub(system_micros()))
}

/// There is no shared counter, so each process counts from a random start.
fn serial() -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| fastrand::u64(1..1 << 52).into());
    NEXT.fetch_add(1, Relaxed)
}

impl RabbitMq {
    pub(super) async fn open(address: &Address, clock: Option<Clock>) -> Result<Self> {
        if clock.is_some() {
            let message =
                "RabbitMQ keeps its own time, and cannot follow a test's clock; use memory://";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let [heartbeat, ca_file, consumer_timeout] =
            address.options(["heartbeat", "ca", "consumer_timeout"])?;
        Ok(Self {
            consumer_timeout: parse_duration(consumer_timeout.unwrap_or("30m"))?,
            link: Arc::new(Link::open(address, heartbeat, ca_file).await?),
            signals: Arc::default(),
            documents: Mutex::default(),
            consumers: Mutex::default(),
            listings: dead::Listings::default(),
            publishes: Semaphore::new(64),
        })
    }

    fn document(&self, queue: &str) -> (Stored, Millis) {
        self.documents.lock().get(queue).cloned().unwrap_or_default()
    }

    /// The consumer's task, started if it has none.
    fn inlet(&self, queue: &str, worker: &str) -> mpsc::UnboundedSender<Request> {
        let Consumers { inlets, movers } = &mut *self.consumers.lock();
        let key = (queue.to_owned(), worker.to_owned());
        if let Some(inlet) = inlets.get(&key).filter(|inlet| !inlet.is_closed()) {
            return inlet.clone();
        }
        movers.get_or_insert_with(|| Movers::start(&self.link));
        inlets.retain(|_, inlet| !inlet.is_closed());
        let inlet = Inlet::spawn(self.link.clone(), queue.into(), self.signals.clone());
        inlets.entry(key).or_insert(inlet).clone()
    }
}

/// `now` is in microseconds.
fn message(
    queue: &Arc<str>,
    spelling: Spelling,
    job: Outgoing,
    now: u64,
    delay: Millis,
) -> Message {
    let (due, serial) = (job.due.resolve(now, delay), serial());
    let fresh = || Past { sent_at: now / 1000, attempts: 0, errors: Vec::new(), ended: None };
    let Past { sent_at, attempts, errors, ended } = job.past.map_or_else(fresh, |past| *past);
    let record = Record {
        handle: Handle::Chosen(
            spelling.id(&job.handle.unwrap_or(Handle::Generated { due, serial })),
        ),
        serial,
        due,
        sent_at,
        expires: job.expires.map(|expires| expires.resolve(now, 0)),
        priority: Priority::Normal,
        key: None,
        attempts,
        lapses: 0,
        errors: errors.into(),
        headers: job.headers,
        payload: job.payload,
    };
    Message {
        queue: queue.clone(),
        record,
        died: ended.map(|(_, at)| at),
        origin: Default::default(),
    }
}

/// Where the broker alone can wait out a queue's `delay`.
fn fixed_delay(queue: &Arc<str>, delay: Millis) -> Option<Place> {
    (1..=MAX_TTL).contains(&delay).then(|| Place::Delay(queue.clone(), delay))
}

#[async_trait]
impl Store for RabbitMq {
    async fn send(
        &self,
        queue: &str,
        jobs: Vec<Outgoing>,
        in_order: bool,
    ) -> Result<Vec<Accepted>> {
        let (delay, spelling) =
            (self.document(queue).1, Spelling::new(&self.link.namespace, queue));
        let queue = Arc::from(queue);
        // So that a job on the ladder has somewhere to go, and a mistake there is the sender's.
        self.link.ensure(&Place::Ready(Arc::clone(&queue))).await?;
        let now = system_micros();
        let pack = |job: Outgoing| {
            let is_usual = job.due == Due::Default;
            let mut message = message(&queue, spelling, job, now, delay);
            let Record { due, serial, .. } = message.record;
            let fixed = fixed_delay(&queue, delay).filter(|_| is_usual && message.wake() == due);
            let place = fixed.unwrap_or_else(|| message.place(now / 1000));
            (
                message.parcel(place, true),
                Accepted::Stored { outcome: Outcome::Created, due, serial },
            )
        };
        let (parcels, mut accepted): (Vec<_>, Vec<_>) = jobs.into_iter().map(pack).unzip();
        let answers = self.link.publish(&parcels, Patience::Limited).await?;
        for (index, answer) in answers.iter().enumerate() {
            let Err(error) = answer else { continue };
            // All went out together, so those after a refusal cannot be held back.
            let overtaken = || answers[index..].iter().any(Result::is_ok);
            if error.kind() == ErrorKind::Full && !(in_order && overtaken()) {
                accepted[index] = Accepted::QueueFull;
            } else if answers.iter().any(Result::is_ok) {
                return Err(Error::new(
                    ErrorKind::Uncertain,
                    format!("only some jobs were stored: {error}"),
                ));
            } else {
                return Err(error.clone());
            }
        }
        Ok(accepted)
    }

    async fn exchange(&self, queue: &str, mut request: Exchange) -> Result<Exchanged> {
        let (stored, delay) = self.document(queue);
        let config = (stored.version != request.version).then_some(stored);
        if config.is_some() {
            request.claim.max = 0;
        }
        let (inlet, (caller, reply)) = (self.inlet(queue, &request.worker), oneshot::channel());
        inlet.send(Request::Exchange(request, delay, caller)).ok();
        let reply = reply.await.map_err(|_| link::unavailable("the channel has closed"))??;
        Ok(Exchanged { now: system_micros(), config, ..reply })
    }

    async fn watch(&self, queue: &str) -> Result<Watch> {
        self.link.ensure(&Place::Ready(queue.into())).await?;
        Ok(self.signals.watch(queue))
    }

    async fn config(&self, queue: &str) -> Result<(Stored, Millis)> {
        Ok((self.document(queue).0, now()))
    }

    async fn swap_config(&self, queue: &str, swap: Swap) -> Result<bool> {
        // Declared now, for the clients that publish to it and are not Duely.
        let (name, delay) = (Arc::from(queue), swap.rules.delay);
        self.link.ensure(&fixed_delay(&name, delay).unwrap_or(Place::Ready(name))).await?;
        let mut documents = self.documents.lock();
        let document = documents.entry(queue.into()).or_default();
        let expected = document.0.version == swap.expected;
        if expected {
            *document = (swap.new, delay);
            self.signals.send(queue, Signal::ALL);
        }
        Ok(expected)
    }

    async fn tally(&self, queue: &str, horizons: usize) -> Result<Tally> {
        let [ready, suspects, dead] =
            [Place::Ready, Place::Suspects, Place::Dead].map(|it| it(queue.into()));
        let waiting = self.link.count(&ready).await? + self.link.count(&suspects).await?;
        let dead = self.link.count(&dead).await?;
        Ok(Tally { now: now(), waiting, due_by: vec![waiting; horizons], dead, ..Tally::default() })
    }

    async fn queues(&self) -> Result<Vec<String>> {
        Err(cannot_list("queues", "name the queue, or run `rabbitmqctl list_queues`"))
    }

    async fn bind(&self, topic: &str, queue: &str, bound: bool) -> Result<bool> {
        let places = [Place::Ready(queue.into()), Place::Topic(topic.into())];
        for place in &places {
            self.link.declare(place).await?;
        }
        let [queue, topic] = places.map(|place| place.name(&self.link.namespace));
        let (channel, key, none) =
            (self.link.channel().await?, Default::default(), Default::default());
        match bound {
            true => ask(channel.queue_bind(queue, topic, key, Default::default(), none)).await?,
            false => ask(channel.queue_unbind(queue, topic, key, none)).await?,
        }
        Ok(true)
    }

    async fn bindings(&self, _: Option<&str>) -> Result<Vec<(String, String)>> {
        Err(cannot_list("bindings", "run `rabbitmqctl list_bindings`"))
    }

    async fn examine(&self) -> Result<Vec<Finding>> {
        self.link.channel().await?;
        let found = "RabbitMQ answers. It does not tell a client of its queues or its alarms.";
        Ok(vec![Finding::ok("broker", found)])
    }

    fn catalog(&self) -> Option<&dyn Catalog> {
        None
    }

    fn broker(&self) -> Option<&dyn Broker> {
        Some(self)
    }
}

fn cannot_list(what: &str, way_out: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("RabbitMQ does not list its {what} to a client; {way_out}"),
    )
}

#[async_trait]
impl Broker for RabbitMq {
    fn check(&self, policy: &Policy) -> Result<()> {
        let Rules {
            delay: _,
            rate,
            capacity,
            key_rate,
            key_gap,
            key_capacity,
            keep_done,
            dedupe_for,
            paused,
        } = &policy.rules;
        let settings = [
            ("rate", !rate.is_empty()),
            ("capacity", *capacity > 0),
            ("key_rate", !key_rate.is_empty()),
            ("key_gap", *key_gap > 0),
            ("key_capacity", *key_capacity > 0),
            ("keep_done", *keep_done > 0),
            ("dedupe_for", *dedupe_for > 0),
            ("paused", *paused),
        ];
        if let Some((name, _)) = settings.into_iter().find(|&(_, is_on)| is_on) {
            return Err(unsupported(&format!("the setting `{name}`")));
        }
        if policy.timeout > self.consumer_timeout {
            let [timeout, most] = [policy.timeout, self.consumer_timeout].map(format_duration);
            let message = format!(
                "`timeout` is {timeout}, but RabbitMQ takes a job back after {most}; raise the \
                 broker's `consumer_timeout`, and add it to the URL as in ?consumer_timeout={timeout}"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(())
    }

    async fn publish(&self, topic: &str, job: Outgoing) -> Result<bool> {
        let (spelling, dated) =
            (Spelling::new(&self.link.namespace, topic), job.due != Due::Default);
        let message = message(&topic.into(), spelling, job, system_micros(), 0);
        let parcel = message.parcel(Place::Topic(topic.into()), dated);
        let _turn = self.publishes.acquire().await;
        match self.link.publish(&[parcel], Patience::Limited).await?.remove(0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    async fn scan_dead(&self, queue: &str, after: Cursor, limit: usize) -> Result<Found> {
        self.listings.scan(&self.link, queue, after, limit).await
    }

    async fn act_on_dead(&self, queue: &str, action: Action, id: Option<&str>) -> Result<u64> {
        dead::act(&self.link, queue, action, id).await
    }

    async fn purge_ready(&self, queue: &str) -> Result<u64> {
        let mut count = 0;
        for place in [Place::Ready(queue.into()), Place::Suspects(queue.into())] {
            if self.link.count(&place).await? > 0 {
                let (channel, name) =
                    (self.link.channel().await?, place.name(&self.link.namespace));
                count += u64::from(ask(channel.queue_purge(name, Default::default())).await?);
            }
        }
        Ok(count)
    }

    async fn leave(&self, queue: &str, worker: &str) {
        let (inlet, movers) = {
            let Consumers { inlets, movers } = &mut *self.consumers.lock();
            let inlet = inlets.remove(&(queue.to_owned(), worker.to_owned()));
            (inlet, movers.take_if(|_| inlets.values().all(|inlet| inlet.is_closed())))
        };
        let (caller, left) = oneshot::channel();
        drop(inlet.map(|inlet| inlet.send(Request::Leave(caller))));
        if let Some(movers) = movers {
            movers.stop().await;
        }
        left.await.ok();
    }
}
