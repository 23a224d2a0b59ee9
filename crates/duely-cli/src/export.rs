//! `duely export`.

use crate::options::{Global, Matching, name};
use crate::output;
use anyhow::Result;
use futures_util::StreamExt;
use tokio::sync::mpsc;

/// How many of the export's pieces may wait to be written.
const READ_AHEAD: usize = 4;

/// Print jobs whole as JSON Lines, for `duely import`, secret headers included
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely export orders --state dead > dead.jsonl
  duely export orders | duely --store redis://127.0.0.1 import orders -")]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    #[command(flatten)]
    matching: Matching,
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let mut export = global.queue(&self.queue).await?.export(&self.matching.filter());
        let (pieces, mut unwritten) = mpsc::channel(READ_AHEAD);
        // A write blocks, so the store is read by a task of its own.
        let reading = tokio::spawn(async move {
            while let Some(piece) = export.next().await {
                if pieces.send(piece).await.is_err() {
                    break;
                }
            }
        });
        while let Some(piece) = unwritten.recv().await {
            output::json_text(str::from_utf8(&piece?)?)?;
        }
        Ok(reading.await?)
    }
}
