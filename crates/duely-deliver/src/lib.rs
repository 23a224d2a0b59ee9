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
mod destination;
mod error;
mod escape;
mod http;
mod kind;
mod listener;
mod quote;
#[cfg(feature = "relay")]
mod relay;
mod reply;
mod robot;
mod route;
mod secret;
mod signing;
mod template;
mod vendor;
mod webhook;

pub use delivery::Delivery;
pub use error::Error;
pub use kind::Kind;
#[cfg(feature = "relay")]
pub use relay::Relay;
pub use route::{Route, URL_HEADER, check_distinct};
