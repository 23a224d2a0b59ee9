//! What `doctor` says of a broker.

use super::layout::{Destination, Ladder, UNADDRESSED};
use super::link::Link;
use crate::store::record::SUSPECT_LAPSES;
use crate::{Finding, Result};
use duely_amqp::{ALARM, Override, POLICY_ADVICE, find_overrides};

pub(super) async fn examine(link: &Link) -> Result<Vec<Finding>> {
    let ladder = examine_ladder(link).await?;
    let mut findings = examine_publishing(link).await;
    findings.push(ladder);
    findings.extend(examine_unaddressed(link).await?);
    Ok(findings)
}

/// The probe for policies publishes, so it also shows whether the broker takes messages.
async fn examine_publishing(link: &Link) -> Vec<Finding> {
    let overrides = match find_overrides(&link.publisher, &link.prefix()).await {
        Ok(overrides) => overrides,
        Err(_) if link.publisher.is_blocked().await => {
            let advice = "Free some, or raise the broker's limit. Until then sends fail, and \
                          delayed jobs wait.";
            return vec![Finding::problem("broker", format!("{ALARM}."), advice)];
        }
        Err(error) => {
            let found = format!("A trial queue could not be used: {error}");
            let advice = format!("Let this user configure, write and read `^{}/`.", link.prefix());
            return vec![Finding::problem("broker", found, &advice)];
        }
    };
    let mut findings = vec![Finding::ok("broker", "RabbitMQ answers, and takes messages.")];
    if overrides.is_empty() {
        let found = "A trial queue kept its arguments and its messages. A long `message-ttl` or \
                     `expires`, or a high limit, would show only in `rabbitmqctl list_policies`.";
        findings.push(Finding::ok("policies", found));
    }
    for found in overrides {
        findings.push(match found {
            // A job is published again, with a fresh count, by the time that it is a suspect.
            Override::DeliveryLimit(limit) if limit >= SUSPECT_LAPSES => {
                Finding::warning("policies", found, POLICY_ADVICE)
            }
            _ => Finding::problem("policies", found, POLICY_ADVICE),
        });
    }
    findings
}

async fn examine_ladder(link: &Link) -> Result<Finding> {
    let mut stuck = 0;
    for ladder in Ladder::BOTH {
        if let Some(foot) = link.inspect(&Destination::Foot(ladder)).await?
            && foot.consumer_count() == 0
        {
            stuck += foot.message_count();
        }
    }
    if stuck == 0 {
        return Ok(Finding::ok("ladder", "No delayed job is waiting for a worker to move it."));
    }
    let found = format!("No worker is moving delayed jobs, and {stuck} of them need one.");
    Ok(Finding::problem("ladder", found, "Start a worker on any queue of this namespace."))
}

async fn examine_unaddressed(link: &Link) -> Result<Option<Finding>> {
    let dead = link.count(&Destination::Dead(UNADDRESSED.into())).await?;
    if dead == 0 {
        return Ok(None);
    }
    let found = format!("It has {dead} dead: delayed messages that a topic could not pass on.");
    let advice = "List them to see why, and retry or discard them.";
    Ok(Some(Finding::warning(&format!("queue {UNADDRESSED}"), found, advice)))
}
