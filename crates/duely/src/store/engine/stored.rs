//! The stored forms that the drivers share.

use super::queue_row::BandCounts;
use super::rows::{JobRow, Mark, Slot};
use crate::store::{DAMAGED, Freeze, Standing};
use crate::{Error, Result};
use bytes::Bytes;

pub(crate) fn to_blob(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    numbers.into_iter().flat_map(u64::to_be_bytes).collect()
}

pub(crate) fn from_blob(blob: &[u8]) -> Vec<u64> {
    blob.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect()
}

impl Slot {
    /// A slot is one number: its mark in the top byte, and below that its job's rank.
    const MARK_SHIFT: u32 = 56;

    pub(crate) fn to_number(self) -> u64 {
        (self.mark as u64) << Self::MARK_SHIFT | self.rank
    }

    pub(crate) fn from_number(number: u64) -> Self {
        let marks = [Mark::Plain, Mark::Filed, Mark::Cancelled];
        let mark = marks.get((number >> Self::MARK_SHIFT) as usize).copied();
        Self { rank: number % (1 << Self::MARK_SHIFT), mark: mark.unwrap_or(Mark::Closed) }
    }
}

impl BandCounts {
    pub(crate) fn to_numbers(&self) -> impl Iterator<Item = u64> {
        self.bands.into_iter().chain(self.due_by.into_iter().flatten())
    }

    pub(crate) fn from_numbers(numbers: &[u64]) -> Result<Self> {
        let damaged = || Error::damaged("count");
        let (bands, due_by) = numbers.split_first_chunk().ok_or_else(damaged)?;
        let due_by = due_by.as_chunks().0.try_into().map_err(|_| damaged())?;
        Ok(Self { bands: *bands, due_by })
    }
}

/// `None` if there are none.
pub(crate) fn freezes_to_json(freezes: &[Freeze]) -> Result<Option<String>> {
    let freezes = Some(freezes).filter(|freezes| !freezes.is_empty());
    freezes.map(serde_json::to_string).transpose().map_err(Error::invalid)
}

pub(crate) fn freezes_from_json(json: Option<&str>) -> Result<Vec<Freeze>> {
    let freezes = json.map(serde_json::from_str).transpose();
    Ok(freezes.map_err(|_| Error::damaged("freeze"))?.unwrap_or_default())
}

/// From a job's columns `turn` and `returned`.
pub(crate) fn standing_from(turn: Option<u64>, is_returned: bool) -> Standing {
    match turn {
        Some(0) if is_returned => Standing::Returned,
        Some(0) => Standing::Holding,
        _ => Standing::ByDue,
    }
}

impl JobRow {
    /// Its column `turn`, which only a job in a lane has.
    pub(crate) fn stored_turn(&self) -> Option<u64> {
        self.lane().map(|_| self.turn())
    }

    /// Its column `payload`.
    pub(crate) fn inline_payload(&self) -> Option<&[u8]> {
        Some(&self.record.payload[..]).filter(|_| !self.payload_is_apart)
    }

    /// Takes in the payload that lies apart. A job whose payload is missing is damaged.
    pub(crate) fn fill_payload(&mut self, payload: Option<Bytes>) {
        match payload {
            Some(payload) => self.record.payload = payload,
            None => self.record.headers = DAMAGED,
        }
    }
}
