//! `import`, `recv` and `export`, each timed from the start of its process to the end.

use crate::Stock;
use anyhow::{Result, ensure};
use serde_json::json;
use std::time::Instant;
use workload::{Figures, Message, Setup, Task, figures};

pub async fn measure(setup: &Setup) -> Result<Figures> {
    let (stock, plan, mut command) = (Stock::open(setup).await?, setup.plan, crate::duely(setup)?);
    let messages = (0..plan.jobs).map(|i| Message::new(i, 0, plan.payload));
    let (lines, left) = if plan.task == Task::Send {
        let rows =
            messages.map(|message| format!("{}\n", json!({ "in": "1h", "payload": message })));
        std::fs::write("jobs.jsonl", rows.collect::<String>())?;
        command.args(["import", "q", "jobs.jsonl", "--json"]);
        (1, plan.jobs)
    } else if plan.task == Task::Export {
        stock.add(messages).await?;
        command.args(["export", "q"]);
        (plan.jobs, plan.jobs)
    } else {
        stock.add(messages).await?;
        command.args(["recv", "q", "--count", &plan.jobs.to_string()]);
        (plan.jobs, 0)
    };

    let start = Instant::now();
    let output = command.output()?;
    let rate = plan.jobs as f64 / start.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let found = (str::from_utf8(&output.stdout)?.lines().count() as u64, stock.count().await?);
    ensure!(found == (lines, left), "lines printed and jobs left are {found:?}");
    Ok(figures([("rate", rate)]))
}
