//! Looking for whatever may lose jobs or keep them from running.

use crate::model::time::Rfc3339;
use crate::{Duely, ErrorKind, Finding, Queue, Result};
use duely_syntax::format_duration;
use futures_util::{StreamExt, stream};
use std::time::Duration;

/// A queue that was read this recently is probably between two deploys.
const RESTART: Duration = Duration::from_secs(60);

impl Duely {
    /// Checks the store, and looks for queues whose due jobs nobody reads.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> duely::Result<()> {
    /// # let duely = duely::Duely::connect("memory://").await?;
    /// duely.queue::<String>("mail").send("welcome").await?;
    /// let findings = duely.doctor().await?;
    /// let worst = findings.iter().max_by_key(|finding| finding.level).unwrap();
    /// assert_eq!((worst.level, &*worst.subject), (duely::Level::Problem, "queue mail"));
    /// # Ok(()) }
    /// ```
    pub async fn doctor(&self) -> Result<Vec<Finding>> {
        let mut findings = self.0.store.examine().await?;
        match self.queues().await {
            Ok(names) => findings.extend(self.examine_queues(names).await),
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            Err(error) => findings.push(unreadable("queues", error)),
        }
        Ok(findings)
    }

    async fn examine_queues(&self, names: Vec<String>) -> Vec<Finding> {
        let count = names.len();
        let examining = stream::iter(names).map(|name| async move {
            let subject = format!("queue {name}");
            let result = examine_queue(&self.queue(name), &subject).await;
            result.unwrap_or_else(|error| Some(unreadable(&subject, error)))
        });
        let found: Vec<_> = examining.buffered(16).filter_map(std::future::ready).collect().await;
        if !found.is_empty() {
            return found;
        }
        let found = format!("{count} checked; none is paused, or has due jobs and no worker.");
        vec![Finding::ok("queues", found)]
    }
}

async fn examine_queue(queue: &Queue<()>, subject: &str) -> Result<Option<Finding>> {
    let counts = queue.stats().await?;
    let due = match counts.ready {
        1 => "1 job is due".into(),
        ready => format!("{ready} jobs are due"),
    };
    if counts.paused {
        let advice = "Resume it, unless that is meant.";
        return Ok(Some(Finding::warning(subject, format!("It is paused, and {due}."), advice)));
    }
    let Some(oldest) = counts.oldest_due else { return Ok(None) };
    let workers = queue.workers().await?;
    if workers.iter().any(|worker| worker.is_listening(counts.at)) {
        return Ok(None);
    }
    let seen = workers.first().map(|worker| worker.seen);
    let since = seen.map_or("yet".into(), |seen| format!("since {}", Rfc3339(seen)));
    let waited = counts.at.duration_since(oldest).unwrap_or_default().as_secs();
    let waited = format_duration(Duration::from_secs(waited));
    let found = format!("{due}, the oldest for {waited}, and no worker has listened {since}.");
    let advice = "Start a worker on it, or check that it uses this store, namespace and name.";
    Ok(Some(match seen.is_some_and(|seen| seen + RESTART > counts.at) {
        true => Finding::warning(subject, found, advice),
        false => Finding::problem(subject, found, advice),
    }))
}

fn unreadable(subject: &str, error: crate::Error) -> Finding {
    Finding::problem(subject, format!("Cannot be read: {error}"), "Mend the store, and ask again.")
}
