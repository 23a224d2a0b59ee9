//! Builds the drivers and fetches Redis, each only when a chosen row needs it.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

/// chasquimq needs 8.6 or later, and every system runs on the same build.
const REDIS_PACKAGE: &str = "redis-server=8.8";

/// A path under `bench/`.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Duely,
    /// Built with Duely's driver, so that both have the same AMQP client.
    Cascade,
    /// The `duely` command, which Duely's driver runs.
    Binary,
    /// A package in `peers/`.
    Peer(&'static str),
    Node,
    Bun,
}

impl Program {
    pub fn install(self) -> Result<()> {
        match self {
            Self::Duely | Self::Cascade => build("Cargo.toml", "duely-driver"),
            Self::Binary => {
                build("../Cargo.toml", "duely-cli")?;
                Self::Duely.install()
            }
            Self::Peer(package) => build("peers/Cargo.toml", package),
            Self::Node | Self::Bun => run(&mut Command::new(path("peers/js/install"))),
        }
    }

    pub fn command(self) -> Command {
        let built = |package| Command::new(path(".cache/target/release").join(package));
        let mut interpreter = match self {
            Self::Duely | Self::Binary => return built("duely-driver"),
            Self::Cascade => return built("cascade"),
            Self::Peer(package) => return built(package),
            Self::Node => Command::new("node"),
            Self::Bun => Command::new(path("peers/js/node_modules/.bin/bun")),
        };
        interpreter.arg(path("peers/js/driver.js"));
        interpreter
    }
}

/// The Redis server: the one that `BENCH_REDIS` names, or else conda-forge's.
pub fn redis() -> Result<PathBuf> {
    if let Some(server) = std::env::var_os("BENCH_REDIS") {
        return Ok(server.into());
    }
    let prefix = path(".cache/redis");
    let server = prefix.join("bin/redis-server");
    if !server.exists() {
        let mut create = Command::new("micromamba");
        create
            .args([
                "create",
                "-qy",
                "--override-channels",
                "-c",
                "conda-forge",
                REDIS_PACKAGE,
                "-p",
            ])
            .arg(prefix);
        run(&mut create)
            .context("install micromamba, or set BENCH_REDIS to a redis-server of 8.6 or later")?;
    }
    Ok(server)
}

pub fn beanstalkd() -> Result<()> {
    if Command::new("beanstalkd").arg("-v").output().is_ok() {
        return Ok(());
    }
    run(Command::new("apt-get").args(["install", "-y", "beanstalkd"]))
        .context("install beanstalkd with the system's package manager")
}

fn build(manifest: &str, package: &str) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--package", package, "--manifest-path"]).arg(path(manifest));
    run(cargo.arg("--target-dir").arg(path(".cache/target")))
}

/// Standard output is kept for the table.
fn run(command: &mut Command) -> Result<()> {
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
