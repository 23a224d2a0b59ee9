//! Receiving a body, whole or as lines, within limits of size, time and memory.

use crate::problem::Problem;
use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::stream::Fuse;
use futures_util::{StreamExt, TryStreamExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// How long a body or a long line may take to arrive, and how long an import may fall silent.
const BODY_TIME: Duration = Duration::from_secs(30);
/// A request may hold this much unfinished input without a share of a [`Budget`].
const SMALL: usize = 64 << 10;
const BUDGET: usize = 64 << 20;

/// The memory that requests share for large input that is still arriving.
///
/// A request reserves all that it may need at once. If each took a little at a time, they could
/// use it up between them with none able to finish.
#[derive(Clone)]
pub(crate) struct Budget {
    memory: Arc<Semaphore>,
    /// [`BODY_TIME`], except in tests.
    time: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        Self { memory: Arc::new(Semaphore::new(BUDGET)), time: BODY_TIME }
    }
}

impl Budget {
    /// Waits for room. Meanwhile the request's socket is not read, which holds back its client.
    async fn reserve(&self, bytes: usize) -> OwnedSemaphorePermit {
        let reserving = self.memory.clone().acquire_many_owned(bytes.min(BUDGET) as u32);
        reserving.await.expect("the budget is never closed")
    }
}

/// Reads all of a body. Refusals call it `what`.
pub(crate) async fn read(
    body: Body,
    what: &str,
    limit: usize,
    budget: &Budget,
) -> Result<Bytes, Problem> {
    let too_large =
        |size| Problem::too_large(format!("the {what} is {size} bytes, and the limit is {limit}"));
    let stated = body.size_hint();
    if stated.lower() > limit as u64 {
        return Err(too_large(stated.lower().to_string()));
    }
    let most = stated.exact().map_or(limit, |length| length as usize);
    let mut chunks = body.into_data_stream().fuse();
    let mut deadline = Instant::now() + budget.time;
    let mut all = Vec::new();
    let mut room = None;
    while let Some(chunk) = next_chunk(&mut chunks, deadline, "the body").await? {
        let length = all.len() + chunk.len();
        if length > limit {
            return Err(too_large(format!("at least {length}")));
        }
        all.extend_from_slice(&chunk);
        if length > SMALL && length < most && room.is_none() {
            // The wait for room is not the client's fault, so it does not count against it.
            let time_left = deadline.saturating_duration_since(Instant::now());
            room = Some(budget.reserve(most).await);
            deadline = Instant::now() + time_left;
        }
    }
    Ok(all.into())
}

/// A body of any length, which is passed on only in whole lines.
pub(crate) struct Lines {
    chunks: Fuse<BodyDataStream>,
    longest: usize,
    budget: Budget,
    /// What has arrived after the last line that was passed on.
    rest: Vec<u8>,
    /// The room of a long line. It is kept until the caller is done with it and asks for more.
    room: Option<OwnedSemaphorePermit>,
}

impl Lines {
    pub(crate) fn new(body: Body, longest: usize, budget: Budget) -> Self {
        let chunks = body.into_data_stream().fuse();
        Self { chunks, longest, budget, rest: Vec::new(), room: None }
    }

    /// One or more lines. Each has its newline, unless the body ends without one.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Problem> {
        self.room = None;
        let mut text = std::mem::take(&mut self.rest);
        let mut deadline = Instant::now();
        while text.len() <= self.longest {
            // A line that holds room has one deadline, so that a trickle cannot keep it for ever.
            if self.room.is_none() {
                if text.len() > SMALL {
                    self.room = Some(self.budget.reserve(self.longest).await);
                }
                deadline = Instant::now() + self.budget.time;
            }
            let Some(chunk) = next_chunk(&mut self.chunks, deadline, "it").await? else {
                return Ok((!text.is_empty()).then(|| text.into()));
            };
            let Some(newline) = last_newline(&chunk) else {
                text.extend_from_slice(&chunk);
                continue;
            };
            text.extend_from_slice(&chunk[..=newline]);
            self.rest = chunk[newline + 1..].to_vec();
            return Ok(Some(text.into()));
        }
        Err(Problem::too_large(format!(
            "it is over the limit of {} bytes; put each job on its own line",
            self.longest
        )))
    }
}

fn last_newline(chunk: &[u8]) -> Option<usize> {
    // `contains` looks at many bytes at a time, so the middle of a long line is passed quickly.
    if !chunk.contains(&b'\n') {
        return None;
    }
    chunk.iter().rposition(|&byte| byte == b'\n')
}

async fn next_chunk(
    chunks: &mut Fuse<BodyDataStream>,
    deadline: Instant,
    awaited: &str,
) -> Result<Option<Bytes>, Problem> {
    let Ok(next) = timeout_at(deadline, chunks.try_next()).await else {
        let detail = format!("{awaited} did not arrive within {BODY_TIME:?}");
        return Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", detail));
    };
    next.map_err(|error| Problem::invalid(format!("the body broke off: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{FutureExt, stream};
    use std::convert::Infallible;

    const TIME: Duration = Duration::from_millis(200);

    /// A body that is large at once, and then goes on a byte at a time for ever.
    fn trickle() -> Body {
        let drip = |()| async {
            tokio::time::sleep(TIME / 20).await;
            vec![b' ']
        };
        let chunks = stream::iter([vec![b' '; SMALL + 1]]).chain(stream::repeat(()).then(drip));
        Body::from_stream(chunks.map(Ok::<_, Infallible>))
    }

    #[tokio::test]
    async fn a_long_line_that_trickles_loses_its_room_to_the_next() {
        let budget = Budget { time: TIME, ..Budget::default() };
        let start = Instant::now();
        let time_out = async || {
            let problem = Lines::new(trickle(), BUDGET, budget.clone()).next().await.unwrap_err();
            assert!(problem.to_string().contains("did not arrive"), "{problem}");
        };
        tokio::join!(time_out(), time_out());
        assert!(start.elapsed() >= 2 * TIME, "both had room at once");
    }

    #[tokio::test]
    async fn a_large_body_waits_for_room_past_its_time_and_a_small_one_does_not_wait() {
        let budget = Budget { time: TIME, ..Budget::default() };
        let all_room = budget.reserve(BUDGET).await;
        let small = read(Body::from("small"), "body", BUDGET, &budget).now_or_never();
        assert_eq!(small.expect("it does not wait").unwrap(), "small");

        let mut large = std::pin::pin!(read(trickle(), "body", BUDGET, &budget));
        assert!(tokio::time::timeout(2 * TIME, &mut large).await.is_err(), "it did not wait");
        drop(all_room);
        let problem = large.await.unwrap_err();
        assert!(problem.to_string().contains("did not arrive"), "{problem}");
    }

    #[tokio::test]
    async fn lines_are_whole_however_the_body_is_cut() {
        let text = "one\r\n\ntwo\nthree";
        for size in 1..=text.len() {
            let chunks = stream::iter(text.as_bytes().chunks(size).map(Ok::<_, Infallible>));
            let mut lines = Lines::new(Body::from_stream(chunks), 5, Budget::default());
            let mut pieces = Vec::new();
            while let Some(piece) = lines.next().await.unwrap() {
                assert!(piece.ends_with(b"\n") || piece == "three", "{piece:?}");
                pieces.push(piece);
            }
            assert_eq!(pieces.concat(), text.as_bytes());
        }
    }
}
