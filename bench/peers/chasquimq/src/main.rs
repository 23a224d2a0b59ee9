//! chasquimq, on the settings that measured best for it.

use anyhow::Result;
use chasquimq::{Bytes, Consumer, ConsumerConfig, Job, Producer, ProducerConfig};
use futures::future::try_join_all;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Builder;
use workload::{Driver, Due, Message, Setup, drive, handle, now, serve};

const BATCH: usize = 1024;

struct Chasquimq {
    producer: Arc<Producer<Message>>,
    /// Only for counting.
    redis: redis::Connection,
    setup: &'static Setup,
}

impl Chasquimq {
    fn new(producer: Arc<Producer<Message>>, setup: &'static Setup) -> Result<Self> {
        Ok(Self { producer, redis: redis::Client::open(&*setup.url)?.get_connection()?, setup })
    }

    async fn add(&self, message: Message) -> Result<()> {
        match message.due_time() {
            Some(due) if self.setup.plan.ids => {
                self.producer.add_at_with_id(message.id(), due, message).await?
            }
            Some(due) => self.producer.add_at(due, message).await?,
            None => self.producer.add(message).await?,
        };
        Ok(())
    }
}

impl Driver for Chasquimq {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        let config = ProducerConfig { queue_name: "q".into(), pool_size: 1, ..Default::default() };
        Self::new(Arc::new(Producer::connect(&setup.url, config).await?), setup)
    }

    async fn caller(&self) -> Result<Self> {
        Self::new(self.producer.clone(), self.setup)
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        self.add(message).await
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        // Its bulk call takes one delay for the whole batch. Concurrent single calls are pipelined.
        let due = messages[0].due;
        if self.setup.plan.ids || messages.iter().any(|message| message.due != due) {
            try_join_all(messages.into_iter().map(|message| self.add(message))).await?;
        } else {
            let delay = Duration::from_millis(due.saturating_sub(now() as u64));
            self.producer.add_in_bulk(delay, messages).await?;
        }
        Ok(())
    }

    async fn work(&self) -> Result<()> {
        let config = ConsumerConfig {
            queue_name: "q".into(),
            concurrency: 100,
            batch: BATCH,
            ack_batch: BATCH,
            delayed_promote_batch: BATCH,
            delayed_poll_interval_ms: 1,
            events_enabled: false,
            run_scheduler: false,
            ..Default::default()
        };
        let consumer = Consumer::<Message>::new(self.setup.url.clone(), config);
        let handler = |job: Job<Message>| async move {
            handle(job.payload.i, job.payload.due);
            Ok(Bytes::new())
        };
        tokio::spawn(async move { consumer.run(handler, Default::default()).await.unwrap() });
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        let mut counts = redis::pipe();
        counts.cmd("ZCARD").arg("{chasqui:q}:delayed").cmd("XLEN").arg("{chasqui:q}:stream");
        Ok(counts.query::<Vec<u64>>(&mut self.redis)?.iter().sum())
    }
}

/// One thread is faster, except on undelayed jobs.
fn runtime(setup: &Setup) -> Builder {
    match setup.plan.due {
        Due::Now => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    }
}

fn main() -> Result<()> {
    serve(runtime, drive::<Chasquimq>)
}
