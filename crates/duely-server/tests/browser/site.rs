//! A server on a store whose clock stands still, far from the browser's.

use crate::browser::Browser;
use axum::Router;
use duely::testing::Clock;
use duely::{Duely, JobInfo, Queue, Settle};
use duely_server::{Auth, Server};
use std::time::{Duration, UNIX_EPOCH};
use tokio::net::TcpListener;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct Site {
    pub duely: Duely,
    /// Starts at 2026-03-02 08:00:00 in the browser's zone.
    pub clock: Clock,
}

impl Site {
    pub(crate) async fn new() -> Self {
        let clock = Clock::at(UNIX_EPOCH + Duration::from_secs(1_772_409_600));
        Self { duely: clock.connect("memory://?namespace=shop").await.unwrap(), clock }
    }

    pub(crate) fn queue(&self, name: &str) -> Queue<String> {
        self.duely.queue(name)
    }

    pub(crate) fn router(&self, auth: Auth) -> Router {
        Server::new(self.duely.clone(), auth).router()
    }

    /// Opens a page, such as `#/workers`, as an admin.
    pub(crate) async fn open(&self, page: &str) -> Browser {
        let port = serve(self.router(Auth::loopback())).await;
        Browser::open(&format!("http://127.0.0.1:{port}/{page}")).await
    }
}

/// Serves until the test ends, and returns the port.
pub(crate) async fn serve(router: Router) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

pub(crate) fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Claims every job that is due, and settles each as `decide` says.
pub(crate) async fn work(queue: &Queue<String>, decide: impl Fn(&JobInfo) -> Settle) {
    let claimed = queue.claim(1000, Duration::ZERO).await.unwrap();
    queue.settle(claimed.iter().map(|it| (&it.token, decide(&it.job)))).await.unwrap();
}
