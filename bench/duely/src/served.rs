//! Duely through `duely serve`: its API, `/healthz` in the place of a send, and webhook deliveries.

use crate::inspector::{Inspector, Listed};
use crate::job::{self, Body, TOPIC, queue_name};
use crate::library::Library;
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
use workload::{Driver, Feature, Message, Setup};

/// Each claims 100 jobs at a time.
const WORKERS: usize = 4;

pub struct Served<T> {
    setup: &'static Setup,
    library: Library<T>,
    /// Only a caller has one.
    wire: Option<Wire>,
}

static HEALTH_CHECKS: AtomicU64 = AtomicU64::new(0);

/// Connects to the server, which starts on first use.
pub async fn dial(setup: &Setup) -> Result<Wire> {
    static SERVER: OnceCell<(Process, String)> = OnceCell::const_new();
    let start = async || {
        let mut command = crate::cli::duely(setup)?;
        command.args(["serve", "--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
        let mut server = Process::spawn(&mut command);
        let output = BufReader::new(server.child().stdout.take().context("no output")?);
        let line = output.lines().next().context("the server did not start")??;
        anyhow::Ok((server, line.split_once("http://").context("no address")?.1.to_owned()))
    };
    Wire::new(TcpStream::connect(&SERVER.get_or_try_init(start).await?.1).await?)
}

impl<T: Body> Driver for Served<T> {
    async fn connect(setup: &'static Setup) -> Result<Self> {
        Ok(Self { setup, library: Library::connect(setup).await?, wire: None })
    }

    async fn caller(&self) -> Result<Self> {
        let wire = Some(dial(self.setup).await?);
        let library = self.library.caller().await?;
        Ok(Self { setup: self.setup, library, wire })
    }

    async fn send(&mut self, message: Message) -> Result<()> {
        let wire = self.wire.as_mut().context("only a caller sends")?;
        let plan = &self.setup.plan;
        if self.setup.system == "/healthz" {
            HEALTH_CHECKS.fetch_add(1, Relaxed);
            return wire.call("GET /healthz", b"").await.map(drop);
        }
        let request = match plan.feature {
            Some(Feature::Topic) => format!("POST /v1/topics/{TOPIC}/jobs?in=1h"),
            _ => format!("POST /v1/queues/{}/jobs?in=1h", queue_name(message.i % plan.queues)),
        };
        wire.call(&request, &serde_json::to_vec(&message)?).await.map(drop)
    }

    async fn send_all(&mut self, messages: Vec<Message>) -> Result<()> {
        let Some(wire) = &mut self.wire else { return self.library.send_all(messages).await };
        let rows = job::rows::<T>(&self.setup.plan, messages);
        wire.call("POST /v1/queues/q/import", &rows).await.map(drop)
    }

    async fn work(&self) -> Result<()> {
        if self.setup.system.ends_with("/webhook") {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let url = listener.local_addr()?;
            let secret = format!("whsec_{}", "A".repeat(32));
            let table = format!("kind = 'webhook'\nurl = 'http://{url}/'\nsecret = '{secret}'");
            std::fs::write("duely.toml", format!("[queues.q.deliver]\n{table}"))?;
            tokio::spawn(async { receive(listener).await.unwrap() });
            return dial(self.setup).await.map(drop);
        }
        let fails_once = self.setup.plan.feature == Some(Feature::Retry);
        for _ in 0..WORKERS {
            let wire = dial(self.setup).await?;
            tokio::spawn(async move { claim_and_settle::<T>(wire, fails_once).await.unwrap() });
        }
        Ok(())
    }

    async fn stored(&mut self) -> Result<u64> {
        Ok(self.library.stored().await? + HEALTH_CHECKS.load(Relaxed))
    }
}

async fn claim_and_settle<T: Body>(mut wire: Wire, fails_once: bool) -> Result<()> {
    #[derive(Deserialize)]
    struct Claimed {
        payload: String,
        attempt: u32,
        token: String,
    }
    loop {
        let answer = wire.call("POST /v1/queues/q/claim?max=100&wait=20s", b"").await?;
        let mut verdicts = Vec::new();
        for job in serde_json::from_slice::<Page<Claimed>>(answer)?.jobs {
            let fails = fails_once && job.attempt == 1;
            if !fails {
                serde_json::from_str::<T>(&job.payload)?.handle();
            }
            let outcome = if fails { "retry" } else { "done" };
            verdicts.push(json!({ "token": job.token, "outcome": outcome }));
        }
        wire.call("POST /v1/queues/q/settle", &serde_json::to_vec(&verdicts)?).await?;
    }
}

async fn receive(listener: TcpListener) -> Result<()> {
    loop {
        let mut wire = Wire::new(listener.accept().await?.0)?;
        tokio::spawn(async move {
            while let Some(payload) = wire.read().await.unwrap() {
                serde_json::from_slice::<Message>(payload).unwrap().handle();
                wire.acknowledge().await.unwrap();
            }
        });
    }
}

#[derive(Deserialize)]
struct Page<T> {
    jobs: Vec<T>,
    next: Option<String>,
}

impl Inspector for Wire {
    async fn list(&mut self) -> Result<Vec<String>> {
        let first = format!("GET /v1/queues/q/jobs?state=scheduled&limit={}", Self::PAGE);
        let mut ids = Vec::new();
        let mut request = first.clone();
        loop {
            let page: Page<Listed> = serde_json::from_slice(self.call(&request, b"").await?)?;
            ids.extend(page.jobs.into_iter().map(|job| job.id));
            let Some(cursor) = page.next else { return Ok(ids) };
            request = format!("{first}&cursor={cursor}");
        }
    }

    async fn get(&mut self, id: &str) -> Result<()> {
        self.call(&format!("GET /v1/queues/q/jobs/{id}"), b"").await.map(drop)
    }

    async fn reschedule(&mut self, id: &str) -> Result<()> {
        self.call(&format!("PATCH /v1/queues/q/jobs/{id}"), br#"{"in":"2h"}"#).await.map(drop)
    }

    async fn cancel(&mut self, id: &str) -> Result<()> {
        self.call(&format!("DELETE /v1/queues/q/jobs/{id}"), b"").await.map(drop)
    }
}
