//! All that the command prints: results on stdout, and the rest on stderr.

use crate::options::Global;
use crate::text::{escape, is_command};
use anyhow::{Result, anyhow};
use serde::Serialize;
use std::fmt::{self, Display};
use std::io::{self, Write};
use tracing_subscriber::EnvFilter;

/// The reader of stdout has gone, as `head` does. That is no failure.
#[derive(Debug)]
pub(crate) struct Closed;

impl Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the output was closed")
    }
}

impl std::error::Error for Closed {}

/// Writes to stdout, and returns once the system has it.
pub(crate) fn write(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Closed.into(),
            _ => anyhow!("cannot write the output: {error}"),
        }
    })
}

/// Prints one line of text.
pub(crate) fn line(text: impl AsRef<str>) -> Result<()> {
    write(escape(text.as_ref()) + "\n")
}

/// Prints each value as a line of JSON.
pub(crate) fn json_lines(values: impl IntoIterator<Item: Serialize>) -> Result<()> {
    let mut lines = Vec::new();
    values.into_iter().try_for_each(|value| push_json(&mut lines, value))?;
    write(lines)
}

/// Prints text that is already JSON.
pub(crate) fn json_text(json: &str) -> Result<()> {
    let mut harmless = Vec::with_capacity(json.len());
    write_harmless(&mut harmless, json)?;
    write(harmless)
}

/// Prints a command's one result, in the form that was asked for.
pub(crate) fn answer(global: &Global, json: impl Serialize, text: impl AsRef<str>) -> Result<()> {
    if global.json { json_lines([json]) } else { line(text) }
}

/// Prints one line on stderr.
pub(crate) fn note(text: impl AsRef<str>) {
    io::stderr().write_all((escape(text.as_ref()) + "\n").as_bytes()).ok();
}

/// Adds a line of JSON to `lines`.
pub(crate) fn push_json(lines: &mut Vec<u8>, value: impl Serialize) -> Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *lines, Harmless))?;
    lines.push(b'\n');
    Ok(())
}

/// JSON escapes only the first 32 of the characters that a terminal obeys. This does the rest.
fn write_harmless(to: &mut (impl Write + ?Sized), json: &str) -> io::Result<()> {
    let mut written = 0;
    if !json.is_ascii() || json.contains('\x7f') {
        for (at, c) in json.char_indices().filter(|&(_, c)| c >= '\x7f' && is_command(c)) {
            write!(to, "{}\\u{:04x}", &json[written..at], u32::from(c))?;
            written = at + c.len_utf8();
        }
    }
    to.write_all(&json.as_bytes()[written..])
}

struct Harmless;

impl serde_json::ser::Formatter for Harmless {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        write_harmless(to, text)
    }
}

/// Sends the log to stderr, filtered by `DUELY_LOG`.
pub(crate) fn start_log(as_json: bool) {
    let filter =
        EnvFilter::try_from_env("DUELY_LOG").unwrap_or_else(|_| "warn,duely=info,lapin=off".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| Log);
    let log = log.with_ansi(false).with_target(false);
    if as_json { log.with_writer(io::stderr).json().flatten_event(true).init() } else { log.init() }
}

/// Is given one whole event at a time.
struct Log;

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        note(String::from_utf8_lossy(event).trim_end());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An error and its causes, in one line.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        // Duely's own errors already say what their sources do.
        if cause.is::<duely::Error>() {
            break;
        }
    }
    causes.join(": ")
}
