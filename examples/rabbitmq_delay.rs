//! An HTTP endpoint whose text reaches a listener 5 seconds later. The broker alone does the
//! waiting, in a durable queue with a TTL, so a restart of this program or of the broker loses nothing.
//!
//! Run it with `cargo run --example rabbitmq_delay`, beside a RabbitMQ on this machine, and then
//! `curl -d hello http://127.0.0.1:8080/send`. `DUELY_STORE` names another store, and `LISTEN`
//! another address.

use axum::{Router, extract::State, http::StatusCode, routing::post};
use duely::{Duely, Job, Queue, listener};
use tokio::net::TcpListener;

#[listener(queue = "messages", delay = "5s")]
async fn receive(job: Job<String>) {
    let waited = job.sent_at().elapsed().unwrap_or_default().as_secs_f64();
    println!("received {:?} as {} after {waited:.1} s", job.payload(), job.id());
}

/// Answers with the job's id, which is also the message's correlation id.
async fn send(State(queue): State<Queue<String>>, text: String) -> (StatusCode, String) {
    match queue.send(text).await {
        Ok(sent) => (StatusCode::ACCEPTED, sent.id),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let setting = |name, default: &str| std::env::var(name).unwrap_or(default.into());
    let duely = Duely::connect(setting("DUELY_STORE", "amqp://127.0.0.1")).await?;
    let socket = TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("POST to http://{}/send", socket.local_addr()?);

    let app = Router::new().route("/send", post(send)).with_state(receive::queue(&duely));
    tokio::select! {
        served = axum::serve(socket, app) => served?,
        worked = duely.worker().discover().run_until_signal() => worked?,
    }
    Ok(())
}
