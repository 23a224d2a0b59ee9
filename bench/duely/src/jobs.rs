//! Sending and running jobs, with the feature that the plan names.

use anyhow::{Result, ensure};
use duely::{Duely, Job, Listener, NewJob, Queue, Settings, Topic};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use workload::{Driver, Feature, Message, Plan, Setup, handle};

const QUEUE: &str = "q";
/// The queues that a topic copies to besides.
const OTHER_QUEUES: [&str; 2] = ["q2", "q3"];
const CONCURRENCY: usize = 100;
const BATCH: usize = 100;

pub trait Body: From<Message> + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn handle(&self);
}

impl Body for Message {
    fn handle(&self) {
        handle(self.i, self.due);
    }
}

/// A payload too small for a [`Message`]: the job's number, in ten digits.
#[derive(Serialize, Deserialize)]
pub struct Tiny(u64);

impl Tiny {
    pub const SIZE: usize = 10;
    const FIRST: u64 = 1_000_000_000;
}

impl From<Message> for Tiny {
    fn from(message: Message) -> Self {
        Self(Self::FIRST + message.i)
    }
}

impl Body for Tiny {
    fn handle(&self) {
        handle(self.0 - Self::FIRST, 0);
    }
}

/// Builds a job as the plan says. `$new` is `send`, `publish` or `NewJob::new`, whose results have
/// the same options but no trait in common.
macro_rules! job {
    ($plan:expr, $message:expr, $new:expr) => {{
        let due = $message.due_time();
        let id = $plan.ids.then(|| $message.id());
        let key = $message.i.checked_rem($plan.keys).map(|key| format!("g{key}"));
        let mut job = $new(T::from($message));
        if let Some(due) = due {
            job = job.at(due);
        }
        if let Some(id) = id {
            job = job.id(id);
        }
        if let Some(key) = key {
            job = job.key(key);
        }
        job
    }};
}

pub struct Jobs<T> {
    duely: Duely,
    pub queue: Queue<T>,
    topic: Option<Topic<T>>,
    plan: &'static Plan,
}

/// Limits are too wide to be reached, so that a run shows what it costs to enforce them.
fn settings(feature: Feature) -> Settings {
    let settings = Settings::new();
    match feature {
        Feature::Rate => settings.rate("10000000/1m"),
        Feature::KeyRate => settings.key_rate("100/1m"),
        Feature::Capacity => settings.capacity(10_000_000),
        Feature::Retry => settings.backoff("1ms"),
        Feature::Batch | Feature::Topic => settings,
    }
}

impl<T: Body> Driver for Jobs<T> {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        let duely = Duely::connect(&setup.url).await?;
        let (queue, plan) = (duely.queue(QUEUE), &setup.plan);
        if let Some(feature) = plan.feature {
            queue.declare(settings(feature)).await?;
        }
        let topic = (plan.feature == Some(Feature::Topic)).then(|| duely.topic("t"));
        if let Some(topic) = &topic {
            for queue in [QUEUE].iter().chain(&OTHER_QUEUES) {
                topic.bind(queue).await?;
            }
        }
        Ok(Self { duely, queue, topic, plan })
    }

    async fn caller(&self) -> Result<Self> {
        let Self { duely, queue, topic, plan } = self;
        Ok(Self { duely: duely.clone(), queue: queue.clone(), topic: topic.clone(), plan })
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        match &self.topic {
            Some(topic) => drop(job!(self.plan, message, |body: T| topic.publish(body)).await?),
            None => drop(job!(self.plan, message, |body: T| self.queue.send(body)).await?),
        }
        Ok(())
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        let plan = self.plan;
        let jobs = messages.into_iter().map(move |message| job!(plan, message, NewJob::<T>::new));
        self.queue.send_all(jobs).await?;
        Ok(())
    }

    async fn work(&self) -> Result<()> {
        let listener = match self.plan.feature {
            Some(Feature::Batch) => Listener::batched(QUEUE, BATCH, async |jobs: Vec<Job<T>>| {
                jobs.iter().for_each(|job| job.payload().handle());
            }),
            Some(Feature::Retry) => Listener::new(QUEUE, async |job: Job<T>| {
                if job.attempt() == 1 {
                    // Plain text, as an `anyhow` error may capture a backtrace.
                    return Err("each job fails once");
                }
                job.payload().handle();
                Ok(())
            }),
            _ => Listener::new(QUEUE, async |job: Job<T>| job.payload().handle()),
        };
        crate::listen(&self.duely, listener.concurrency(CONCURRENCY)).await
    }

    async fn stored(&mut self) -> Result<u64> {
        let stored = count(&self.queue).await?;
        if self.topic.is_some() {
            for name in OTHER_QUEUES {
                let copies = count(&self.duely.queue::<T>(name)).await?;
                ensure!(copies == stored, "{name} has {copies} of {stored} copies");
            }
        }
        Ok(stored)
    }

    async fn unsettled(&mut self) -> Result<u64> {
        let counts = self.queue.stats().await?;
        Ok(counts.ready + counts.running)
    }
}

async fn count<T>(queue: &Queue<T>) -> Result<u64> {
    let counts = queue.stats().await?;
    ensure!(counts.dead == 0, "{} jobs are dead", counts.dead);
    Ok(counts.scheduled + counts.ready + counts.running)
}
