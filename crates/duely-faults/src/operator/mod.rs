//! An operator who acts on the queues beside the live workers.
//!
//! It runs in the run's own process. So it meets the faults of the network and the store, but is
//! never killed, and always finishes what it began.

mod bulk;
mod common;
mod pause;
mod suspects;

use crate::history::Log;
use crate::injector::Injector;
use crate::workload::connect;
use anyhow::{Result, ensure};
use common::Operator;
use fastrand::Rng;

#[derive(Clone, Copy)]
enum Scenario {
    Cancel,
    Postpone,
    BringForward,
    Retry,
    Pause,
    MakeSuspects,
}

/// Plays every scenario in turn, round after round, until the faults are over. It always finishes
/// the first round, so that even the shortest run has each scenario.
pub(crate) async fn operate(url: &str, log: &Log, rng: Rng, injector: &Injector<'_>) -> Result<()> {
    use Scenario::*;
    let round = [Cancel, Postpone, BringForward, Retry, Pause, MakeSuspects];
    let mut operator = Operator::new(connect(url, false).await?, log, rng);
    let mut played = 0;
    while played < round.len() || !injector.is_over() {
        ensure!(!injector.is_out_of_time(), "time ran out in the first round");
        // One that a fault has spoiled gives the checker nothing to hold, so it is played again.
        if play(&mut operator, round[played % round.len()]).await? {
            played += 1;
        }
    }
    Ok(())
}

async fn play(operator: &mut Operator<'_>, scenario: Scenario) -> Result<bool> {
    match scenario {
        Scenario::Cancel => bulk::cancel(operator).await,
        Scenario::Postpone => bulk::postpone(operator).await,
        Scenario::BringForward => bulk::bring_forward(operator).await,
        Scenario::Retry => bulk::retry(operator).await,
        Scenario::Pause => pause::pause_and_resume(operator).await,
        Scenario::MakeSuspects => suspects::make_suspects(operator).await,
    }
}
