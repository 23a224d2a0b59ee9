//! Arguments that several commands share.

use crate::config_file::File;
use crate::usage::usage;
use anyhow::{Result, bail};
use clap::Args;
use duely::{Bytes, Duely, Filter, JobState, Queue, When};
use duely_syntax::{check_name, local_zone, parse_duration, parse_time, parse_zone};
use jiff::tz::TimeZone;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) const DEFAULT_STORE: &str = "sqlite://duely.db";

#[derive(Args)]
#[command(next_help_heading = "Global options", about = None, long_about = None)]
pub(crate) struct Global {
    /// Where the jobs are: sqlite://, postgres://, redis:// or amqp:// [default: the config
    /// file's `store`, or sqlite://duely.db]
    #[arg(long, global = true, env = "DUELY_STORE", hide_env_values = true, value_name = "URL")]
    pub store: Option<String>,
    /// The config file; only `serve` reads more than its `store` [default: duely.toml, if there
    /// is one]
    #[arg(long, global = true, env = "DUELY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON, one object a line
    #[arg(long, global = true)]
    pub json: bool,
    /// The zone of times that name none, such as Asia/Shanghai [default: the local zone]
    #[arg(long, global = true, value_name = "ZONE", allow_hyphen_values = true)]
    #[arg(value_parser = zone)]
    pub tz: Option<String>,
}

impl Global {
    pub(crate) fn config_file(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new("duely.toml")).filter(|it| it.exists()))
    }

    /// Opens the store that `duely serve` would, and creates its file if there is none.
    pub(crate) async fn connect_or_create(&self) -> Result<Duely> {
        Ok(Duely::connect(self.store_url()?).await?)
    }

    /// Opens the store for a command that adds nothing to it. A new, empty file would hide that
    /// the command was run in the wrong folder.
    pub(crate) async fn connect(&self) -> Result<Duely> {
        let url = self.store_url()?;
        Duely::check_url(&url)?;
        if let Some(file) = sqlite_file(&url)
            && file.try_exists().is_ok_and(|exists| !exists)
        {
            bail!(
                "there is no store file at {}; name the store with --store or DUELY_STORE, or \
                 send a job to create this one",
                std::path::absolute(file)?.display()
            );
        }
        Ok(Duely::connect(url).await?)
    }

    /// A queue in a store that exists.
    pub(crate) async fn queue(&self, name: &str) -> Result<Queue<Bytes>> {
        Ok(self.connect().await?.queue(name))
    }

    /// A queue in a store that is created if need be.
    pub(crate) async fn queue_or_create(&self, name: &str) -> Result<Queue<Bytes>> {
        Ok(self.connect_or_create().await?.queue(name))
    }

    fn store_url(&self) -> Result<String> {
        let store = match (&self.store, self.config_file()) {
            (None, Some(path)) => File::read(path).and_then(|it| it.store()).map_err(usage)?,
            (store, _) => store.clone(),
        };
        Ok(store.unwrap_or_else(|| DEFAULT_STORE.into()))
    }

    pub(crate) fn zone(&self) -> TimeZone {
        let given = self.tz.as_deref().and_then(|name| parse_zone(name).ok());
        given.unwrap_or_else(local_zone::rules)
    }
}

fn sqlite_file(url: &str) -> Option<&Path> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let file = rest.split('?').next()?;
    scheme.eq_ignore_ascii_case("sqlite").then_some(Path::new(file))
}

/// The queue that was named, or else every queue.
pub(crate) async fn queues(duely: &Duely, name: Option<&str>) -> Result<Vec<Queue<Bytes>>> {
    Ok(match name {
        Some(name) => vec![duely.queue(name)],
        None => duely.queues().await?.iter().map(|name| duely.queue(name)).collect(),
    })
}

fn zone(text: &str) -> Result<String, duely_syntax::Error> {
    parse_zone(text).map(|_| text.into())
}

/// Reads the name of a queue, a topic or a schedule.
pub(crate) fn name(
    kind: &'static str,
) -> impl Fn(&str) -> Result<String, duely_syntax::Error> + Clone {
    move |text| check_name(kind, text).map(|()| text.into())
}

#[derive(Args)]
pub(crate) struct Due {
    /// Due after this long, such as 90s or 1h30m
    #[arg(long = "in", value_name = "DURATION", value_parser = parse_duration)]
    #[arg(allow_hyphen_values = true, conflicts_with = "at")]
    delay: Option<Duration>,
    /// Due at this time: RFC 3339, "2027-01-02 15:04:05", or Unix seconds or milliseconds
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

impl Due {
    pub(crate) fn when(&self, global: &Global) -> Result<Option<When>> {
        Ok(match &self.at {
            Some(text) => Some(parse_time(text, &global.zone()).map_err(usage)?.into()),
            None => self.delay.map(When::from),
        })
    }
}

#[derive(Args)]
pub(crate) struct Matching {
    /// Only jobs in this state: scheduled, ready, running, dead or done
    #[arg(long)]
    pub state: Option<JobState>,
    /// Only jobs with this key
    #[arg(long)]
    key: Option<String>,
}

impl Matching {
    pub(crate) fn filter(&self) -> Filter {
        self.key.iter().fold(Filter::all().state(self.state), Filter::key)
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.state.is_none() && self.key.is_none()
    }

    /// `all dead jobs with key "a"`.
    pub(crate) fn describe(&self) -> String {
        let state = self.state.map(|state| format!(" {state}")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!(" with key {key:?}")).unwrap_or_default();
        format!("all{state} jobs{key}")
    }
}
