//! A worker in a process of its own, which this binary plays.

use crate::prelude::*;
use duely_testbed::Process;
use std::process::{Command, Stdio};

const STORE: &str = "DUELY_TEST_SIGNALS_STORE";

/// Says on another queue that it has begun, and then never returns.
fn stuck(job: Job<String>) {
    let begun = job.duely().queue::<String>("begun").send("yes").into_future();
    tokio::runtime::Handle::current().block_on(begun).expect("a send");
    loop {
        std::thread::park();
    }
}

#[tokio::test]
async fn only_ctrl_c_ends_the_grace_period_and_does_so_in_spite_of_a_stuck_function()
-> anyhow::Result<()> {
    if let Ok(url) = std::env::var(STORE) {
        let worker = Duely::connect(url).await?.worker().grace(secs(3600));
        let listener = Listener::blocking("jobs", stuck).lease(secs(1)).concurrency(1);
        return Ok(worker.listen(listener).run_until_signal().await?);
    }
    let namespace = crate::stores::sqlite();
    let fixture = Fixture::open(&namespace.url).await;
    fixture.queue.send_all((0..20).map(|_| NewJob::new("later").after(secs(3600)))).await?;
    fixture.send("stuck").await;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("signals::only_ctrl_c").env(STORE, &namespace.url).stdout(Stdio::null());
    let mut process = Process::spawn(&mut command);
    assert_eq!(fixture.duely.queue::<String>("begun").claim(1, secs(120)).await?.len(), 1);

    process.signal("TERM");
    tokio::time::sleep(ms(1200)).await;
    process.signal("TERM");
    tokio::time::sleep(secs(3)).await;
    assert!(process.is_running());
    process.signal("INT");
    assert!(process.wait(secs(120)).success());
    assert_eq!(fixture.queue.claim(1, secs(120)).await?[0].job.attempt, 1);
    assert_eq!(fixture.counts().await, [20, 0, 1, 0, 0]);
    Ok(())
}
