//! A fresh folder and, for a system that has one, a fresh server on loopback.

use crate::install;
use anyhow::{Context, Result, ensure};
use std::any::Any;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// What a system keeps its jobs in, with any extra arguments for it.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerKind {
    File,
    Redis(&'static [&'static str]),
    /// Behind a proxy that adds 1 ms to each round trip.
    DistantRedis,
    /// Three Redis primaries.
    Cluster,
    Beanstalkd(&'static [&'static str]),
    RabbitMq,
}

impl ServerKind {
    pub fn install(self) -> Result<()> {
        match self {
            Self::File | Self::RabbitMq => Ok(()),
            Self::Redis(_) | Self::DistantRedis | Self::Cluster => install::redis().map(drop),
            Self::Beanstalkd(_) => install::beanstalkd(),
        }
    }
}

/// A child that ends when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        Ok(Self(child.with_context(|| format!("cannot start {:?}", command.get_program()))?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    pub url: String,
    /// Whatever must live as long as the server.
    _process: Box<dyn Any>,
    folder: TempDir,
}

impl Server {
    pub fn start(kind: ServerKind) -> Result<Self> {
        // Not the system's temporary folder: that may be in memory, where a sync costs nothing.
        let folder = TempDir::with_prefix_in("run-", install::path(".cache"))?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let port = address.port().to_string();
        let (scheme, mut command) = match kind {
            ServerKind::File => {
                let url = format!("sqlite://{}", folder.path().join("jobs.db").display());
                return Ok(Self { url, _process: Box::new(()), folder });
            }
            ServerKind::RabbitMq => {
                let broker = duely_testbed::RabbitMq::start();
                return Ok(Self { url: broker.url(), _process: Box::new(broker), folder });
            }
            ServerKind::DistantRedis => return Self::start_distant(),
            ServerKind::Cluster => return Self::start_cluster(),
            ServerKind::Redis(extra) => {
                let mut redis = Command::new(install::redis()?);
                redis.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
                redis.args(["--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000"]);
                // The default, the port plus 10,000, may be taken or out of range.
                let bus = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
                redis.args(["--cluster-port", &bus.to_string()]).args(extra);
                ("redis", redis)
            }
            ServerKind::Beanstalkd(extra) => {
                let mut beanstalkd = Command::new("beanstalkd");
                beanstalkd.args(["-l", "127.0.0.1", "-p", &port, "-b", "."]).args(extra);
                ("beanstalk", beanstalkd)
            }
        };
        let mut process = Process::start(command.current_dir(&folder).stdout(Stdio::null()))?;
        let deadline = Instant::now() + Duration::from_secs(10);
        while TcpStream::connect(address).is_err() {
            let starting = process.0.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(starting, "the {scheme} server did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Self { url: format!("{scheme}://{address}"), _process: Box::new(process), folder })
    }

    fn start_distant() -> Result<Self> {
        let near = Self::start(ServerKind::Redis(&[]))?;
        let port = near.url.rsplit(':').next().context("no port")?;
        let proxy = duely_testbed::Proxy::start(port.parse()?);
        proxy.delay(Duration::from_millis(1));
        let url = format!("redis://127.0.0.1:{}", proxy.port());
        Ok(Self { url, _process: Box::new((proxy, near._process)), folder: near.folder })
    }

    fn start_cluster() -> Result<Self> {
        let node = || Self::start(ServerKind::Redis(&["--cluster-enabled", "yes"]));
        let nodes = [node()?, node()?, node()?];
        let hosts = nodes.each_ref().map(|node| node.url.replace("redis://", ""));
        let mut create = Command::new(install::redis()?.with_file_name("redis-cli"));
        create.args(["--cluster", "create"]).args(&hosts).arg("--cluster-yes");
        ensure!(create.output()?.status.success(), "redis-cli could not make the cluster");
        let deadline = Instant::now() + Duration::from_secs(30);
        for node in &nodes {
            let mut connection = redis::Client::open(node.url.as_str())?.get_connection()?;
            let mut info = || redis::cmd("CLUSTER").arg("INFO").query::<String>(&mut connection);
            while !info()?.contains("cluster_state:ok") {
                ensure!(Instant::now() < deadline, "the cluster did not come up");
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        let [first, others @ ..] = nodes;
        let url = format!("redis+cluster://{}", hosts.join(","));
        Ok(Self { url, _process: Box::new((first._process, others)), folder: first.folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Takes a copy of another store's files.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        for entry in other.folder().read_dir()? {
            let entry = entry?;
            let copy = self.folder().join(entry.file_name());
            std::fs::copy(entry.path(), &copy)?;
            // Otherwise the first timed sync would pay for the copy.
            std::fs::File::open(copy)?.sync_all()?;
        }
        Ok(())
    }
}
