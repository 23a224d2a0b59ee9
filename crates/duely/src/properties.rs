//! Our own parsers, on seeded random input: they read back what was written, and never panic.

use crate::model::id::{Handle, Spelling};
use crate::model::time::{LATEST, from_millis};
use crate::store::Address;
use crate::{Bytes, Duely, ErrorKind, Failure, Filter, JobInfo, Queue, Settle, Settled};
use jiff::tz::TimeZone;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// `bytes` with a few of them changed, and perhaps cut short.
pub(crate) fn marred(mut bytes: Vec<u8>, seed: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    for _ in 0..rng.usize(..4).min(bytes.len()) {
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.choice([0, 0xff, b'"', b'9', rng.clone().u8(..)]).unwrap();
    }
    bytes.truncate(rng.usize(..=2 * bytes.len()));
    bytes
}

fn on_a_queue<T>(test: impl AsyncFnOnce(Queue<Bytes>) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { test(Duely::connect("memory://").await.unwrap().queue("q")).await })
}

/// What an import of these lines stores, or the kind of its error.
fn import(lines: &[u8]) -> Result<Vec<JobInfo>, ErrorKind> {
    on_a_queue(async |queue| {
        queue.import(lines, &TimeZone::UTC, |_| {}).await.map_err(|error| error.kind())?;
        Ok(queue.list(&Filter::all(), None, 10).await.unwrap().jobs)
    })
}

fn row() -> impl Strategy<Value = serde_json::Value> {
    let texts = ("(?s).{0,30}", "(?s).{1,30}", "[^\0]{1,30}", btree_map("h.{0,9}", ".{0,9}", 0..3));
    let numbers = (4_000_000_000_000..LATEST, 0..1000u32);
    (texts, numbers, "scheduled|dead").prop_map(|(texts, (due, attempt), state)| {
        serde_json::json!({
            "payload": texts.0, "id": texts.1, "key": texts.2, "headers": texts.3, "state": state,
            "due": crate::model::time::Rfc3339(from_millis(due)), "attempt": attempt, "last_error": "no",
        })
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_id_is_spelled_back_as_it_was_given(id in "(?s).{1,40}|[0-9a-v]{26}") {
        let spelling = Spelling::new("default", "q");
        let stored = spelling.handle(id.clone()).to_bytes();
        prop_assert_eq!(spelling.id(&Handle::from_bytes(&stored)), id);
    }

    #[test]
    fn a_generated_id_leads_back_to_its_place(due in 0..=LATEST, serial in 0..1u64 << 53) {
        let spelling = Spelling::new("default", "q");
        let handle = Handle::Generated { due, serial };
        prop_assert_eq!(&Handle::from_bytes(&handle.to_bytes()), &handle);
        prop_assert_eq!(spelling.handle(spelling.id(&handle)), handle);
    }

    #[test]
    fn stored_failures_are_read_back_and_marred_ones_can_still_be_shown(
        failures in vec((0..=LATEST, any::<u32>(), "(?s).{0,40}", any::<bool>()), 0..=10),
        seed: u64,
    ) {
        let failure = |(at, attempt, error, spent_attempt)| Failure { at: from_millis(at), attempt, error, spent_attempt };
        let failures: Vec<_> = failures.into_iter().map(failure).collect();
        let stored = Failure::encode(&failures);
        prop_assert_eq!(Failure::decode(&stored), failures);
        prop_assert!(serde_json::to_string(&Failure::decode(&marred(stored, seed))).is_ok());
    }

    #[test]
    fn a_made_up_token_or_cursor_is_refused_or_finds_nothing(
        text in "(?s).{0,9}|([0-3]|[0-9a-f]{0,17})(-[0-9]{0,17}){0,3}",
    ) {
        let (settled, page) = on_a_queue(async |queue| {
            let settled = queue.settle([(&text, Settle::Done)]).await;
            (settled, queue.list(&Filter::all(), Some(&text), 1).await)
        });
        let settled = settled.map_err(|error| error.kind());
        prop_assert!(matches!(settled.as_deref(), Ok([Settled::Stale]) | Err(ErrorKind::Invalid)));
        let page = page.map(|page| page.jobs).map_err(|error| error.kind());
        prop_assert!(matches!(page.as_deref(), Ok([]) | Err(ErrorKind::Invalid)));
    }

    #[test]
    fn no_url_shows_its_password_however_it_is_mistyped(
        scheme in "(redis|rediss\\+cluster|amqp|rdis)://|redis:|",
        password in "[a-z/?@:#&=%,\\[\\] ]{0,3}S3CRET[a-z/?@:#&=%,\\[\\] ]{0,3}",
        rest in "(:[0-9]{1,6})?(/[a-z0-9]{0,3})?(\\?(namespace|max_payload|x)=[a-z0-9%]{0,4})?",
    ) {
        let address = Address::parse(&format!("{scheme}user:{password}@host{rest}"));
        let shown = address.map_or_else(|error| error.to_string(), |it| it.to_string());
        prop_assert!(!shown.to_uppercase().contains("S3CRET"), "{shown}");
    }

    #[test]
    fn an_imported_row_is_exported_with_the_same_values(row in row()) {
        let jobs = import(row.to_string().as_bytes()).unwrap();
        let exported = serde_json::to_value(&jobs[0]).unwrap();
        for (field, value) in row.as_object().unwrap() {
            prop_assert_eq!(&exported[field], value, "{}", field);
        }
        let mut again = import(exported.to_string().as_bytes()).unwrap();
        // An address belongs to one queue's record, and is all that does not carry over.
        again[0].address.clone_from(&jobs[0].address);
        prop_assert_eq!(again, jobs);
    }

    #[test]
    fn a_marred_row_is_one_job_at_most_or_is_refused_as_invalid(row in row(), seed: u64) {
        let jobs = import(&marred(row.to_string().into_bytes(), seed));
        prop_assert!(matches!(jobs.as_deref(), Ok([] | [_]) | Err(ErrorKind::Invalid)), "{jobs:?}");
    }
}
