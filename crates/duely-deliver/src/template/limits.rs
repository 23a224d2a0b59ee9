//! How much one payload may make a template write and do.

use minijinja::{Error, ErrorKind, Value};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const MIB: usize = 1 << 20;
/// What an item of a list or a map counts for, in bytes, beside what it holds.
pub(super) const ITEM: usize = 8;
/// Printing or dropping a value takes a stack frame for each level.
const DEEPEST: usize = 200;
/// Stops the work that makes nothing and takes few steps, such as searching a long list in a loop.
const PATIENCE: Duration = Duration::from_secs(10);

/// The limits grow with the payload, so that a template which prints all of it always can.
pub(super) struct Limits {
    pub steps: u64,
    /// The bytes of the message, and of any one value that is made on the way.
    largest: usize,
    /// The bytes of all the values that are made. Most are dropped at once.
    most_made: usize,
    made: AtomicUsize,
    printed: AtomicUsize,
    deadline: Instant,
}

impl Limits {
    pub(super) fn for_payload(bytes: usize) -> Self {
        Self {
            steps: 1_000_000 + 4 * bytes as u64,
            largest: MIB + 4 * bytes,
            most_made: 128 * MIB + 32 * bytes,
            made: AtomicUsize::new(0),
            printed: AtomicUsize::new(0),
            deadline: Instant::now() + PATIENCE,
        }
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<(), Error> {
        if bytes > self.largest {
            return Err(self.too_large());
        }
        Ok(())
    }

    pub(super) fn count_printed(&self, bytes: usize) -> Result<(), Error> {
        // What a macro prints is printed again by its caller, and so counts more than once.
        const REPEATS: usize = 8;
        let printed = self.printed.fetch_add(bytes, Relaxed) + bytes;
        self.check_size(printed / REPEATS)
    }

    pub(super) fn count_made(&self, bytes: usize) -> Result<(), Error> {
        self.check_size(bytes)?;
        let made = self.made.fetch_add(bytes, Relaxed) + bytes;
        if made > self.most_made || Instant::now() > self.deadline {
            return Err(too_much_work());
        }
        Ok(())
    }

    /// About how many bytes a value would print as. A list may hold one long text many times over,
    /// at no cost until it is joined or printed.
    pub(super) fn size_of(&self, value: &Value) -> Result<usize, Error> {
        let mut size = 0;
        self.add_size(value, 0, &mut size)?;
        Ok(size)
    }

    fn add_size(&self, value: &Value, depth: usize, size: &mut usize) -> Result<(), Error> {
        if depth > DEEPEST {
            return Err(too_much_work());
        }
        *size += value.as_str().map_or(ITEM, str::len).max(1);
        self.check_size(*size)?;
        let Some(object) = value.as_object() else { return Ok(()) };
        for (key, item) in object.try_iter_pairs().into_iter().flatten() {
            *size += key.as_str().map_or(0, str::len);
            self.add_size(&item, depth + 1, size)?;
        }
        Ok(())
    }

    fn too_large(&self) -> Error {
        let cause = format!("its output is over the limit of {} bytes", self.largest);
        Error::new(ErrorKind::InvalidOperation, cause)
    }
}

pub(super) fn too_much_work() -> Error {
    Error::new(ErrorKind::InvalidOperation, "its work is over the limit for one payload")
}
