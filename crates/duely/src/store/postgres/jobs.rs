//! Loading jobs by their handles, their places and their lanes.

use super::columns::{AFTER_JOB, JOB, LANE_OF_JOB, read_job, read_lane};
use super::statement::{Answers, Round, Statement, Ticket, number};
use super::tables::Tables;
use super::write::with_places;
use crate::Result;
use crate::model::id::Handle;
use crate::store::engine::{Band, JobQuery, JobRow, LaneRow, Loaded, Lookup, Needs, Place};
use std::collections::{BTreeMap, HashMap};
use tokio_postgres::Row;

/// The lanes that came with the jobs of one load.
pub(super) type Lanes = BTreeMap<String, LaneRow>;

/// Reads `SELECT {JOB}, {LANE_OF_JOB}`.
pub(super) fn read_job_and_lane(row: &Row, lanes: &mut Lanes) -> Result<JobRow> {
    let job = read_job(row)?;
    if let Some(key) = job.lane().filter(|&key| !lanes.contains_key(key)) {
        lanes.insert(key.into(), read_lane(row, AFTER_JOB)?);
    }
    Ok(job)
}

pub(super) struct AskedJobs {
    by_handle: Ticket,
    by_place: Ticket,
    packed: Ticket,
    firsts: Ticket,
    /// For each query of expired or ended jobs.
    ranges: Vec<Ticket>,
}

/// A look-up in the index of handles.
struct Search {
    /// Its position among the needs.
    index: usize,
    handle: Vec<u8>,
    /// A bit for each band.
    bands: u64,
    at: Option<u64>,
    serial: Option<u64>,
    limit: Option<u64>,
}

impl Search {
    fn new(index: usize, handle: &Handle, lookup: Lookup) -> Option<Self> {
        let bits = |bands: &[Band]| bands.iter().map(|&band| 1 << band as u64).sum::<u64>();
        let ended = bits(&[Band::Dead, Band::Done, Band::Spent]);
        let handle = handle.to_bytes();
        let any = Self { index, handle, bands: ended, at: None, serial: None, limit: None };
        Some(match lookup {
            Lookup::Unfinished => {
                Self { bands: bits(&Band::WAITING) | bits(&[Band::Running]), ..any }
            }
            Lookup::LastEnded(end) => Self { bands: bits(&[end.into()]), limit: Some(1), ..any },
            Lookup::EndedAt(at) => Self { at: Some(at), ..any },
            Lookup::EndedWith(serial) => Self { serial: Some(serial), ..any },
            Lookup::At(_) => return None,
        })
    }
}

/// Where a look-up may find a job that is not in the index of handles.
fn places_of(handle: &Handle, lookup: Lookup) -> Vec<Place> {
    match (handle, lookup) {
        (_, Lookup::At(place)) => vec![place],
        (&Handle::Generated { due, serial }, Lookup::Unfinished) => {
            Band::PRIORITIES.map(|band| Place { band, at: due, rank: serial }).into()
        }
        _ => Vec::new(),
    }
}

impl Tables<'_> {
    pub(super) fn ask_jobs(&self, needs: &Needs, round: &mut Round) -> AskedJobs {
        let mut searches = Vec::new();
        let mut places = Vec::new();
        for (index, (handle, lookup)) in needs.lookups.iter().enumerate() {
            searches.extend(Search::new(index, handle, *lookup));
            places.extend(places_of(handle, *lookup));
        }
        let mut keys = Vec::new();
        let mut ranges = Vec::new();
        for query in &needs.jobs {
            match *query {
                JobQuery::At(place) => places.push(place),
                JobQuery::FirstInLane(ref key) => keys.push(key),
                JobQuery::Expired { limit } => ranges.push(round.add(self.expired(limit))),
                JobQuery::Ended { end, by, limit } => {
                    ranges.push(round.add(self.in_band(end.into(), (0, 0), by, limit)));
                }
            }
        }
        let running = places.iter().filter(|place| place.band == Band::Running);
        let running: Vec<_> = running.map(|place| place.rank).collect();
        AskedJobs {
            by_handle: round.add_for(&searches, |searches| self.search(searches)),
            by_place: round.add_for(&places, |places| self.at_places(places)),
            packed: round.add_for(&running, |ranks| self.packed_with_ranks(ranks)),
            firsts: round.add_for(&keys, |keys| self.firsts_in_lanes(keys)),
            ranges,
        }
    }

    pub(super) fn read_jobs(
        &mut self,
        needs: &Needs,
        asked: AskedJobs,
        answers: &Answers,
        lanes: &mut Lanes,
        loaded: &mut Loaded,
    ) -> Result<()> {
        let mut placed = answers.all(asked.by_place, read_job)?;
        placed.extend(self.read_packed(asked.packed, answers)?);
        let placed: HashMap<_, _> = placed.into_iter().map(|job| (job.place, job)).collect();

        loaded.lookups = vec![Vec::new(); needs.lookups.len()];
        let read = |row: &Row| Ok((number(row, AFTER_JOB + 1)?, read_job_and_lane(row, lanes)?));
        for (index, job) in answers.all(asked.by_handle, read)? {
            loaded.lookups[index as usize].push(job);
        }
        for ((handle, lookup), found) in needs.lookups.iter().zip(&mut loaded.lookups) {
            if found.is_empty() {
                let is_meant = |job: &&JobRow| job.is_plain || *lookup != Lookup::Unfinished;
                let places = places_of(handle, *lookup);
                found.extend(places.iter().filter_map(|it| placed.get(it)).find(is_meant).cloned());
            }
        }
        self.look_in_packs(&needs.lookups, &mut loaded.lookups)?;

        let firsts = answers.all(asked.firsts, read_job)?;
        let firsts: HashMap<_, _> = firsts.iter().map(|job| (job.lane(), job)).collect();
        let mut ranges = asked.ranges.into_iter();
        let mut next_range = || ranges.next().unwrap_or_default();
        for query in &needs.jobs {
            loaded.jobs.push(match query {
                JobQuery::At(place) => Vec::from_iter(placed.get(place).cloned()),
                JobQuery::FirstInLane(key) => {
                    Vec::from_iter(firsts.get(&Some(key.as_str())).copied().cloned())
                }
                JobQuery::Expired { .. } => {
                    answers.all(next_range(), |row| read_job_and_lane(row, lanes))?
                }
                JobQuery::Ended { .. } => answers.all(next_range(), read_job)?,
            });
        }
        Ok(())
    }

    /// A generated id that was found nowhere else may be that of a plain job that runs.
    fn look_in_packs(
        &mut self,
        lookups: &[(Handle, Lookup)],
        found: &mut [Vec<JobRow>],
    ) -> Result<()> {
        let mut missing = Vec::new();
        let mut ranks = Vec::new();
        for ((handle, lookup), found) in lookups.iter().zip(found) {
            if let (Handle::Generated { serial, .. }, Lookup::Unfinished) = (handle, lookup)
                && found.is_empty()
            {
                ranks.push(*serial);
                missing.push((handle, found));
            }
        }
        let (answers, ticket) =
            self.fetch(|tables, round| round.add_for(&ranks, |it| tables.packed_with_ranks(it)))?;
        let jobs = self.read_packed(ticket, &answers)?;
        let jobs: HashMap<_, _> = jobs.iter().map(|job| (&job.record.handle, job)).collect();
        for (handle, found) in missing {
            found.extend(jobs.get(handle).copied().cloned());
        }
        Ok(())
    }

    fn search(&self, searches: &[Search]) -> Statement {
        self.sql(format!(
            "SELECT {JOB}, {LANE_OF_JOB}, search.index
             FROM unnest($2, $3, $4, $5, $6, $7) search (index, handle, bands, at, serial, most),
             LATERAL (
               SELECT * FROM jobs WHERE queue = $1 AND handle = search.handle
               AND at BETWEEN coalesce(search.at, 0) AND coalesce(search.at, 9223372036854775807)
               AND search.bands & (1 << band) <> 0
               AND (search.serial IS NULL OR search.serial = coalesce(serial, rank))
               ORDER BY at DESC, rank DESC LIMIT search.most) job"
        ))
        .numbers(searches.iter().map(|search| search.index as u64))
        .blobs(searches.iter().map(|search| &search.handle))
        .numbers(searches.iter().map(|search| search.bands))
        .numbers(searches.iter().map(|search| search.at))
        .numbers(searches.iter().map(|search| search.serial))
        .numbers(searches.iter().map(|search| search.limit))
    }

    fn at_places(&self, places: &[Place]) -> Statement {
        let select = self.sql(format!(
            "SELECT {JOB} FROM unnest($2, $3, $4) place (band, at, rank), LATERAL (
               SELECT * FROM jobs WHERE queue = $1 AND band = place.band AND at = place.at
               AND rank = place.rank OFFSET 0) job"
        ));
        with_places(select, places.iter().copied())
    }

    fn firsts_in_lanes(&self, keys: &[&String]) -> Statement {
        let select = format!(
            "SELECT {JOB} FROM unnest($2) wanted, LATERAL (
               SELECT * FROM jobs WHERE queue = $1 AND key = wanted AND turn IS NOT NULL
               ORDER BY turn, rank LIMIT 1) job"
        );
        self.sql(select).blobs(keys)
    }

    fn expired(&self, limit: usize) -> Statement {
        let select = format!(
            "SELECT {JOB}, {LANE_OF_JOB} FROM jobs job
             WHERE queue = $1 AND expires <= $2 AND band <= 4
             ORDER BY expires, band, at, rank LIMIT $3"
        );
        self.sql(select).number(self.now.millis()).limit(limit)
    }

    /// The rows of a band, after a time and a rank, and up to a time.
    pub(super) fn in_band(
        &self,
        band: Band,
        after: (u64, u64),
        to: u64,
        limit: usize,
    ) -> Statement {
        let select = format!(
            "SELECT {JOB} FROM jobs job
             WHERE queue = $1 AND band = $2 AND (at, rank) > ($3, $4) AND at <= $5
             ORDER BY at, rank LIMIT $6"
        );
        self.sql(select).number(band as u64).number(after.0).number(after.1).number(to).limit(limit)
    }
}
