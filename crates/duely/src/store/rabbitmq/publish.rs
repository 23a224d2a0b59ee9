//! Publishing to destinations that may have to be declared first, or again.

use super::errors::{ask, failure, refusal, unconfirmed};
use super::layout::Destination;
use super::link::{Link, REDECLARE_PAUSE};
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use duely_amqp::reply::{NOT_FOUND, code};
use duely_amqp::{ALARM, Patience, Publication, Receipt};
use lapin::BasicProperties;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// A message that is ready to publish.
pub(super) struct Parcel {
    pub destination: Destination,
    pub properties: BasicProperties,
    pub payload: Bytes,
}

impl Link {
    /// Answers for each parcel: `Full` if its queue refused it, and `NotFound` if a topic has no
    /// queue. A queue that was deleted is declared again.
    pub(super) async fn publish(
        &self,
        parcels: &[Parcel],
        patience: Patience,
    ) -> Result<Vec<Result<()>>> {
        let mut answers = self.publish_once(parcels.iter().collect(), patience).await?;
        for round in 0.. {
            let may_pass = |&index: &usize| match answers[index].as_ref().map_err(Error::kind) {
                Err(ErrorKind::NotFound) => round == 0,
                Err(ErrorKind::Full) => self.may_be_starting(&parcels[index].destination),
                _ => false,
            };
            let failed: Vec<_> = (0..parcels.len()).filter(may_pass).collect();
            if failed.is_empty() {
                break;
            }
            let again: Vec<_> = failed.iter().map(|&index| &parcels[index]).collect();
            let pause = if again.iter().any(|parcel| self.was_deleted(&parcel.destination)) {
                REDECLARE_PAUSE
            } else {
                Duration::from_millis(50) * round
            };
            tokio::time::sleep(pause).await;
            let retried = self.publish_once(again, patience).await;
            let retried = retried.unwrap_or_else(|error| vec![Err(error); failed.len()]);
            for (index, answer) in failed.into_iter().zip(retried) {
                answers[index] = answer;
            }
        }
        Ok(answers)
    }

    /// Whether this destination, which has just failed, is a queue that no longer exists.
    fn was_deleted(&self, destination: &Destination) -> bool {
        !destination.is_topic() && !self.may_be_starting(destination)
    }

    async fn publish_once(
        &self,
        parcels: Vec<&Parcel>,
        patience: Patience,
    ) -> Result<Vec<Result<()>>> {
        // Connecting comes first, since a new connection has everything declared again.
        ask(self.publisher.connection().get()).await?;
        let destinations: HashSet<_> = parcels.iter().map(|parcel| &parcel.destination).collect();
        let mut unusable = HashMap::new();
        for &destination in &destinations {
            match self.ensure(destination).await {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Store => {
                    unusable.insert(destination, error);
                }
                Err(error) => return Err(error),
            }
        }

        let usable = parcels.iter().filter(|parcel| !unusable.contains_key(&parcel.destination));
        let publications: Vec<_> = usable.map(|parcel| self.address(parcel)).collect();
        let mut receipts = self.publisher.publish(&publications, patience).await.into_iter();

        let mut answers = Vec::with_capacity(parcels.len());
        for Parcel { destination, .. } in parcels {
            if let Some(error) = unusable.get(destination) {
                answers.push(Err(error.clone()));
                continue;
            }
            let receipt = receipts.next().expect("each publication has a receipt");
            match self.read_receipt(receipt, destination) {
                Ok(answer) => answers.push(answer),
                Err(error) if answers.iter().any(Result::is_ok) => return Err(unconfirmed(error)),
                Err(error) => return Err(error),
            }
        }
        Ok(answers)
    }

    fn address(&self, parcel: &Parcel) -> Publication {
        let (exchange, routing_key) = parcel.destination.route(&self.namespace);
        let properties = parcel.properties.clone();
        Publication { exchange, routing_key, properties, body: parcel.payload.clone() }
    }

    /// The outer error is the broker's or the connection's, and the inner one is this message's.
    fn read_receipt(&self, receipt: Receipt, destination: &Destination) -> Result<Result<()>> {
        let name = || destination.name(&self.namespace);
        let leads_nowhere = || {
            self.forget(destination);
            Error::new(ErrorKind::NotFound, format!("{} leads to no queue", name()))
        };
        match receipt {
            Receipt::Routed => Ok(Ok(())),
            Receipt::Unroutable => Ok(Err(leads_nowhere())),
            Receipt::Refused(error) if code(&error) == Some(NOT_FOUND) => Ok(Err(leads_nowhere())),
            Receipt::Refused(error) => Ok(Err(refusal(error))),
            Receipt::Nacked if destination.is_topic() => {
                // Sending again would double the other queues' copies, so this is not `Full`.
                let message =
                    format!("a queue of {} has no room; any others have their copy", name());
                Ok(Err(Error::new(ErrorKind::Uncertain, message)))
            }
            Receipt::Nacked => {
                Ok(Err(Error::new(ErrorKind::Full, format!("RabbitMQ has no room in {}", name()))))
            }
            Receipt::Blocked => Err(Error::new(ErrorKind::Full, ALARM)),
            Receipt::Unsent(error) => Err(failure(error)),
            Receipt::Unknown(error) => {
                self.forget(destination);
                Err(unconfirmed(&error).with_source(error))
            }
        }
    }
}
