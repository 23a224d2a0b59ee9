//! `duely import`.

mod hand_made;
mod ids;
mod redisson;
mod source;

use crate::options::{Global, name};
use crate::{output, text};
use anyhow::{Result, anyhow};
use duely::Imported;
use indicatif::{ProgressBar, ProgressStyle};
use std::path::PathBuf;

/// Send many jobs: from JSON Lines, from an export, or from a hand-made Redis queue
#[derive(clap::Args)]
#[command(after_help = "A row has a payload, and any of: id, unique, replace, once, in, at, key, \
priority, headers, expires_in, expires_at.

Examples:
  echo '{\"id\": \"plan-7\", \"in\": \"1h\", \"payload\": {\"plan\": 7}}' | duely import plans -
  duely import plans plans.jsonl --tz Asia/Shanghai
  duely import plans --from-redis redis://127.0.0.1 --redis-key plan:reminders")]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// A file with one JSON object a line, or - for stdin
    #[arg(required_unless_present = "from_redis", conflicts_with = "from_redis")]
    file: Option<PathBuf>,
    /// Copy a sorted set or a list from this Redis server, which is not changed
    #[arg(long, value_name = "URL", requires = "redis_key")]
    from_redis: Option<String>,
    /// The name of that sorted set or list
    #[arg(long, value_name = "NAME", requires = "from_redis")]
    redis_key: Option<String>,
    /// Read a list from its right end, for one that is filled with LPUSH
    #[arg(long, requires = "from_redis")]
    reverse: bool,
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        // The source is opened first, so that a mistake in it creates no store file.
        let queue;
        let rows = match self.from_redis.zip(self.redis_key) {
            Some((url, key)) => {
                let old_queue = hand_made::open(&url, key, self.reverse)?;
                queue = global.queue_or_create(&self.queue).await?;
                old_queue.rows_for(&queue).await?
            }
            None => {
                let file = source::file(&self.file.unwrap_or_default())?;
                queue = global.queue_or_create(&self.queue).await?;
                file
            }
        };
        let style = ProgressStyle::with_template("{spinner} {human_pos} jobs in {elapsed}")?;
        let bar = ProgressBar::no_length().with_style(style);
        let progress = |so_far: Imported| bar.set_position(so_far.total());
        let imported = queue.import(source::stream(rows), &global.zone(), progress).await;
        bar.finish_and_clear();
        // Whatever its kind, a bad row is no mistake of usage.
        let imported = imported.map_err(|error| anyhow!("{error}"))?;
        let Imported { created, kept, replaced, .. } = imported;
        let total = text::jobs(imported.total());
        let summary = format!("{total}: {created} created, {kept} kept, {replaced} replaced");
        output::answer(global, imported, summary)
    }
}
