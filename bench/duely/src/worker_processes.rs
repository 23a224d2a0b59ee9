//! Workers in processes of their own. Each is this driver again, and tells the first which jobs
//! it ran.

use crate::job::{CONCURRENCY, QUEUE};
use anyhow::{Context, Result};
use duely::{Duely, Job, Listener};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use workload::{Figures, Message, Setup, handle, now};

const IS_CHILD: &str = "BENCH_WORKER_PROCESS";
/// What a child writes first, once it listens.
const LISTENING: u64 = u64::MAX;

pub fn is_child() -> bool {
    std::env::var_os(IS_CHILD).is_some()
}

pub async fn start(count: usize) -> Result<()> {
    for _ in 0..count {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args().skip(1)).env(IS_CHILD, "1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut ran = BufReader::new(child.stdout.take().context("no output")?);
        ran.read_u64().await?;
        tokio::spawn(async move {
            let _child = child;
            while let Ok(i) = ran.read_u64().await {
                handle(i, 0);
            }
        });
    }
    Ok(())
}

/// Works until the first driver ends.
pub async fn work(setup: &Setup) -> Result<Figures> {
    static RAN: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    let note = |i: u64| RAN.lock().unwrap().extend(i.to_be_bytes());
    let listener = Listener::new(QUEUE, move |job: Job<Message>| {
        // The driver exits on a panic, which fails the run.
        assert!(now() >= job.payload().due as f64, "a job ran early");
        note(job.payload().i);
        async {}
    });
    crate::listen(&Duely::connect(&setup.url).await?, [listener.concurrency(CONCURRENCY)]).await?;
    note(LISTENING);
    tokio::spawn(async {
        let _ = tokio::io::stdin().read_u8().await;
        std::process::exit(0);
    });
    let mut output = tokio::io::stdout();
    loop {
        let ran = std::mem::take(&mut *RAN.lock().unwrap());
        output.write_all(&ran).await?;
        output.flush().await?;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
