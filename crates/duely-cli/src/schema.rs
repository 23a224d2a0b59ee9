//! `duely schema`.

use crate::usage::usage;

/// Print the SQL that makes Duely's tables on PostgreSQL, for a user who may not make them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  duely schema | psql shop
  duely schema --name timers > migrations/0007_duely.sql")]
pub(crate) struct Args {
    /// The schema that holds them, as in the store's ?schema= [default: duely]
    #[arg(long, value_name = "SCHEMA")]
    name: Option<String>,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        crate::output::write(duely::postgres_schema(self.name.as_deref()).map_err(usage)?)
    }
}
