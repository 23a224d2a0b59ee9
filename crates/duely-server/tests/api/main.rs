//! The API over real connections, on SQLite, PostgreSQL and Redis.

mod access;
mod client;
mod input;
mod jobs;
mod moving;
mod queues;
mod records;
mod work;

/// Runs each `async fn(Api)` as a test on each kind of store.
macro_rules! on_each_store {
    ($($test:ident),+ $(,)?) => {
        mod memory {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::client::Api::open("memory://").await).await;
            }
        )+}

        mod postgres {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::client::Api::open(&duely_testbed::Postgres::shared_url()).await).await;
            }
        )+}

        mod redis {$(
            #[tokio::test]
            async fn $test() {
                let redis = duely_testbed::Redis::start();
                super::$test(crate::client::Api::open(&redis.url()).await).await;
            }
        )+}
    };
}
use on_each_store;
