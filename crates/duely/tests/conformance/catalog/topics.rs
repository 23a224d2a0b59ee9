//! Bindings across deploys.

use crate::prelude::*;

async fn topics(fixture: &Clocked) -> Vec<String> {
    let bindings = fixture.duely.bindings().await.expect("the bindings");
    bindings.into_iter().map(|binding| binding.topic).collect()
}

#[apply(every_catalog)]
async fn a_deploy_changes_or_removes_its_listeners_binding_and_no_other(fixture: Clocked) {
    fixture.duely.topic::<String>("by-hand").bind("jobs").await?;
    let deploy = async |options: fn(Listener) -> Listener| {
        fixture.listen(options).await.stop().await;
        topics(&fixture).await
    };
    assert_eq!(deploy(|it| it.topic("old")).await, ["by-hand", "old"]);
    assert_eq!(deploy(|it| it.topic("old")).await, ["by-hand", "old"]);
    assert_eq!(deploy(Listener::guest).await, ["by-hand", "old"]);
    assert_eq!(deploy(|it| it.topic("new")).await, ["by-hand", "new"]);
    assert_eq!(deploy(|it| it).await, ["by-hand"]);
}

#[apply(every_catalog)]
async fn only_a_worker_that_starts_drops_the_old_binding(fixture: Clocked) {
    let listener = |topic| Listener::new("jobs", async |_: Job<String>| {}).topic(topic);
    fixture.work(listener("old")).await.stop().await;
    let mistaken = fixture.duely.worker().listen(listener("no spaces"));
    refused(mistaken.run_until(async {}).await, ErrorKind::Invalid, &["no spaces"]);
    listener("new").queue::<String>(&fixture.duely).send("from a producer").await?;
    assert_eq!(topics(&fixture).await, ["new", "old"]);
    fixture.work(listener("new")).await.stop().await;
    assert_eq!(topics(&fixture).await, ["new"]);
}
