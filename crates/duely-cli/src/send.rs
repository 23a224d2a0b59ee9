//! `duely send`, and the job that `duely topic publish` takes too.

use crate::header::parse_header;
use crate::options::{Due, Global, name};
use crate::usage::usage;
use crate::{output, text};
use anyhow::{Context, Result, ensure};
use duely::{Bytes, Duely, Outcome, Priority};
use duely_syntax::parse_duration;
use std::ffi::OsString;
use std::io::{IsTerminal, Read, stderr, stdin};
use std::time::Duration;

/// Send one job, and print its id
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely send mail 'hello' --in 90s
  duely send orders '{\"order\": 7}' --id order-7 --at '2027-01-02 15:04:05' --tz Asia/Shanghai
  duely send thumbnails --key user-7 < photo.jpg")]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    #[command(flatten)]
    job: NewJob,
}

#[derive(clap::Args)]
pub(crate) struct NewJob {
    /// The payload; without one, or with -, it is read from stdin
    #[arg(allow_negative_numbers = true)]
    payload: Option<OsString>,
    #[command(flatten)]
    pub due: Due,
    /// Name the job; while the id is taken, sending it again keeps the first job
    #[arg(long, group = "named")]
    pub id: Option<String>,
    /// Derive the id from the key and the payload, so that equal jobs collapse
    #[arg(long, group = "named")]
    pub unique: bool,
    /// If the id is taken, swap that job for this one
    #[arg(long, requires = "named")]
    pub replace: bool,
    /// Jobs with one key run one at a time, in due order
    #[arg(long)]
    pub key: Option<String>,
    /// high, normal or low
    #[arg(long, default_value_t)]
    pub priority: Priority,
    /// Make the job dead if it is still waiting after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub expires_in: Option<Duration>,
    /// Add a header; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    pub headers: Vec<(String, String)>,
    /// If the queue or the key is full, wait this long for room
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait: Option<Duration>,
}

/// Starts a send or a publish, whose builders share their methods but no type, with a `NewJob`.
macro_rules! with_options {
    ($global:expr, $job:expr, |$duely:ident, $payload:ident| $start:expr) => {{
        let job = $job;
        let when = job.due.when($global)?;
        let $duely = $global.connect_or_create().await?;
        let $payload = job.payload(&$duely)?;
        let mut it = $start.priority(job.priority).wait_for_room(job.wait.unwrap_or_default());
        if let Some(when) = when {
            it = it.at(when);
        }
        if let Some(id) = job.id {
            it = it.id(id);
        }
        if let Some(key) = job.key {
            it = it.key(key);
        }
        if let Some(delay) = job.expires_in {
            it = it.expires_in(delay);
        }
        for (name, value) in job.headers {
            it = it.header(name, value);
        }
        if job.unique {
            it = it.unique();
        }
        if job.replace { it.replace() } else { it }
    }};
}
pub(crate) use with_options;

impl NewJob {
    pub(crate) fn payload(&self, duely: &Duely) -> Result<Bytes> {
        match &self.payload {
            Some(text) if text != "-" => return Ok(text.as_encoded_bytes().to_vec().into()),
            None if stdin().is_terminal() => {
                return Err(usage("give a payload, or pipe one in; '' is an empty one"));
            }
            _ => {}
        }
        let limit = duely.max_payload();
        let mut payload = Vec::new();
        stdin().take(limit as u64 + 1).read_to_end(&mut payload).context("cannot read stdin")?;
        ensure!(
            payload.len() <= limit,
            "the payload on stdin is over the limit of {limit} bytes; send a reference to the \
             data, or raise `max_payload` in the store URL"
        );
        Ok(payload.into())
    }
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let sending = with_options!(global, self.job, |duely, payload| {
            duely.queue::<Bytes>(&self.queue).send(payload)
        });
        let sent = sending.await?;
        output::answer(global, &sent, &sent.id)?;
        if !global.json && (sent.outcome != Outcome::Created || stderr().is_terminal()) {
            let due = text::moment(sent.due, &global.zone());
            output::note(format!("{}, due {due}", text::word(sent.outcome)));
        }
        Ok(())
    }
}
