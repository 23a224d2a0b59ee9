//! Playing seeds, and shrinking a history that fails.

use crate::driver::Driver;
use crate::features::Theme;
use crate::generate::Generator;
use crate::step::Step;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

/// After this long, a history is shown as short as it has become.
const SHRINKING_TIME: Duration = Duration::from_secs(60);

/// A history whose last step showed a difference.
struct Failure {
    steps: Vec<Step>,
    difference: anyhow::Error,
}

/// Panics at the first seed on which a store differs from the model.
pub(crate) async fn search(urls: &[&str], theme: Theme, usual_seeds: Range<u64>) {
    for seed in chosen_seeds().unwrap_or(usual_seeds) {
        let mut generator = Generator::new(theme, seed);
        if let Err(failure) = play(urls, |driver| generator.next(&driver.model)).await {
            let failure = shrink(urls, failure).await;
            panic!("seed {seed} fails:\n{failure}");
        }
    }
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("DUELY_MODEL_SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    Some(range.expect("DUELY_MODEL_SEEDS is a range such as 0..1000"))
}

async fn play(
    urls: &[&str],
    mut next_step: impl FnMut(&Driver<'_>) -> Option<Step>,
) -> Result<(), Failure> {
    let mut driver = Driver::new(urls).await.expect("the store opens");
    let mut steps = Vec::new();
    while let Some(step) = next_step(&driver) {
        let taken = driver.take(&step).await;
        steps.push(step);
        if let Err(difference) = taken {
            return Err(Failure { steps, difference });
        }
    }
    Ok(())
}

async fn replay(urls: &[&str], steps: Vec<Step>) -> Result<(), Failure> {
    let mut steps = steps.into_iter();
    play(urls, |_| steps.next()).await
}

/// Leaves out ever shorter runs of steps, for as long as the rest still fails.
async fn shrink(urls: &[&str], mut failure: Failure) -> Failure {
    let began = Instant::now();
    for run in [16, 8, 4, 2, 1, 1] {
        let mut start = 0;
        while start + run < failure.steps.len() && began.elapsed() < SHRINKING_TIME {
            let mut steps = failure.steps.clone();
            steps.drain(start..start + run);
            match replay(urls, steps).await {
                Err(shorter) => failure = shorter,
                Ok(()) => start += run,
            }
        }
    }
    let joined = join_waits(&failure.steps);
    replay(urls, joined).await.err().unwrap_or(failure)
}

fn join_waits(steps: &[Step]) -> Vec<Step> {
    let mut joined = Vec::new();
    for step in steps {
        match (joined.last_mut(), step) {
            (
                Some(Step::Wait(sum) | Step::WaitUnseen(sum)),
                Step::Wait(it) | Step::WaitUnseen(it),
            ) => {
                *sum += it;
            }
            _ => joined.push(step.clone()),
        }
    }
    joined
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            writeln!(f, "    {step:?}")?;
        }
        write!(f, "{:#}", self.difference)
    }
}
