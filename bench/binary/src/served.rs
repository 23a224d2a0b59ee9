//! `duely serve`: sends, `/healthz` in their place, claims, and webhook deliveries.

use crate::Stock;
use crate::wire::Wire;
use anyhow::{Context, Result};
use duely_testbed::Process;
use serde::Deserialize;
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;
use workload::{Driver, Message, Setup, handle};

/// Each claims 100 jobs at a time.
const WORKERS: usize = 4;

pub struct Served {
    setup: &'static Setup,
    stock: Stock,
    wire: Option<Wire>,
}

static HEALTH_CHECKS: AtomicU64 = AtomicU64::new(0);

/// Connects to the server, which starts on first use.
async fn dial(setup: &Setup) -> Result<Wire> {
    static SERVER: OnceCell<(Process, String)> = OnceCell::const_new();
    let start = async || {
        let mut command = crate::duely(setup)?;
        command.args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
        let mut server = Process::spawn(&mut command);
        let output = BufReader::new(server.child().stdout.take().context("no output")?);
        let line = output.lines().next().context("the server did not start")??;
        anyhow::Ok((server, line.split_once("http://").context("no address")?.1.to_owned()))
    };
    Wire::new(TcpStream::connect(&SERVER.get_or_try_init(start).await?.1).await?)
}

impl Driver for Served {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        Ok(Self { setup, stock: Stock::open(setup).await?, wire: None })
    }

    async fn caller(&self) -> Result<Self> {
        Ok(Self { wire: Some(dial(self.setup).await?), stock: self.stock.clone(), ..*self })
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        let wire = self.wire.as_mut().context("only a caller sends")?;
        if self.setup.system == "/healthz" {
            wire.call("GET /healthz", b"").await?;
            HEALTH_CHECKS.fetch_add(1, Relaxed);
        } else {
            wire.call("POST /v1/queues/q/jobs?in=1h", &serde_json::to_vec(&message)?).await?;
        }
        Ok(())
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        self.stock.add(messages).await
    }

    async fn work(&self) -> Result<()> {
        if self.setup.system.ends_with("/webhook") {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let (url, secret) = (listener.local_addr()?, format!("whsec_{}", "A".repeat(32)));
            let table = format!("kind = 'webhook'\nurl = 'http://{url}/'\nsecret = '{secret}'");
            std::fs::write("duely.toml", format!("[queues.q.deliver]\n{table}"))?;
            tokio::spawn(async { receive(listener).await.unwrap() });
            return dial(self.setup).await.map(drop);
        }
        for _ in 0..WORKERS {
            let wire = dial(self.setup).await?;
            tokio::spawn(async { claim_and_settle(wire).await.unwrap() });
        }
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        Ok(self.stock.count().await? + HEALTH_CHECKS.load(Relaxed))
    }
}

fn run(payload: &[u8]) -> Result<()> {
    let message: Message = serde_json::from_slice(payload)?;
    handle(message.i, message.due);
    Ok(())
}

async fn claim_and_settle(mut wire: Wire) -> Result<()> {
    #[derive(Deserialize)]
    struct Claims {
        jobs: Vec<Claimed>,
    }
    #[derive(Deserialize)]
    struct Claimed {
        payload: String,
        token: String,
    }
    loop {
        let answer = wire.call("POST /v1/queues/q/claim?max=100&wait=20s", b"").await?;
        let Claims { jobs } = serde_json::from_slice(answer)?;
        jobs.iter().try_for_each(|job| run(job.payload.as_bytes()))?;
        let done: Vec<_> =
            jobs.iter().map(|job| json!({ "token": job.token, "outcome": "done" })).collect();
        wire.call("POST /v1/queues/q/settle", &serde_json::to_vec(&done)?).await?;
    }
}

async fn receive(listener: TcpListener) -> Result<()> {
    loop {
        let mut wire = Wire::new(listener.accept().await?.0)?;
        tokio::spawn(async move {
            while let Some(payload) = wire.read().await.unwrap() {
                run(payload).unwrap();
                wire.acknowledge().await.unwrap();
            }
        });
    }
}
