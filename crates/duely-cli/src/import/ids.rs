//! The ids of the jobs that are copied from a hand-made queue.
//!
//! The queue accepts each id once and for all, so an id must stand for one job of the old queue.
//! Each starts with a digest of the key's name and the job's content.

use anyhow::Result;
use data_encoding::HEXLOWER;
use duely::{Bytes, Filter, JobState, Queue};
use sha2::{Digest as _, Sha256};
use std::collections::HashMap;

type Digest = [u8; 16];

/// Gives ids to the members of a sorted set.
///
/// A member that comes back with another score is a new job, so the score is part of its id. But
/// while its first job is unfinished, a new score must not double it, so it keeps that job's id.
pub(super) struct MemberIds {
    key: String,
    unfinished: HashMap<Digest, String>,
}

impl MemberIds {
    pub(super) fn new(key: &str) -> Self {
        Self { key: key.into(), unfinished: HashMap::new() }
    }

    pub(super) async fn note_unfinished_jobs(&mut self, queue: &Queue<Bytes>) -> Result<()> {
        for state in [JobState::Scheduled, JobState::Ready, JobState::Running] {
            let filter = Filter::all().state(state);
            let mut cursor = None;
            loop {
                let page = queue.list(&filter, cursor.as_deref(), usize::MAX).await?;
                let copies =
                    page.jobs.into_iter().filter_map(|job| Some((digest_in(&job.id)?, job.id)));
                self.unfinished.extend(copies);
                cursor = page.next;
                if cursor.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    pub(super) fn id(&self, member: &[u8], score: &str) -> String {
        let digest = digest(&self.key, member);
        match self.unfinished.get(&digest) {
            Some(id) => id.clone(),
            None => format!("{}-{score}", HEXLOWER.encode(&digest)),
        }
    }
}

/// Gives ids to the items of a list.
///
/// Counting equal items, and not places, keeps their ids when the list has shifted.
pub(super) struct ItemIds {
    key: String,
    repeats: HashMap<Digest, u32>,
}

impl ItemIds {
    pub(super) fn new(key: &str) -> Self {
        Self { key: key.into(), repeats: HashMap::new() }
    }

    pub(super) fn next(&mut self, item: &[u8]) -> String {
        let digest = digest(&self.key, item);
        let repeat = self.repeats.entry(digest).or_default();
        *repeat += 1;
        format!("{}-{repeat}", HEXLOWER.encode(&digest))
    }
}

fn digest(key: &str, content: &[u8]) -> Digest {
    let hash = Sha256::new().chain_update(Sha256::digest(key)).chain_update(content).finalize();
    std::array::from_fn(|index| hash[index])
}

fn digest_in(id: &str) -> Option<Digest> {
    let hex = id.split('-').next()?;
    HEXLOWER.decode(hex.as_bytes()).ok()?.try_into().ok()
}
