//! Duely through its library, with the feature that the plan names. The other interfaces load and
//! count their jobs with this too.

use crate::inspector::Inspector;
use crate::job::{self, Body, CONCURRENCY, QUEUE, TOPIC, queue_name};
use crate::worker_processes;
use anyhow::{Result, ensure};
use duely::{Cancel, Duely, Filter, Job, JobState, Listener, NewJob, Queue, Settings, Topic};
use futures::future::try_join_all;
use std::sync::Arc;
use std::time::Duration;
use workload::{Driver, Feature, Message, Setup};

/// The queues that a topic copies to, besides the one that is worked on.
const OTHER_QUEUES: [&str; 2] = ["copy-1", "copy-2"];
const BATCH: usize = 100;

/// Builds a job as the plan says. `$new` is `send`, `publish` or `NewJob::new`, whose results have
/// the same options but no trait in common.
macro_rules! job {
    ($plan:expr, $message:expr, $new:expr) => {{
        let due = $message.due_time();
        let id = $plan.ids.then(|| $message.id());
        let key = job::key($plan, &$message);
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

pub struct Library<T> {
    duely: Duely,
    queues: Arc<[Queue<T>]>,
    topic: Option<Topic<T>>,
    setup: &'static Setup,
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

impl<T: Body> Library<T> {
    fn listener(&self, queue: &Queue<T>) -> Listener {
        let queue = queue.name();
        let listener = match self.setup.plan.feature {
            Some(Feature::Batch) => Listener::batched(queue, BATCH, async |jobs: Vec<Job<T>>| {
                for job in jobs {
                    job.payload().handle();
                }
            }),
            Some(Feature::Retry) => Listener::new(queue, async |job: Job<T>| {
                if job.attempt() == 1 {
                    // Plain text, as an `anyhow` error may capture a backtrace.
                    return Err("each job fails once");
                }
                job.payload().handle();
                Ok(())
            }),
            _ => Listener::new(queue, async |job: Job<T>| job.payload().handle()),
        };
        listener.concurrency(CONCURRENCY)
    }
}

impl<T: Body> Driver for Library<T> {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        let duely = Duely::connect(&setup.url).await?;
        let plan = &setup.plan;
        let queues: Arc<[_]> = (0..plan.queues).map(|i| duely.queue(queue_name(i))).collect();
        if let Some(feature) = plan.feature {
            queues[0].declare(settings(feature)).await?;
        }
        let topic = (plan.feature == Some(Feature::Topic)).then(|| duely.topic(TOPIC));
        if let Some(topic) = &topic {
            for queue in [QUEUE].iter().chain(&OTHER_QUEUES) {
                topic.bind(queue).await?;
            }
        }
        Ok(Self { duely, queues, topic, setup })
    }

    async fn caller(&self) -> Result<Self> {
        let Self { duely, queues, topic, setup } = self;
        Ok(Self { duely: duely.clone(), queues: queues.clone(), topic: topic.clone(), setup })
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        let plan = &self.setup.plan;
        let queue = &self.queues[(message.i % plan.queues) as usize];
        match &self.topic {
            Some(topic) => {
                job!(plan, message, |body: T| topic.publish(body)).await?;
            }
            None => {
                job!(plan, message, |body: T| queue.send(body)).await?;
            }
        }
        Ok(())
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        let plan = &self.setup.plan;
        let share = messages.len().div_ceil(self.queues.len());
        let mut jobs = messages.into_iter().map(|message| job!(plan, message, NewJob::<T>::new));
        for queue in self.queues.iter() {
            queue.send_all(jobs.by_ref().take(share)).await?;
        }
        Ok(())
    }

    async fn work(&self) -> Result<()> {
        match self.setup.plan.processes {
            0 => crate::listen(&self.duely, self.queues.iter().map(|it| self.listener(it))).await,
            count => worker_processes::start(count).await,
        }
    }

    async fn stored(&mut self) -> Result<u64> {
        let stored = try_join_all(self.queues.iter().map(count)).await?.iter().sum();
        if self.topic.is_some() {
            for name in OTHER_QUEUES {
                let copies = count(&self.duely.queue::<T>(name)).await?;
                ensure!(copies == stored, "{name} has {copies} of {stored} copies");
            }
        }
        Ok(stored)
    }

    async fn unsettled(&mut self) -> Result<u64> {
        let counts = try_join_all(self.queues.iter().map(Queue::stats)).await?;
        Ok(counts.iter().map(|counts| counts.ready + counts.running).sum())
    }
}

async fn count<T>(queue: &Queue<T>) -> Result<u64> {
    let counts = queue.stats().await?;
    ensure!(counts.dead == 0, "{} jobs are dead", counts.dead);
    Ok(counts.scheduled + counts.ready + counts.running)
}

impl<T> Inspector for Library<T> {
    async fn list(&mut self) -> Result<Vec<String>> {
        let scheduled = Filter::all().state(JobState::Scheduled);
        let mut ids = Vec::new();
        let mut cursor = None;
        loop {
            let page = self.queues[0].list(&scheduled, cursor.as_deref(), Self::PAGE).await?;
            ids.extend(page.jobs.into_iter().map(|job| job.id));
            cursor = page.next;
            if cursor.is_none() {
                return Ok(ids);
            }
        }
    }

    async fn get(&mut self, id: &str) -> Result<()> {
        ensure!(self.queues[0].get(id).await?.is_some(), "{id} was not found");
        Ok(())
    }

    async fn reschedule(&mut self, id: &str) -> Result<()> {
        Ok(self.queues[0].reschedule(id, Duration::from_secs(7200)).await.map(drop)?)
    }

    async fn cancel(&mut self, id: &str) -> Result<()> {
        ensure!(self.queues[0].cancel(id).await? == Cancel::Cancelled, "{id} was not cancelled");
        Ok(())
    }
}
