//! Publishing, always mandatory and confirmed.

use super::layout::Destination;
use super::link::{Link, REDECLARE_PAUSE, TIMEOUT, ask};
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

const ALARM: &str = "RabbitMQ has blocked publishers, as it is short of memory or disk";

pub(super) struct Parcel {
    pub destination: Destination,
    pub properties: BasicProperties,
    pub payload: Bytes,
}

/// How long to wait for confirms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    /// A caller is waiting, and an error serves it better than a hang.
    Limited,
    /// As long as the connection lives. Giving up would mean publishing twice.
    Endless,
}

impl Link {
    /// Answers for each parcel: `Full` if its queue refused it, and `NotFound` if a topic has no
    /// queue. A queue that was deleted is declared again.
    pub(super) async fn publish(
        &self,
        parcels: &[Parcel],
        patience: Patience,
    ) -> Result<Vec<Result<()>>> {
        let mut answers = self.attempt(parcels.iter().collect(), patience).await?;
        for round in 0.. {
            let may_pass = |error: &Error, destination| match error.kind() {
                ErrorKind::NotFound => round == 0,
                kind => kind == ErrorKind::Full && self.may_be_starting(destination),
            };
            let (failed, again): (Vec<_>, Vec<_>) = (answers.iter_mut().zip(parcels))
                .filter(|(answer, it)| {
                    answer.as_ref().is_err_and(|error| may_pass(error, &it.destination))
                })
                .unzip();
            if again.is_empty() {
                break;
            }
            let is_gone = |it: &&Parcel| {
                !matches!(it.destination, Destination::Topic(_))
                    && !self.may_be_starting(&it.destination)
            };
            let pause = if again.iter().any(is_gone) {
                REDECLARE_PAUSE
            } else {
                Duration::from_millis(50) * round
            };
            tokio::time::sleep(pause).await;
            let retried = self.attempt(again, patience).await;
            for (index, answer) in failed.into_iter().enumerate() {
                *answer = retried.as_ref().map_err(Error::clone).and_then(|it| it[index].clone());
            }
        }
        Ok(answers)
    }

    async fn attempt(&self, parcels: Vec<&Parcel>, patience: Patience) -> Result<Vec<Result<()>>> {
        let connection = self.publishing().await?;
        if connection.status().blocked() {
            return Err(Error::new(ErrorKind::Full, ALARM));
        }
        let destinations: HashSet<_> = parcels.iter().map(|parcel| &parcel.destination).collect();
        let mut refused = HashMap::new();
        for &destination in &destinations {
            match self.ensure(destination).await {
                Err(error) if error.kind() == ErrorKind::Store => {
                    _ = refused.insert(destination, error)
                }
                other => other?,
            }
        }
        let channel = self.confirming(&connection).await?;
        let welcome = parcels.iter().copied().filter(|it| !refused.contains_key(&it.destination));
        let confirms = tokio::select! {
            confirms = self.write(&channel, welcome) => confirms.map_err(|error| error.to_string()),
            cause = give_up(&connection), if patience == Patience::Limited => Err(cause.into()),
        };
        let confirms = confirms.map_err(|cause| {
            destinations.iter().for_each(|destination| self.forget(destination));
            let message =
                format!("RabbitMQ did not confirm, and may or may not have acted: {cause}");
            Error::new(ErrorKind::Uncertain, message)
        })?;
        self.idle.lock().push(channel);

        // lapin hands a returned message to whichever confirm comes next, not to its own. So a
        // batch has its channel to itself, and a return counts against all that went its way.
        let acks: Vec<_> = confirms.iter().map(Confirmation::is_ack).collect();
        let returns = confirms.into_iter().filter_map(Confirmation::take_message);
        let returned: Vec<_> = returns.map(|it| it.delivery.routing_key).collect();
        let mut acks = acks.into_iter();
        let answer = |Parcel { destination, .. }: &Parcel| {
            refused.get(destination).cloned().map_or(Ok(()), Err)?;
            let name = || destination.name(&self.namespace);
            if acks.next() != Some(true) {
                // A topic's other queues have their copy, and sending again would double those.
                let is_topic = matches!(destination, Destination::Topic(_));
                let kind = if is_topic { ErrorKind::Uncertain } else { ErrorKind::Full };
                Err(Error::new(kind, format!("RabbitMQ has no room in {}", name())))
            } else if !returned.is_empty()
                && returned.contains(&destination.route(&self.namespace).1)
            {
                self.forget(destination);
                Err(Error::new(ErrorKind::NotFound, format!("{} leads to no queue", name())))
            } else {
                Ok(())
            }
        };
        Ok(parcels.into_iter().map(answer).collect())
    }

    async fn confirming(&self, connection: &Connection) -> Result<Channel> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(|it| it.status().connected());
        if let Some(channel) = idle {
            return Ok(channel);
        }
        let channel = ask(connection.create_channel()).await?;
        ask(channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(channel)
    }

    async fn write(
        &self,
        channel: &Channel,
        parcels: impl Iterator<Item = &Parcel>,
    ) -> lapin::Result<Vec<Confirmation>> {
        let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
        let mut writes = Vec::new();
        for Parcel { destination, properties, payload } in parcels {
            let (exchange, key) = destination.route(&self.namespace);
            writes.push(channel.basic_publish(
                exchange,
                key,
                mandatory,
                payload,
                properties.clone(),
            ));
        }
        try_join_all(try_join_all(writes).await?).await
    }
}

/// Ends, with the reason, once a confirm is no longer worth waiting for.
async fn give_up(connection: &Connection) -> &'static str {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if connection.status().blocked() {
            return ALARM;
        }
    }
    "it did not answer"
}
