//! Listeners that send Duely's jobs onward: to webhooks, chat robots and RabbitMQ.
//!
//! A [`Delivery`] posts each job of a queue to a webhook or a robot, at the pace that the receiver
//! allows. With the `relay` feature, a `Relay` delays messages for applications that publish to
//! RabbitMQ.
//!
//! ```no_run
//! use duely_deliver::{Delivery, Kind};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let duely = duely::Duely::connect("sqlite://duely.db").await?;
//! let robots = Delivery::new(Kind::DingTalk).to("ops", std::env::var("OPS_ROBOT_URL")?);
//!
//! duely.queue::<String>("alerts").send("the disk is full").key("ops").await?;
//! duely.worker().listen(robots.listener("alerts", ".".as_ref())?).run_until_signal().await?;
//! # Ok(()) }
//! ```

mod allow;
mod delivery;
mod error;
mod escape;
mod http;
#[cfg(feature = "relay")]
mod relay;
mod robot;
mod route;
mod secret;
mod signing;
mod template;
mod webhook;

pub use delivery::{Delivery, Kind};
pub use error::Error;
#[cfg(feature = "relay")]
pub use relay::Relay;
pub use route::{Route, URL_HEADER, check_distinct};
