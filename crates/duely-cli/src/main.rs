//! The `duely` command.

mod change;
mod completions;
mod config_file;
mod demo;
mod doctor;
mod exit;
mod export;
mod header;
mod import;
mod inspect;
mod options;
mod output;
mod queue;
mod recv;
mod schedule;
mod schema;
mod secrets;
mod send;
mod serve;
mod setting_flags;
mod stats;
mod stop;
mod table;
mod text;
mod topic;
mod usage;
mod work;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use options::Global;

/// Delayed jobs and rate-limited delivery, on SQLite, PostgreSQL, Redis or RabbitMQ
#[derive(Parser)]
#[command(name = "duely", version, max_term_width = 100)]
#[command(after_help = "Examples:
  duely demo
  duely send mail 'hello' --in 90s
  duely work mail -- ./send-mail.sh
  duely stats --watch")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Send(send::Args),
    Import(import::Args),
    Recv(recv::Args),
    Work(work::Args),
    Get(inspect::Get),
    Why(inspect::Why),
    List(inspect::List),
    Export(export::Args),
    Cancel(change::Cancel),
    Reschedule(change::Reschedule),
    Retry(change::Retry),
    Stats(stats::Stats),
    Keys(stats::Keys),
    Workers(stats::Workers),
    #[command(subcommand)]
    Queue(queue::Command),
    #[command(subcommand)]
    Schedule(schedule::Command),
    #[command(subcommand)]
    Topic(topic::Command),
    /// Check the store, and find queues that nobody reads; exits 1 on a problem
    Doctor,
    Serve(serve::Args),
    Schema(schema::Args),
    Completions(completions::Args),
    /// Watch a few jobs fire on time, on a temporary store
    Demo,
}

#[tokio::main]
async fn main() {
    let Cli { command, global } =
        Cli::try_parse().unwrap_or_else(|error| exit::refuse(&error, Cli::command()));
    output::start_log(global.json && matches!(command, Command::Serve(_)));
    exit::with(run(command, global).await)
}

async fn run(command: Command, global: Global) -> Result<()> {
    match command {
        Command::Send(args) => args.run(&global).await,
        Command::Import(args) => args.run(&global).await,
        Command::Recv(args) => args.run(&global).await,
        Command::Work(args) => args.run(&global).await,
        Command::Get(args) => args.run(&global).await,
        Command::Why(args) => args.run(&global).await,
        Command::List(args) => args.run(&global).await,
        Command::Export(args) => args.run(&global).await,
        Command::Cancel(args) => args.run(&global).await,
        Command::Reschedule(args) => args.run(&global).await,
        Command::Retry(args) => args.run(&global).await,
        Command::Stats(args) => args.run(&global).await,
        Command::Keys(args) => args.run(&global).await,
        Command::Workers(args) => args.run(&global).await,
        Command::Queue(command) => command.run(&global).await,
        Command::Schedule(command) => command.run(&global).await,
        Command::Topic(command) => command.run(&global).await,
        Command::Doctor => doctor::run(&global).await,
        Command::Serve(args) => args.run(&global).await,
        Command::Schema(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
        Command::Demo => demo::run(&global).await,
    }
}
