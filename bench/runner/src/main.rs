//! Runs Duely beside its peers, and prints the figures as a Markdown table.

mod chart;
mod install;
mod probe;
mod report;
mod row;
mod rows;
mod server;
mod systems;
mod trial;
mod trials;

use anyhow::{Result, ensure};
use std::process::ExitCode;
use trials::Trials;

const USAGE: &str = "\
usage: bench/run [ROW-PATTERN...] [--runs N] [--alone] [--chart FILE] [--list]

  ROW-PATTERN   run the rows whose name contains this, or, if it ends in $, ends with it
  --runs N      take the median of N runs (3)
  --alone       leave the peers out
  --chart FILE  also draw the rows that have a peer, as SVG
  --list        name the rows, and run nothing";

fn main() -> Result<ExitCode> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    }
    let list = args.contains("--list");
    let alone = args.contains("--alone");
    let runs: usize = args.opt_value_from_str("--runs")?.unwrap_or(3);
    let chart: Option<String> = args.opt_value_from_str("--chart")?;
    ensure!(runs > 0, "--runs must be 1 or more");
    let patterns: Vec<_> =
        args.finish().iter().map(|arg| arg.to_string_lossy().into_owned()).collect();

    let mut rows = rows::all();
    for pattern in &patterns {
        ensure!(
            rows.iter().any(|row| row.matches(pattern)),
            "no row matches `{pattern}`\n\n{USAGE}"
        );
    }
    rows.retain(|row| patterns.is_empty() || patterns.iter().any(|pattern| row.matches(pattern)));
    if list {
        for row in &rows {
            println!("{}", row.name);
        }
        return Ok(ExitCode::SUCCESS);
    }

    if alone {
        for row in &mut rows {
            row.drop_peers();
        }
    }

    let mut trials = Trials::of(&rows);
    trials.install()?;
    for run in 0..runs {
        eprintln!("run {} of {runs}", run + 1);
        // Turning round each time keeps a drift in the machine's speed from favouring one side.
        trials.run_each(run % 2 == 1);
    }
    let measured = report::print(&rows, &trials);
    if let Some(path) = chart {
        std::fs::write(path, chart::svg(&rows, &trials))?;
    }
    Ok(if measured { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
