//! Real servers for Duely's tests, on free loopback ports.
//!
//! Every `start` blocks until its server is ready, and may be called inside an async test. A
//! server and its folder go when it is dropped or when the test process ends. Anything unexpected
//! panics.
//!
//! | Variable | Names |
//! |---|---|
//! | `DUELY_TEST_REDIS` | A `redis-server` or `valkey-server`, instead of the one on `PATH` |
//! | `DUELY_TEST_POSTGRES` | PostgreSQL's `bin` folder, instead of Debian's |
//! | `DUELY_TEST_RABBITMQ` | RabbitMQ's `sbin` folder, instead of Debian's |

mod cluster;
mod endpoint;
mod folder;
mod port;
mod postgres;
mod process;
mod proxy;
mod rabbitmq;
mod redis_server;
mod robot;
mod sentinel;
mod server;
mod tls;
mod twemproxy;
mod wait;

pub use cluster::Cluster;
pub use endpoint::{Endpoint, Request, Response};
pub use port::free_port;
pub use postgres::{PgBouncer, Postgres};
pub use process::Process;
pub use proxy::Proxy;
pub use rabbitmq::RabbitMq;
pub use redis_server::Redis;
pub use robot::{Post, Robot, Vendor};
pub use sentinel::Sentinel;
pub use tls::Certificates;
pub use twemproxy::Twemproxy;
pub use wait::{eventually, wait_until};
