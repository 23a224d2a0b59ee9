//! Each test has a history that keeps the promises, and then plants one fault in it.

use duely_faults::{Broken, Ending, Event, Fate, QueueKind, Start, check};

const MS: u64 = 1000;
/// When every job here falls due.
const DUE: u64 = 10_000 * MS;

fn accepted(job: u64) -> Vec<Event> {
    vec![Event::Accepted { job, call: 0, due: DUE, expires: false, at: DUE }]
}

/// An attempt that starts `after` milliseconds past the due time.
fn start(job: u64, kind: QueueKind, after: u64) -> Start {
    Start {
        job,
        first: job,
        kind,
        key: matches!(kind, QueueKind::Keyed | QueueKind::Paced).then(|| "key".into()),
        attempt: 1,
        not_before: DUE,
        due: DUE,
        claimed: (kind == QueueKind::Polled).then_some(DUE + after * MS),
        at: DUE + after * MS,
        stalled: false,
    }
}

fn ended(start: Start, takes: u64, ending: Ending) -> Vec<Event> {
    let (job, started) = (start.job, start.at);
    vec![Event::Started(start), Event::Ended { job, started, ending, at: started + takes * MS }]
}

fn done(job: u64, kind: QueueKind, after: u64, takes: u64) -> Vec<Event> {
    [accepted(job), ended(start(job, kind, after), takes, Ending::Done)].concat()
}

fn learned(fate: Fate) -> Vec<Event> {
    vec![Event::Withdrawing { job: 1 }, Event::Learned { job: 1, fate, at: DUE + 50 * MS }]
}

#[track_caller]
fn catches<T>(broken: Broken, sound: T, planted: T, history: impl Fn(T) -> Vec<Vec<Event>>) {
    let found = |it| check(history(it), false).broken.into_keys().collect::<Vec<_>>();
    assert_eq!(found(sound), [], "in the sound history");
    assert_eq!(found(planted), [broken], "in the history with the fault");
}

#[test]
fn a_lost_job_is_caught() {
    catches(Broken::Lost, Ending::Done, Ending::Failed, |ending| {
        vec![accepted(1), ended(start(1, QueueKind::Plain, 0), 1, ending)]
    });
    catches(Broken::Lost, Fate::Cancelled, Fate::Over, |fate| vec![accepted(1), learned(fate)]);
    let tomorrow = DUE + 86_400_000 * MS;
    for planted in [(DUE, DUE), (DUE, tomorrow)] {
        catches(Broken::Lost, (tomorrow, tomorrow), planted, |(asked, due)| {
            let accepted = Event::Accepted { job: 1, call: 0, due: asked, expires: false, at: DUE };
            vec![vec![accepted, Event::Waiting { job: 1, due, at: DUE }]]
        });
    }
}

#[test]
fn a_job_that_runs_though_refused_or_withdrawn_is_caught() {
    catches(Broken::NotGone, 2, 1, |job| {
        vec![done(1, QueueKind::Plain, 0, 1), vec![Event::Refused { job }]]
    });
    for (fate, last) in [(Fate::Cancelled, 50), (Fate::Over, 50), (Fate::Overtaken, 1050)] {
        catches(Broken::NotGone, last, last + 1, |at| {
            vec![done(1, QueueKind::Named, at, 1), learned(fate)]
        });
    }
}

#[test]
fn a_start_one_microsecond_early_is_caught() {
    catches(Broken::Early, DUE, DUE + 1, |not_before| {
        vec![ended(Start { not_before, ..start(1, QueueKind::Plain, 0) }, 1, Ending::Done)]
    });
}

#[test]
fn a_start_before_a_reschedule_or_a_backoff_allows_is_caught() {
    catches(Broken::Early, 100, 99, |at| {
        let moving = Event::Moving { job: 1, not_before: DUE + 100 * MS, at: DUE };
        vec![
            done(1, QueueKind::Plain, at, 1),
            vec![moving, Event::Moved { job: 1, done: true, at: DUE }],
        ]
    });
    catches(Broken::Early, 41, 40, |at| {
        let retry = Start { attempt: 2, ..start(1, QueueKind::Plain, at) };
        vec![ended(start(1, QueueKind::Plain, 0), 1, Ending::Failed), ended(retry, 1, Ending::Done)]
    });
}

#[test]
fn a_death_before_the_last_attempt_or_an_attempt_after_it_is_caught() {
    let failed =
        |attempt| ended(Start { attempt, ..start(1, QueueKind::Plain, 0) }, 1, Ending::Failed);
    catches(Broken::Misjudged, 3, 4, |attempt| vec![failed(attempt)]);
    catches(Broken::Misjudged, 3, 2, |attempt| {
        vec![failed(attempt), vec![Event::Dead { job: 1, reason: "failed".into() }]]
    });
}

#[test]
fn two_holders_of_a_job_or_a_key_are_caught() {
    for (kind, second) in [(QueueKind::Plain, 1), (QueueKind::Keyed, 2)] {
        catches(Broken::TwoHolders, 10, 9, |at| {
            vec![done(1, kind, 0, 10), done(second, kind, at, 1)]
        });
    }
}

#[test]
fn a_handler_that_outlives_its_lease_is_caught_unless_it_was_frozen() {
    catches(Broken::TwoHolders, 2900, 200, |frozen| {
        let stall = vec![Event::Stalled { from: DUE, to: DUE + frozen * MS }];
        vec![
            [done(1, QueueKind::Plain, 0, 3000), stall].concat(),
            done(1, QueueKind::Plain, 1100, 1),
        ]
    });
}

#[test]
fn a_lane_out_of_order_is_caught() {
    catches(Broken::OutOfOrder, [1, 2], [2, 1], |[first, second]| {
        vec![done(first, QueueKind::Keyed, 0, 1), done(second, QueueKind::Keyed, 5, 1)]
    });
}

#[test]
fn a_failover_excuses_only_the_attempts_around_it() {
    catches(Broken::OutOfOrder, DUE, DUE + 100 * MS, |from| {
        let failover = vec![Event::Failover { kind: QueueKind::Keyed, from, to: from + MS }];
        vec![done(2, QueueKind::Keyed, 0, 1), done(1, QueueKind::Keyed, 5, 1), failover]
    });
}

#[test]
fn one_start_over_a_queues_rate_is_caught() {
    for kind in [QueueKind::Rated, QueueKind::Polled] {
        catches(Broken::OverLimit, 200, 199, |last| {
            (0..=40).map(|job| done(job, kind, if job == 40 { last } else { 0 }, 0)).collect()
        });
    }
}

#[test]
fn a_key_over_its_gap_or_its_rate_is_caught() {
    let starts = |times: &[u64]| {
        (1..).zip(times).map(|(job, &at)| done(job, QueueKind::Paced, at, 1)).collect()
    };
    catches(Broken::OverLimit, &[0, 21][..], &[0, 20], starts);
    catches(Broken::OverLimit, &[0, 30, 60, 251][..], &[0, 30, 60, 250], starts);
}

#[test]
fn a_wrong_count_leftover_storage_and_a_crash_are_caught() {
    catches(Broken::Miscounted, 7, 8, |counted| {
        vec![vec![Event::Counted { what: "dead".into(), counted, listed: 7 }]]
    });
    catches(Broken::Leaked, vec![], vec![Event::Left("a key".into())], |left| vec![left]);
    catches(Broken::Trouble, vec![], vec![Event::Trouble("a panic".into())], |it| vec![it]);
}
