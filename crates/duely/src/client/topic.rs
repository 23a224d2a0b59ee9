//! Topics: one message, copied to every queue that is bound.

use crate::client::new_job::{Draft, job_options};
use crate::model::id;
use crate::{Duely, Error, ErrorKind, Payload, Result, Sent};
use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

/// A name that copies each published job to every queue bound to it. Cheap to clone.
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let orders = duely.topic::<u64>("orders");
/// orders.bind("billing").await?;
/// orders.bind("shipping").await?;
/// assert_eq!(orders.publish(&7).await?.queues.len(), 2);
/// # Ok(()) }
/// ```
pub struct Topic<T> {
    duely: Duely,
    name: Arc<str>,
    payload: PhantomData<fn() -> T>,
}

impl<T> Clone for Topic<T> {
    fn clone(&self) -> Self {
        Self { duely: self.duely.clone(), name: self.name.clone(), payload: PhantomData }
    }
}

impl<T> fmt::Debug for Topic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name).finish()
    }
}

impl Duely {
    /// The topic of this name, whose payloads are `T`.
    pub fn topic<T>(&self, name: impl AsRef<str>) -> Topic<T> {
        Topic { duely: self.clone(), name: name.as_ref().into(), payload: PhantomData }
    }

    /// Every topic with each queue that is bound to it, sorted.
    pub async fn bindings(&self) -> Result<Vec<Binding>> {
        let mut bindings = self.0.store.bindings(None).await?;
        bindings.sort();
        Ok(bindings.into_iter().map(|(topic, queue)| Binding { topic, queue }).collect())
    }
}

impl<T> Topic<T> {
    /// Sends a copy to each bound queue, all under one id.
    ///
    /// `Ok` means that every copy is stored. An error names the queues that lack theirs; to finish
    /// the work, publish again with the same id.
    pub fn publish(&self, payload: impl Payload<T>) -> Publishing {
        let draft = Draft::new(payload.encode());
        Publishing { duely: self.duely.clone(), topic: self.name.clone(), draft }
    }

    /// Gives `queue` a copy of each later message, until it is unbound.
    pub async fn bind(&self, queue: &str) -> Result<()> {
        self.duely.queue::<Bytes>(queue).set_bound(&self.name, true).await.map(drop)
    }

    /// Stops copying to `queue`. Returns whether it was bound; RabbitMQ, which does not say,
    /// always gives `true`.
    pub async fn unbind(&self, queue: &str) -> Result<bool> {
        self.duely.queue::<Bytes>(queue).set_bound(&self.name, false).await
    }
}

/// A queue that gets a copy of each of a topic's messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Binding {
    /// The topic's name.
    pub topic: String,
    /// The queue's name.
    pub queue: String,
}

/// A [`Topic::publish`] and its options. Await it to publish.
#[must_use = "nothing is published until this is awaited"]
pub struct Publishing {
    duely: Duely,
    topic: Arc<str>,
    draft: Draft,
}

impl fmt::Debug for Publishing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publishing").field("topic", &self.topic).finish_non_exhaustive()
    }
}

/// What a [`Topic::publish`] stored.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// The id of every copy.
    pub id: String,
    /// Each queue, and what became of its copy. Empty on RabbitMQ, which does not name them.
    pub queues: BTreeMap<String, Sent>,
}

impl Publishing {
    job_options!();

    async fn run(mut self) -> Result<Published> {
        let Self { duely, topic, draft } = &mut self;
        duely_syntax::check_name("topic", topic)?;
        if draft.id.is_none() && !draft.unique && !draft.replace {
            draft.id = Some(id::random());
        }
        if let Some(broker) = duely.0.store.broker() {
            let id = draft.id.clone().unwrap_or_default();
            let job = duely.queue::<Bytes>(&topic).check(draft.clone())?;
            return match broker.publish(topic, job).await? {
                true => Ok(Published { id, queues: BTreeMap::new() }),
                false => Err(unbound(topic)),
            };
        }
        let bindings = duely.0.store.bindings(Some(topic)).await?;
        let copies = bindings.into_iter().map(|(_, name)| {
            let queue = duely.queue::<Bytes>(&name);
            let draft = draft.clone();
            async move { (name, queue.send_draft(draft).await) }
        });
        let mut queues = BTreeMap::new();
        let mut lacking = Vec::new();
        let mut cause = None;
        for (name, result) in join_all(copies).await {
            match result {
                Ok(sent) => {
                    queues.insert(name, sent);
                }
                Err(error) => {
                    lacking.push(name);
                    cause = Some(error);
                }
            }
        }
        let id = queues.values().next().map(|sent| sent.id.clone());
        match (id, cause) {
            (Some(id), None) => Ok(Published { id, queues }),
            (id, Some(cause)) => Err(cause.after_storing(queues.len()).context(format!(
                "topic `{topic}`: no copy{} was stored in {}",
                id.map(|id| format!(" of {id:?}")).unwrap_or_default(),
                lacking.join(", ")
            ))),
            (None, None) => Err(unbound(topic)),
        }
    }
}

fn unbound(topic: &str) -> Error {
    let message =
        format!("no queue is bound to topic `{topic}`; bind one or start a listener on it");
    Error::new(ErrorKind::NotFound, message)
}

impl IntoFuture for Publishing {
    type Output = Result<Published>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
