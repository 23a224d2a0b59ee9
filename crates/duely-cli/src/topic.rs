//! `duely topic`.

use crate::options::{Global, name};
use crate::send::{NewJob, with_options};
use crate::{output, table};
use anyhow::{Result, ensure};
use duely::Bytes;
use serde::Serialize;

/// Copy each message to several queues
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  duely topic bind orders billing
  duely topic bind orders shipping
  duely topic publish orders '{\"order\": 7}' --in 5s")]
pub(crate) enum Command {
    /// Give a queue a copy of each later message
    Bind(Binding),
    /// Stop copying messages to a queue
    Unbind(Binding),
    /// Send a job to every bound queue, and print its id
    Publish {
        /// The topic
        #[arg(value_parser = name("topic"))]
        topic: String,
        #[command(flatten)]
        job: NewJob,
    },
    /// List the topics and their queues
    List,
}

#[derive(clap::Args, Serialize)]
pub(crate) struct Binding {
    /// The topic
    #[arg(value_parser = name("topic"))]
    topic: String,
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
}

impl Command {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Bind(ref binding @ Binding { ref topic, ref queue }) => {
                global.connect_or_create().await?.topic::<Bytes>(topic).bind(queue).await?;
                output::answer(global, binding, format!("bound {queue} to {topic}"))
            }
            Self::Unbind(ref binding @ Binding { ref topic, ref queue }) => {
                let was_bound = global.connect().await?.topic::<Bytes>(topic).unbind(queue).await?;
                ensure!(was_bound, "queue `{queue}` is not bound to topic `{topic}`");
                output::answer(global, binding, format!("unbound {queue} from {topic}"))
            }
            Self::Publish { topic, job } => {
                let publishing = with_options!(global, job, |duely, payload| {
                    duely.topic::<Bytes>(&topic).publish(payload)
                });
                let published = publishing.await?;
                output::answer(global, &published, &published.id)
            }
            Self::List => {
                let bindings = global.connect().await?.bindings().await?;
                table::print(global, &bindings, "no topics", ["TOPIC", "QUEUE"], |it| {
                    [it.topic.clone(), it.queue.clone()]
                })
            }
        }
    }
}
