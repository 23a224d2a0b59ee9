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
use anyhow::Result;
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

/// Plays every scenario in turn, round after round, until the run is over.
pub(crate) async fn operate(url: &str, log: &Log, rng: Rng, injector: &Injector<'_>) -> Result<()> {
    use Scenario::*;
    let mut operator = Operator::new(connect(url, false).await?, log, rng);
    loop {
        for scenario in [Cancel, Postpone, BringForward, Retry, Pause, MakeSuspects] {
            // One that a fault has spoiled gives the checker nothing to hold, so it is played again.
            let mut conclusive = false;
            while !conclusive {
                if injector.is_over() {
                    return Ok(());
                }
                conclusive = play(&mut operator, scenario).await?;
            }
        }
        injector.stop_awaiting_operator();
    }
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
