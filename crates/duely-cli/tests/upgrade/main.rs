//! Upgrades: the released binary beside today's, and today's beside a later one.

/// Makes a test on each of the named stores from each function that takes a `Store`.
macro_rules! on_stores {
    ([$($store:ident),+]: $tests:tt) => {$(
        on_stores!($store: $tests);
    )+};
    ($store:ident: [$($test:ident),+ $(,)?]) => {
        mod $store {$(
            // The tests block while a command runs, and connections must go on meanwhile.
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn $test() {
                super::$test(&crate::store::Store::$store()).await
            }
        )+}
    };
}

mod binary;
mod cost;
mod fence;
mod interrupted;
mod later_release;
mod rabbitmq;
mod server;
mod store;
mod survival;
mod time_travel;
mod traffic;
mod turnstile;
