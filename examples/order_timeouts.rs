//! Two services share a store, each in its own namespace. Each closes the orders that are not
//! paid in time, and calls that off for those that are.
//!
//! Run it with `cargo run --example order_timeouts`. `DUELY_STORE` names another store, such as
//! `redis+cluster://127.0.0.1:7000`.

use duely::{Duely, Job, listener};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
struct Unpaid {
    order: u64,
}

#[listener(queue = "unpaid-orders")]
async fn close(job: Job<Unpaid>) {
    println!("{}: closed unpaid order {}", job.duely().namespace(), job.payload().order);
}

async fn connect(service: &str) -> duely::Result<Duely> {
    let store = std::env::var("DUELY_STORE").unwrap_or("memory://".into());
    let join = if store.contains('?') { '&' } else { '?' };
    Duely::connect(format!("{store}{join}namespace={service}")).await
}

/// A service would go on until its signal; these stop after one order.
async fn serve(service: &Duely) -> duely::Result<()> {
    service.worker().listen(close::listener().stop_after(1)).run_until_signal().await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let shop = connect("shop").await?;
    let tickets = connect("tickets").await?;
    let to_pay = Duration::from_millis(1500);

    // The shop knows a timeout by its content, so a repeated request adds none.
    let unpaid = close::queue(&shop);
    for order in [1, 2, 1] {
        let sent = unpaid.send(Unpaid { order }).after(to_pay).unique().await?;
        println!("shop: timeout for order {order}: {:?}", sent.outcome);
    }
    println!("shop: order 1 is paid: {:?}", unpaid.cancel_unique(Unpaid { order: 1 }).await?);

    // The ticket office names its timeouts. Its orders are not the shop's.
    let unpaid = close::queue(&tickets);
    for order in [1, 2] {
        let sent = unpaid.send(Unpaid { order }).after(to_pay * 2).id(format!("order-{order}"));
        println!("tickets: timeout for order {order}: {:?}", sent.await?.outcome);
    }
    println!("tickets: order 2 is paid: {:?}", unpaid.cancel("order-2").await?);

    tokio::try_join!(serve(&shop), serve(&tickets))?;
    println!("tickets: order 1 is paid too late: {:?}", unpaid.cancel("order-1").await?);
    Ok(())
}
