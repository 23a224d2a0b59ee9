use duely::testing::Harness;
use duely::{Duely, Job, listener};

use crate::shapes::Log;

#[listener(topic = "orders")]
async fn bill(_: Job<u32>) {}

#[listener]
#[cfg(false)]
async fn compiled_out(_: Job<Missing>) {}

#[tokio::test]
async fn discover_finds_listeners_in_any_module_or_function() -> anyhow::Result<()> {
    #[listener]
    async fn found_in_a_function(_: Job<String>) {}

    let mut test = Harness::new().await?;
    let duely = test.duely().clone();
    test.start(duely.worker().state(Log::default()).state("prefix").discover()).await?;
    duely.topic::<u32>("orders").publish(7).await?;
    duely.queue::<String>("found_in_a_function").send("x").await?;
    duely.queue::<String>("greetings").send("x").await?;
    assert_eq!(test.run_due().await?, 3);
    assert_eq!(bill::queue(&duely).name(), "orders.bill");
    Ok(())
}

#[tokio::test]
async fn a_missing_state_is_a_start_up_error_that_names_its_type() -> anyhow::Result<()> {
    let worker = Duely::connect("memory://").await?.worker().state("prefix").discover();
    let error = worker.run_until(std::future::pending::<()>()).await.unwrap_err();
    assert!(error.to_string().contains("State<attribute::shapes::Log>"), "{error}");
    Ok(())
}
