//! `duely queue`.

use crate::options::{Global, Matching, name};
use crate::setting_flags::SettingFlags;
use crate::usage::usage;
use crate::{output, table, text};
use anyhow::{Result, ensure};
use duely::{Bytes, Queue, Setting, Settings, Source};
use serde_json::json;
use std::collections::BTreeMap;
use std::io::{IsTerminal, stderr, stdin};

/// Set, show, pause or empty a queue
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  duely queue set alerts --key-rate 20/1m --key-gap 500ms
  duely queue unset alerts key-gap
  duely queue purge alerts --state dead")]
pub(crate) enum Command {
    /// Set values, which win over those that code declares; `off` lifts a limit
    Set {
        #[command(flatten)]
        of: Named,
        #[command(flatten)]
        values: Box<SettingFlags>,
    },
    /// Show each setting, and who chose it
    Show(Named),
    /// Take back values that were set
    Unset {
        #[command(flatten)]
        of: Named,
        /// The settings, such as key-rate
        #[arg(required = true, value_name = "SETTING")]
        settings: Vec<String>,
    },
    /// Start no more jobs; running ones finish, and sends are still accepted
    Pause(Named),
    /// End a pause
    Resume(Named),
    /// Remove jobs for good, dead and done ones too
    Purge(Purge),
}

#[derive(clap::Args)]
pub(crate) struct Named {
    /// The queue
    #[arg(value_parser = name("queue"))]
    queue: String,
}

#[derive(clap::Args)]
pub(crate) struct Purge {
    #[command(flatten)]
    of: Named,
    #[command(flatten)]
    matching: Matching,
    /// Do not ask first on a terminal
    #[arg(long, short)]
    yes: bool,
}

impl Command {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Set { of, values } => {
                let settings = values.settings();
                if settings == Settings::new() {
                    return Err(usage("give at least one setting, such as --rate 20/1m"));
                }
                settings.check()?;
                let queue = global.queue_or_create(&of.queue).await?;
                queue.set(settings).await?;
                show(global, &queue).await
            }
            Self::Show(of) => show(global, &global.queue(&of.queue).await?).await,
            Self::Unset { of, settings } => {
                unset(global, &global.queue(&of.queue).await?, &settings).await
            }
            Self::Pause(Named { queue }) => {
                global.queue_or_create(&queue).await?.pause().await?;
                let json = json!({ "queue": queue, "paused": true });
                output::answer(global, json, format!("paused {queue}"))
            }
            Self::Resume(Named { queue }) => {
                global.queue(&queue).await?.resume().await?;
                let json = json!({ "queue": queue, "paused": false });
                output::answer(global, json, format!("resumed {queue}"))
            }
            Self::Purge(purge) => purge.run(global).await,
        }
    }
}

/// Fails if a setting keeps a value that code declares, since the user meant to be rid of it.
async fn unset(global: &Global, queue: &Queue<Bytes>, names: &[String]) -> Result<()> {
    let mut named = queue.settings().await?;
    named.retain(|setting| names.iter().any(|name| name.replace('-', "_") == setting.name));
    queue.unset(names).await?;

    let mut staying = Vec::new();
    for setting in &named {
        match setting.source {
            Source::Operator => {}
            Source::Default => output::note(format!(
                "`{}` was not set, and stays at its default, {}",
                setting.name, setting.value
            )),
            _ => staying.push(why_it_stays(queue.name(), setting)),
        }
    }
    if staying.len() < named.len() {
        show(global, queue).await?;
    }
    ensure!(staying.is_empty(), "{}", staying.join("; "));
    Ok(())
}

fn why_it_stays(queue: &str, setting: &Setting) -> String {
    let Setting { name, value, source, .. } = setting;
    let declarer = match source {
        Source::Listener => "the queue's listener",
        _ => "a config file or a program's `declare`",
    };
    let command = match (*name, value.as_str()) {
        ("paused", "true") => format!("resume {queue}"),
        ("paused", _) => format!("pause {queue}"),
        _ => format!("set {queue} --{} VALUE", name.replace('_', "-")),
    };
    format!(
        "`{name}` stays {value}: no operator set it, and it is declared by {declarer}; change it \
         there, or override it with `duely queue {command}`"
    )
}

async fn show(global: &Global, queue: &Queue<Bytes>) -> Result<()> {
    let all = queue.settings().await?;
    if global.json {
        let values: BTreeMap<_, _> = all.iter().map(|it| (it.name, &it.value)).collect();
        let sources: BTreeMap<_, _> = all.iter().map(|it| (it.name, it.source)).collect();
        let json = json!({ "queue": queue.name(), "settings": values, "sources": sources });
        return output::json_lines([json]);
    }
    let rows = all.into_iter().map(|it| [it.name.into(), it.value, text::word(it.source)]);
    table::print_rows("no settings", ["SETTING", "VALUE", "SOURCE"], rows.collect())
}

impl Purge {
    async fn run(self, global: &Global) -> Result<()> {
        let queue = global.queue(&self.of.queue).await?;
        if !self.yes && stdin().is_terminal() && stderr().is_terminal() {
            let name = queue.name();
            let jobs = self.matching.describe();
            output::note(format!("Remove {jobs} of queue {name} for good? [y/N]"));
            let reply = stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(&*reply.trim().to_lowercase(), "y" | "yes"), "nothing was removed");
        }
        crate::change::report(global, "purged", queue.purge(&self.matching.filter()).await?)
    }
}
