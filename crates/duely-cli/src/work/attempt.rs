//! One run of the command.

use super::group::Group;
use anyhow::{Result, bail};
use duely::{Bytes, Job};
use parking_lot::Mutex;
use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};

/// How much of stderr a job's error keeps, in bytes. The store keeps 1,000 in all.
const TAIL: usize = 900;

pub(super) struct Attempt {
    child: Child,
    group: Group,
}

impl Attempt {
    pub(super) fn start(line: &[OsString], job: &Job<Bytes>) -> io::Result<Self> {
        let mut command = Command::new(&line[0]);
        command
            .args(&line[1..])
            .env("DUELY_QUEUE", job.queue())
            // Any text can be an id, but no variable can hold a NUL.
            .env("DUELY_JOB_ID", job.id().replace('\0', "\\0"))
            .env("DUELY_ATTEMPT", job.attempt().to_string())
            .env("DUELY_KEY", job.key().unwrap_or_default())
            .env("DUELY_IDEMPOTENCY_KEY", job.idempotency_key())
            .stdin(Stdio::piped())
            .stderr(Stdio::piped());
        let group = Group::around(&mut command)?;
        Ok(Self { child: command.spawn()?, group })
    }

    pub(super) async fn finish(self, job: &Job<Bytes>) -> Result<()> {
        let Self { mut child, group } = self;
        let tail = Arc::default();
        let payload = job.payload().clone();
        // Each pipe has its own task, as a command may write before it reads, or never read.
        let feeding = child.stdin.take().map(|mut stdin| {
            tokio::spawn(async move { stdin.write_all(&payload).await }).abort_handle()
        });
        let passing = child.stderr.take().map(|it| tokio::spawn(pass_on(it, Arc::clone(&tail))));
        let status = tokio::select! {
            biased;
            status = child.wait() => {
                group.release().await;
                status?
            }
            () = job.cancelled() => group.stop(&mut child).await?,
        };
        if let Some(feeding) = feeding {
            feeding.abort();
        }
        if let Some(passing) = passing {
            // What the command left in the background may hold stderr open for ever.
            tokio::time::timeout(Duration::from_millis(250), passing).await.ok();
        }
        if status.success() {
            return Ok(());
        }
        let status = status.code().map_or(status.to_string(), |code| format!("exit status {code}"));
        let tail = String::from_utf8_lossy(&tail.lock()).into_owned();
        let start = tail.ceil_char_boundary(tail.len().saturating_sub(TAIL));
        match tail[start..].trim_start_matches(char::REPLACEMENT_CHARACTER).trim() {
            "" => bail!("{status}"),
            said => bail!("{status}: {said}"),
        }
    }
}

/// Copies a command's stderr to ours, and keeps its end in `tail`.
async fn pass_on(mut from: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        {
            let mut tail = tail.lock();
            tail.extend(&buffer[..length]);
            let excess = tail.len().saturating_sub(TAIL);
            tail.drain(..excess);
        }
        tokio::task::block_in_place(|| {
            io::Write::write_all(&mut io::stderr(), &buffer[..length]).ok()
        });
    }
}
