//! The stores under test. To add one, write its function and name it in one of the two lists.

pub(crate) use crate::rabbitmq::namespace as rabbitmq;
pub(crate) use crate::redis_servers::{cluster, sentinel};
use duely_testbed::{Postgres, Redis};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tempfile::TempDir;

/// Makes a test of `async fn(Fixture)` for each store.
macro_rules! every_store {
    ($($test:tt)+) => {
        crate::stores::every_catalog! { [rabbitmq] $($test)+ }
    };
}

/// Makes a test of `async fn(Fixture)` or `async fn(Clocked)` for each store that can find a job.
macro_rules! every_catalog {
    ([$($broker:ident)*] $($test:tt)+) => {
        crate::stores::tests! { [memory sqlite postgres redis cluster sentinel $($broker)*] $($test)+ }
    };
    ($($test:tt)+) => {
        crate::stores::every_catalog! { [] $($test)+ }
    };
}

pub(crate) fn memory() -> Namespace {
    Namespace::on("memory://")
}

pub(crate) fn sqlite() -> Namespace {
    let folder = TempDir::with_prefix("duely-test-").expect("a temporary folder");
    let namespace =
        Namespace::on(&format!("sqlite://{}", folder.path().join("duely.db").display()));
    Namespace { _folder: Some(folder), ..namespace }
}

pub(crate) fn postgres() -> Namespace {
    static SERVER: LazyLock<Postgres> = LazyLock::new(Postgres::start);
    Namespace::on(&SERVER.url())
}

pub(crate) fn redis() -> Namespace {
    static SERVER: LazyLock<Redis> = LazyLock::new(|| Redis::start_with(&["--appendonly", "no"]));
    Namespace::on(&SERVER.url())
}

/// A namespace that no other test uses.
pub(crate) struct Namespace {
    pub url: String,
    _folder: Option<TempDir>,
}

impl Namespace {
    pub(crate) fn on(server: &str) -> Self {
        static TESTS: AtomicU32 = AtomicU32::new(0);
        let join = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{join}namespace=test{}", TESTS.fetch_add(1, SeqCst));
        Self { url, _folder: None }
    }
}

macro_rules! tests {
    ([$($store:ident)+] $(#[$meta:meta])* async fn $name:ident($fixture:ident: $kind:ident) $body:block) => {
        $(#[$meta])*
        async fn $name($fixture: $kind) -> anyhow::Result<()> {
            $body;
            Ok(())
        }

        mod $name {$(
            #[test]
            fn $store() {
                let namespace = crate::stores::$store();
                let opening = crate::fixture::$kind::open(&namespace.url);
                crate::fixture::run(async { super::$name(opening.await).await });
            }
        )+}
    };
}

pub(crate) use {every_catalog, every_store, tests};
