//! What a handler logs can be traced to its job.

use crate::prelude::*;
use duely::testing::Harness;

#[tokio::test]
async fn each_call_of_a_handler_runs_in_a_span_that_names_its_job() -> anyhow::Result<()> {
    // Global, since a plain function runs on another thread.
    let log = tempfile::NamedTempFile::new()?;
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen()?).with_ansi(false);
    subscriber.with_env_filter("duely::worker=info,conformance=info").without_time().init();

    let mut test = Harness::new().await?;
    let duely = test.duely().clone();
    let later = Listener::new("async", async |_: Job<String>| {
        tokio::task::yield_now().await;
        tracing::info!("traced");
    });
    let plain = Listener::blocking("plain", |_: Job<String>| tracing::info!("traced"));
    test.start(duely.worker().listen(later).listen(plain)).await?;
    for queue in ["async", "plain"] {
        duely.queue::<String>(queue).send("secret").id("x").key("k").await?;
    }
    test.run_due().await?;

    let text = String::from_utf8_lossy(&std::fs::read(log.path())?).into_owned();
    for queue in ["async", "plain"] {
        let line = format!(
            r#"job{{queue="{queue}" id="x" key="k" attempt=1}}: conformance::spans: traced"#
        );
        assert!(text.contains(&line) && !text.contains("secret"), "{text}");
    }
    Ok(())
}
