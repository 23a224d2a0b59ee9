use duely_faults::{Plan, Store, run};

fn survives(store: Store, faults: u64) {
    // On PostgreSQL a process that a fault silences in a call stalls its queue for seconds. Faults
    // come so often here that at the full pace the workers of a busy machine fall far behind.
    let pace = if store == Store::Postgres { 500 } else { 1500 };
    let plan = Plan { store, jobs: 4000, faults, pace, pause: 300, minutes: 5, seed: 1 };
    let report = run(&plan, env!("CARGO_BIN_EXE_duely-faults").as_ref()).unwrap();
    assert!(report.broken.is_empty(), "{report}");
    assert!(report.figures["accepted"] >= plan.jobs, "{report}");
    assert!(report.figures["accepted: succeeded"] >= plan.jobs / 2, "{report}");
    assert!(report.figures["faults"] >= plan.faults, "{report}");
    if store != Store::Rabbitmq {
        for figure in ["bulk actions", "pauses", "attempts of suspects"] {
            assert!(report.figures.contains_key(figure), "no {figure}:\n{report}");
        }
    }
}

#[test]
fn sqlite_keeps_its_promises_under_faults() {
    survives(Store::Sqlite, 10);
}

#[test]
fn postgres_keeps_its_promises_under_faults() {
    survives(Store::Postgres, 14);
}

#[test]
fn redis_keeps_its_promises_under_faults() {
    survives(Store::Redis, 16);
}

#[test]
fn a_cluster_keeps_its_promises_under_faults() {
    survives(Store::Cluster, 14);
}

#[test]
fn rabbitmq_keeps_its_promises_under_faults() {
    survives(Store::Rabbitmq, 10);
}
