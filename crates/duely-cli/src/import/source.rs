//! Where an import's rows come from, and how they reach the library.

use crate::output::describe;
use anyhow::{Context, Result};
use duely::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use tokio::io::AsyncBufRead;
use tokio::sync::mpsc;
use tokio_util::io::StreamReader;

/// Gives the next part of some JSON Lines, or no bytes at the end.
pub(super) type Source = Box<dyn FnMut() -> Result<Vec<u8>> + Send>;

/// The file at `path`, or stdin for `-`.
pub(super) fn file(path: &Path) -> Result<Source> {
    let cannot_read = format!("cannot read {}", path.display());
    let file: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).context(cannot_read.clone())?),
    };
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file);
    let mut buffer = vec![0; 256 << 10];
    Ok(Box::new(move || {
        let length = text.read(&mut buffer).with_context(|| cannot_read.clone())?;
        Ok(buffer[..length].to_vec())
    }))
}

/// Reads a little ahead, on a thread of its own.
pub(super) fn stream(mut source: Source) -> impl AsyncBufRead + Unpin {
    let (parts, mut read) = mpsc::channel(4);
    std::thread::spawn(move || {
        loop {
            let part = source().map_err(|error| io::Error::other(describe(&error)));
            let last = part.as_ref().map_or(true, Vec::is_empty);
            if parts.blocking_send(part.map(Bytes::from)).is_err() || last {
                break;
            }
        }
    });
    StreamReader::new(futures_util::stream::poll_fn(move |context| read.poll_recv(context)))
}
