//! `duely work`.

mod attempt;
mod group;
#[cfg(unix)]
mod init;

use crate::options::{Global, name};
use crate::stop::Stop;
use anyhow::{Result, anyhow};
use attempt::Attempt;
use duely::{Bytes, Job, Listener};
use std::ffi::OsString;
use std::time::Duration;
use tokio::runtime::Handle;

/// Run a command for each job: exit 0 means done, and any other status is a failed attempt
#[derive(clap::Args)]
#[command(after_help = "The command gets the payload on stdin, and DUELY_QUEUE, DUELY_JOB_ID, \
DUELY_ATTEMPT, DUELY_KEY and DUELY_IDEMPOTENCY_KEY in its environment.

Examples:
  duely work mail -- ./send-mail.sh
  duely work hooks --concurrency 8 -- curl -fsS --data-binary @- http://127.0.0.1:3000/hook")]
pub(crate) struct Args {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
    /// How many commands run at once
    #[arg(long, short, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// How long running commands may take to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "DURATION", default_value = "25s")]
    #[arg(value_parser = duely_syntax::parse_duration)]
    grace: Duration,
    /// The command and its arguments, which no shell reads
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        #[cfg(unix)]
        if std::process::id() == 1 {
            std::process::exit(init::run_worker().await?);
        }
        let command = self.command;
        let stop = Stop::default();
        let runtime = Handle::current();
        let cannot_start = cannot_start(&command[0].to_string_lossy());
        which::which(&command[0])
            .map_err(|_| anyhow!("{cannot_start}: there is no executable file of that name"))?;
        let faults = stop.clone();
        let handler = move |job: Job<Bytes>| match Attempt::start(&command, &job) {
            Ok(attempt) => runtime.block_on(attempt.finish(&job)),
            Err(error) => {
                // That is no fault of the job's, and every other would meet it too.
                faults.fail(anyhow!("{cannot_start}: {error}"));
                Err(duely::hold_key(Duration::ZERO).into())
            }
        };
        // A blocking handler is never dropped, so a job stays ours until its command is gone.
        let listener = Listener::blocking(&self.queue, handler);
        let listener = listener.concurrency(self.concurrency.into()).guest();
        let worker = global.connect_or_create().await?.worker().listen(listener).grace(self.grace);
        stop.run(worker, std::future::pending::<()>()).await
    }
}

fn cannot_start(program: &str) -> String {
    match program.split_once(char::is_whitespace) {
        // This is most often a whole command line in quotes, whose arguments may hold a token.
        Some((start, _)) => format!("cannot start `{start} ...`, which is all one argument"),
        None => format!("cannot start `{program}`"),
    }
}
