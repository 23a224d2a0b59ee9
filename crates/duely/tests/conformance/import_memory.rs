//! The imports of one connection share a budget of memory.

use crate::prelude::*;
use futures_util::future::{join_all, try_join_all};
use jiff::tz::TimeZone;
use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf};

const BUDGET: usize = 16 << 20;
const ROW: usize = 64 << 10;

/// A line of exactly `bytes`.
fn row(bytes: usize) -> String {
    let frame = "{\"payload\":\"\"}\n".len();
    format!("{{\"payload\":\"{}\"}}\n", "x".repeat(bytes - frame))
}

/// The bytes that imports have read and not yet stored.
#[derive(Default)]
struct Unstored {
    now: Cell<usize>,
    most: Cell<usize>,
}

/// An input that never waits, and counts what is read from it.
struct Counted<'a> {
    rest: &'a [u8],
    unstored: &'a Unstored,
}

impl AsyncRead for Counted<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (read, rest) = self.rest.split_at(buffer.remaining().min(self.rest.len()));
        buffer.put_slice(read);
        self.rest = rest;
        let Unstored { now, most } = self.unstored;
        now.set(now.get() + read.len());
        most.set(most.get().max(now.get()));
        Poll::Ready(Ok(()))
    }
}

#[tokio::test]
async fn fast_imports_hold_no_more_than_the_budget_between_them() -> anyhow::Result<()> {
    const IMPORTS: usize = 12;
    const ROWS: usize = 64;
    let duely = Duely::connect("memory://").await?;
    let rows = row(ROW).repeat(ROWS);
    let unstored = Unstored::default();
    let import = async |index: usize| {
        let input = BufReader::new(Counted { rest: rows.as_bytes(), unstored: &unstored });
        let mut before = 0;
        let progress = |imported: Imported| {
            let stored = imported.created as usize * ROW;
            unstored.now.set(unstored.now.get() - (stored - before));
            before = stored;
        };
        duely.queue(format!("q{index}")).import(input, &TimeZone::UTC, progress).await
    };

    // They share one task, so each reads all that it may before any hears from the store.
    for imported in try_join_all((0..IMPORTS).map(import)).await? {
        assert_eq!(imported.created, ROWS as u64);
    }
    let most = unstored.most.get();
    assert!(most <= BUDGET + IMPORTS * ROW, "{most} bytes were held at once");
    Ok(())
}

#[tokio::test]
async fn imports_that_wait_for_input_hold_up_no_other() -> anyhow::Result<()> {
    let duely = Duely::connect("memory://").await?;
    let slow = duely.queue("slow");
    // Each reads a large row and half of another. Together that is more than the budget.
    let large = row(1 << 20);
    let (half, other_half) = large.split_at(large.len() / 2);
    let start = large.clone() + half;
    let mut writers = Vec::new();
    let mut trickling = Vec::new();
    for _ in 0..20 {
        let (writer, reader) = tokio::io::duplex(large.len());
        writers.push(writer);
        let input = BufReader::new(AsyncReadExt::chain(start.as_bytes(), reader));
        trickling.push(async { slow.import(input, &TimeZone::UTC, |_| {}).await });
    }
    let meanwhile = async {
        let rows = large.repeat(20);
        let imported = duely.queue("fast").import(rows.as_bytes(), &TimeZone::UTC, |_| {}).await?;
        assert_eq!(imported.created, 20);
        for mut writer in writers {
            writer.write_all(other_half.as_bytes()).await?;
        }
        anyhow::Ok(())
    };

    let (trickled, meanwhile) = tokio::join!(join_all(trickling), meanwhile);
    meanwhile?;
    for imported in trickled {
        assert_eq!(imported?.created, 2);
    }
    Ok(())
}

#[tokio::test]
async fn a_row_that_is_larger_than_the_budget_is_stored() -> anyhow::Result<()> {
    let duely = Duely::connect(format!("memory://?max_payload={}", 2 * BUDGET)).await?;
    let rows = [row(ROW), row(BUDGET + ROW), row(ROW)].concat();
    let imported = duely.queue("large").import(rows.as_bytes(), &TimeZone::UTC, |_| {}).await?;
    assert_eq!(imported.created, 3);
    Ok(())
}
