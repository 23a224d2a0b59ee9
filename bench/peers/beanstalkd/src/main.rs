//! beanstalkd, through its text protocol, pipelined wherever that helps.

use anyhow::{Context, Result};
use std::io::Write;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use workload::{Driver, Message, Setup, drive, handle, now, serve};

/// More connections measured no faster.
const WORKERS: usize = 4;

struct Beanstalkd {
    stream: BufReader<TcpStream>,
    setup: &'static Setup,
}

impl Beanstalkd {
    /// Reads a line that starts with `expected`, and returns the rest of it.
    async fn reply(&mut self, expected: &str) -> Result<String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).await?;
        let rest = line.strip_prefix(expected).with_context(|| format!("unexpected {line:?}"))?;
        Ok(rest.trim().to_owned())
    }

    async fn body(&mut self, length: &str) -> Result<Vec<u8>> {
        let mut body = vec![0; length.parse::<usize>()? + "\r\n".len()];
        self.stream.read_exact(&mut body).await?;
        Ok(body)
    }

    async fn consume(mut self) -> Result<()> {
        self.stream.write_all(b"reserve\r\n").await?;
        loop {
            let head = self.reply("RESERVED").await?;
            let (id, length) = head.split_once(' ').context("a job has an id and a length")?;
            let message: Message = serde_json::from_slice(&self.body(length).await?)?;
            handle(message.i, message.due);
            self.stream.write_all(format!("delete {id}\r\nreserve\r\n").as_bytes()).await?;
            self.reply("DELETED").await?;
        }
    }
}

impl Driver for Beanstalkd {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        let stream = TcpStream::connect(setup.url.trim_start_matches("beanstalk://")).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), setup })
    }

    async fn caller(&self) -> Result<Self> {
        Self::connect(self.setup).await
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        self.send_all(vec![message]).await
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        let mut puts = Vec::new();
        for message in &messages {
            // Delays are whole seconds. Rounding up keeps jobs from being early.
            let delay = message.due.saturating_sub(now() as u64).div_ceil(1000);
            let body = serde_json::to_string(message)?;
            write!(puts, "put 0 {delay} 60 {}\r\n{body}\r\n", body.len())?;
        }
        self.stream.write_all(&puts).await?;
        for _ in &messages {
            self.reply("INSERTED").await?;
        }
        Ok(())
    }

    async fn work(&self) -> Result<()> {
        for _ in 0..WORKERS {
            let worker = self.caller().await?;
            tokio::spawn(async { worker.consume().await.unwrap() });
        }
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        self.stream.write_all(b"stats\r\n").await?;
        let length = self.reply("OK").await?;
        String::from_utf8(self.body(&length).await?)?
            .lines()
            .filter_map(|line| line.strip_prefix("current-jobs-")?.split_once(": "))
            .filter(|(state, _)| *state != "urgent") // These are also counted as ready.
            .map(|(_, count)| Ok(count.parse::<u64>()?))
            .sum()
    }
}

fn main() -> Result<()> {
    serve(|_| Builder::new_current_thread(), drive::<Beanstalkd>)
}
