//! Each test has a history that keeps the promises, and then plants one fault in it.

use duely_faults::{Action, Broken, Bulk, Ending, Event, Fate, QueueKind, Start, check};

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
        key: matches!(kind, QueueKind::Keyed | QueueKind::Paced | QueueKind::Operated)
            .then(|| "key".into()),
        priority: 1,
        suspect: false,
        last_error_at: 0,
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

/// An action on jobs 1 and 2 that begins 100 ms after they fell due, and takes 100 ms.
fn bulk(action: Action, counted: Option<u64>) -> Vec<Event> {
    let from = DUE + 100 * MS;
    vec![Event::Bulk(Bulk { action, jobs: vec![1, 2], counted, from, to: from + 100 * MS })]
}

#[test]
fn a_job_that_starts_during_a_bulk_cancel_is_caught_unless_a_fault_cut_that_short() {
    catches(Broken::NotGone, None, Some(2), |counted| {
        vec![accepted(1), done(2, QueueKind::Operated, 150, 1), bulk(Action::Cancel, counted)]
    });
}

#[test]
fn a_bulk_action_that_miscounts_is_caught() {
    for action in [Action::Cancel, Action::Reschedule { delay: 0 }, Action::Retry] {
        for wrong in [1, 3] {
            catches(Broken::Miscounted, 2, wrong, |counted| vec![bulk(action, Some(counted))]);
        }
    }
}

#[test]
fn a_lane_that_a_bulk_action_reorders_is_caught() {
    for action in [Action::Reschedule { delay: 0 }, Action::Retry] {
        catches(Broken::OutOfOrder, [1, 2], [2, 1], |[first, second]| {
            let run = |job, at| ended(start(job, QueueKind::Operated, at), 1, Ending::Done);
            vec![run(first, 300), run(second, 310), bulk(action, Some(2))]
        });
    }
}

#[test]
fn a_job_that_starts_before_the_time_of_a_bulk_reschedule_is_caught() {
    catches(Broken::Early, 600, 150, |at| {
        let postponed = bulk(Action::Reschedule { delay: 500 * MS }, Some(2));
        vec![done(1, QueueKind::Operated, at, 1), postponed]
    });
}

#[test]
fn a_job_that_falls_due_and_starts_during_a_pause_is_caught() {
    for sound in [(DUE - MS, 100), (DUE, 99)] {
        catches(Broken::NotPaused, sound, (DUE - MS, 99), |(from, at)| {
            let paused = Event::Paused { kind: QueueKind::Plain, from, to: DUE + 100 * MS };
            vec![done(1, QueueKind::Plain, at, 1), vec![paused]]
        });
    }
}

/// One worker's attempts at a job every 10 ms for six seconds.
fn backlog(priority: u8) -> Vec<Event> {
    let run =
        |job| ended(Start { priority, ..start(job, QueueKind::Busy, job * 10) }, 1, Ending::Done);
    (1..600).flat_map(run).collect()
}

#[test]
fn a_job_that_is_passed_over_for_less_urgent_ones_is_caught() {
    for suspect in [false, true] {
        let late = |at| ended(Start { suspect, ..start(0, QueueKind::Busy, at) }, 1, Ending::Done);
        catches(Broken::Starved, 5000, 5001, |at| vec![backlog(2), late(at)]);
        catches(Broken::Starved, 0, 2, |priority| vec![backlog(priority), late(6000)]);
    }
}

#[test]
fn a_suspect_may_wait_only_while_the_worker_runs_another() {
    catches(Broken::Starved, 6000, 1, |takes| {
        let suspect = |job, kind, at| Start { suspect: true, ..start(job, kind, at) };
        let other = ended(suspect(1000, QueueKind::Named, 0), takes, Ending::Done);
        vec![
            [backlog(2), other].concat(),
            ended(suspect(0, QueueKind::Busy, 6000), 1, Ending::Done),
        ]
    });
}
