//! What slow clients cost a server.

use crate::rig::Site;
use duely_testbed::eventually;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

const IMPORTS: usize = 60;

/// An import of one very long row, whose client then stays connected.
struct Upload {
    stream: TcpStream,
    /// The spaces in the row that are still to be sent.
    padding: &'static [u8],
}

impl Upload {
    /// Sends as much of the row as the server takes, and not its end.
    async fn start(address: String, mut padding: &'static [u8]) -> Self {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let start = "POST /v1/queues/slow/import HTTP/1.1\r\nhost: localhost\r\n\
                     content-length: 100000000\r\n\r\n{\"payload\": 1";
        stream.write_all(start.as_bytes()).await.unwrap();
        let writing = timeout(Duration::from_secs(2), stream.write_all_buf(&mut padding));
        writing.await.unwrap_or(Ok(())).unwrap();
        Self { stream, padding }
    }

    async fn end_row(mut self) -> TcpStream {
        self.stream.write_all(self.padding).await.unwrap();
        self.stream.write_all(b"}\n").await.unwrap();
        self.stream
    }
}

#[tokio::test]
async fn trickling_imports_share_a_bounded_memory_and_hold_up_no_other_request() {
    let site = Site::new();
    let mut server = site.start(&[]);
    let address = server.url.trim_start_matches("http://").trim_end_matches('/').to_owned();
    let before = server.process.peak_rss();
    let padding: &[u8] = vec![b' '; 6 << 20].leak();
    let starting = (0..IMPORTS).map(|_| Upload::start(address.clone(), padding));
    let uploads = JoinSet::from_iter(starting).join_all().await;

    assert_eq!(server.post("/v1/queues/quick/import", r#"{"payload": 1}"#).await.0, 200);
    assert_eq!(server.post("/v1/queues/quick/jobs", "x".repeat(1 << 20)).await.0, 201);

    let _connected = JoinSet::from_iter(uploads.into_iter().map(Upload::end_row)).join_all().await;
    let is_stored = async || server.get("/v1/queues/slow").await["ready"] == IMPORTS;
    eventually("every row is stored", is_stored).await;
    // The rows come to 360 MiB. The allocator keeps a varying share of what is freed.
    let growth = (server.process.peak_rss() - before) >> 20;
    assert!(growth < 260, "it grew by {growth} MiB");
}
