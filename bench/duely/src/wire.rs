//! The least HTTP that works. A heavier client would take most of the time of both sides of a
//! ratio, and so flatter it.

use anyhow::{Result, ensure};
use std::io::Write;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub struct Wire {
    stream: BufReader<TcpStream>,
    head: Vec<u8>,
    body: Vec<u8>,
}

impl Wire {
    pub fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), head: Vec::new(), body: Vec::new() })
    }

    /// Makes a request that must succeed, and returns the answer's body.
    pub async fn call(&mut self, start: &str, body: &[u8]) -> Result<&[u8]> {
        self.head.clear();
        write!(self.head, "{start} HTTP/1.1\r\nhost: localhost\r\n")?;
        write!(self.head, "content-length: {}\r\n\r\n", body.len())?;
        self.head.extend(body);
        self.stream.write_all(&self.head).await?;
        let succeeded = self.read().await?.is_some() && self.head.starts_with(b"HTTP/1.1 20");
        ensure!(succeeded, "{start}: {}", String::from_utf8_lossy(&self.body));
        Ok(&self.body)
    }

    /// The body of the next request or answer, or `None` if the other side has closed.
    pub async fn read(&mut self) -> Result<Option<&[u8]>> {
        self.head.clear();
        let mut length = 0;
        while !self.head.ends_with(b"\r\n\r\n") {
            let start = self.head.len();
            if self.stream.read_until(b'\n', &mut self.head).await? == 0 {
                return Ok(None);
            }
            if let Some(digits) = self.head[start..].strip_prefix(b"content-length:") {
                length = str::from_utf8(digits)?.trim().parse()?;
            }
        }
        self.body.resize(length, 0);
        self.stream.read_exact(&mut self.body).await?;
        Ok(Some(&self.body))
    }

    pub async fn acknowledge(&mut self) -> Result<()> {
        Ok(self.stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await?)
    }
}
