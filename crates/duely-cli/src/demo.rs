//! `duely demo`.

use crate::options::Global;
use crate::output;
use crate::stop::Stop;
use anyhow::Result;
use duely::{Duely, Job, Listener};
use std::time::{Duration, SystemTime};

/// Each job's delay in milliseconds, and its payload.
const JOBS: [(u64, &str); 5] = [
    (3500, "close order 7"),
    (500, "send the welcome mail"),
    (2000, "remind Ana of her plan"),
    (1250, "check the payment"),
    (2750, "call the webhook"),
];

pub(crate) async fn run(global: &Global) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let duely = Duely::connect(format!("sqlite://{}/demo.db", folder.path().display())).await?;
    let queue = duely.queue::<String>("demo");
    let json = global.json;
    let say = |text: &str| if json { Ok(()) } else { output::line(text) };

    say("Sending five jobs to a temporary SQLite store:")?;
    for (delay, payload) in JOBS {
        queue.send(payload).after(Duration::from_millis(delay)).await?;
        say(&format!("  duely send demo '{payload}' --in {delay}ms"))?;
    }

    say("")?;
    say("A worker sleeps until each is due:")?;
    let stop = Stop::default();
    let faults = stop.clone();
    let handler = move |job| {
        show(&job, json).unwrap_or_else(|error| faults.fail(error));
        std::future::ready(())
    };
    let listener = Listener::new("demo", handler).stop_after(JOBS.len() as u64);
    stop.run(duely.worker().listen(listener), std::future::pending::<()>()).await?;

    say("")?;
    say("Now your own: duely send mail hello --in 3s && duely recv mail --count 1")
}

fn show(job: &Job<String>, json: bool) -> Result<()> {
    let late = match SystemTime::now().duration_since(job.due()) {
        Ok(late) => late.as_secs_f64() * 1000.0,
        Err(early) => early.duration().as_secs_f64() * -1000.0,
    };
    let payload = job.payload();
    if json {
        return output::json_lines([serde_json::json!({ "payload": payload, "late_ms": late })]);
    }
    let delay = job.due().duration_since(job.sent_at())?.as_secs_f64();
    output::line(format!("  after {delay:.2} s  {payload:<24}{late:.1} ms late"))
}
