//! The command. It also starts itself, as each sender and worker.

use clap::Parser;
use duely_faults::{Plan, Role, play, run};
use std::process::ExitCode;

fn main() -> anyhow::Result<ExitCode> {
    if let Some(role) = Role::of_this_process()? {
        play(&role)?;
        return Ok(ExitCode::SUCCESS);
    }
    let plan = Plan::parse();
    println!("{plan:?}");
    let report = run(&plan, &std::env::current_exe()?)?;
    print!("{report}");
    Ok(if report.broken.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
