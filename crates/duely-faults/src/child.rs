//! The start of a sender or worker process.

use crate::history::Log;
use crate::role::Role;
use crate::workload::connect;
use crate::{sender, worker};
use anyhow::Result;

/// Sends or works, as the role says, until the run ends this process.
pub fn play(role: &Role) -> Result<()> {
    // Jobs fail on purpose here, and a warning for each would bury the rest.
    let filter = tracing_subscriber::EnvFilter::new("warn,duely::worker::floor=off");
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).init();
    // Tokio would swallow a panic in a task, and the run must notice it.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(101)
    }));
    fastrand::seed(role.seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let log = Log::create(&role.folder, role.number)?;
        let duely = connect(&role.url, role.on_broker).await?;
        if role.sends {
            sender::send(role, duely, log).await
        } else {
            worker::work(role, duely, log).await
        }
    })
}
