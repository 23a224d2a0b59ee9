//! Records and packs, whole and marred.

use super::wire;
use crate::properties::{marred, seeded};
use crate::store::{Due, Outgoing, Record};
use bytes::Bytes;
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;

fn job() -> impl Strategy<Value = Outgoing> {
    (option::of("[^\0]{1,20}"), btree_map(".{1,9}", ".{0,9}", 0..3), vec(any::<u8>(), 0..100))
        .prop_map(|(key, headers, payload)| Outgoing {
            due: Due::Exactly(7),
            key,
            headers: serde_json::to_vec(&headers).unwrap().into(),
            ..Outgoing::new(payload.into())
        })
}

fn record_of(job: &Outgoing) -> Vec<u8> {
    let mut record = Vec::new();
    wire::put_new_record(&mut record, job);
    record.extend(&job.payload);
    record
}

/// With the head that `send_packs.lua` adds.
fn pack_of(jobs: &[Outgoing]) -> Vec<u8> {
    let last_serial = [0, 0, 0, 0, 0, 1, 0];
    [&[2][..], &[0; 6], &last_serial, &[jobs.len() as u8], &[0; 6], &wire::packs(jobs).1[0]]
        .concat()
}

fn unpack(pack: Vec<u8>) -> Option<Vec<Record>> {
    let mut records = Vec::new();
    wire::unpack(pack.into(), &mut records).ok().map(|()| records)
}

fn holds(record: &Record, job: &Outgoing) -> bool {
    !record.is_damaged() && record.headers == job.headers && record.payload == job.payload
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_record_is_read_back_and_a_part_of_one_never_passes_for_whole(job in job()) {
        let stored = Bytes::from(record_of(&job));
        let record = wire::record(b"id", stored.clone()).unwrap();
        prop_assert!(holds(&record, &job) && record.key == job.key && record.due == 7);
        for length in 0..stored.len() {
            let part = wire::record(b"id", stored.slice(..length));
            prop_assert!(part.ok().is_none_or(|record| record.is_damaged()));
        }
    }

    #[test]
    fn a_pack_that_is_cut_anywhere_gives_each_job_whole_or_marked(jobs in vec(job(), 1..6)) {
        let stored = pack_of(&jobs);
        for length in 21..=stored.len() {
            let records = unpack(stored[..length].into()).unwrap();
            let whole = records.iter().zip(&jobs).take_while(|(it, job)| holds(it, job)).count();
            prop_assert_eq!(records.len(), jobs.len());
            prop_assert_eq!(whole == jobs.len(), length == stored.len());
            prop_assert!(records[whole..].iter().all(Record::is_damaged));
        }
    }

    #[test]
    fn marred_bytes_never_give_more_than_they_hold(jobs in vec(job(), 1..6), seed: u64) {
        let pack = marred(pack_of(&jobs), seed);
        let record = marred(record_of(&jobs[0]), seed);
        let payloads = unpack(pack.clone()).into_iter().flatten().map(|it| it.payload.len());
        prop_assert!(payloads.sum::<usize>() <= pack.len());
        if let Ok(read) = wire::record(b"id", record.clone().into()) {
            prop_assert!(record.ends_with(&read.payload));
        }
    }
}
