use crate::rig::{Site, run};
use duely::Duely;
use duely_testbed::eventually;
use serde_json::{Value, json};
use std::time::Duration;

#[tokio::test]
async fn an_expiry_or_none_reads_the_same_in_the_library_the_api_and_the_command() {
    let site = Site::new();
    let url = format!("sqlite://{}", site.folder.path().join("duely.db").display());
    let site = site.variable("DUELY_STORE", &url);
    let queue = Duely::connect(&url).await.unwrap().queue::<String>("q");
    queue.send("job").id("never").await.unwrap();
    queue.send("job").id("soon").expires_in(Duration::from_millis(50)).await.unwrap();
    queue.send("job").id("later").expires_in(Duration::from_secs(3600)).await.unwrap();
    eventually("one expires", async || queue.stats().await.unwrap().dead == 1).await;

    let server = site.start(&[]);
    for (id, lasts, error) in
        [("never", None, None), ("soon", Some(0), Some("expired")), ("later", Some(3600), None)]
    {
        let job = queue.get(id).await.unwrap().unwrap();
        let life = job.expires_at.map(|at| at.duration_since(job.sent_at).unwrap().as_secs());
        assert_eq!((life, job.last_error()), (lasts, error));
        let served = server.get(&format!("/v1/queues/q/jobs/{id}")).await;
        let mut get = site.command(env!("CARGO_BIN_EXE_duely"));
        let printed: Value =
            serde_json::from_str(&run(get.args(["get", "q", id, "--json"])).1).unwrap();
        for field in ["state", "expires_at", "last_error"] {
            assert_eq!([&served[field], &printed[field]], [&json!(job)[field]; 2], "{id} {field}");
        }
        assert_eq!(served["expires_at"].is_null(), lasts.is_none());
    }
}
