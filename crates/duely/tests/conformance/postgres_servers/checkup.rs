//! What `doctor` finds.

use crate::doctor::says;
use crate::prelude::*;
use duely_testbed::Postgres;

#[tokio::test]
async fn doctor_finds_a_snapshot_that_holds_vacuum_back() {
    let server = Postgres::start();
    let duely = Fixture::open(&server.url()).await.duely;
    says(&duely, "snapshots", Level::Ok, "No old snapshot").await;

    let session = server.open_session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let holder = "SELECT pid FROM pg_stat_activity
                  WHERE state = 'idle in transaction' AND backend_xmin IS NOT NULL";
    eventually("it has its snapshot", async || !server.sql(holder).is_empty()).await;
    server.sql(
        "DO 'BEGIN FOR n IN 1..100000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'",
    );
    says(&duely, "snapshots", Level::Warning, &format!("pid {}", server.sql(holder))).await;
    drop(session);
}

#[tokio::test]
async fn doctor_finds_dead_rows_and_unsafe_settings() {
    let server = Postgres::start_with("autovacuum_naptime = 1d");
    let duely = Fixture::open(&server.url()).await.duely;
    says(&duely, "persistence", Level::Warning, "`fsync` is off").await;
    says(&duely, "vacuum", Level::Ok, "The tables take").await;

    server.sql(
        "ALTER TABLE duely.starts SET (autovacuum_enabled = false);
         INSERT INTO duely.starts SELECT 0, n, 0, 0 FROM generate_series(1, 100000) n;
         DELETE FROM duely.starts",
    );
    let dead = "SELECT n_dead_tup FROM pg_stat_user_tables WHERE relname = 'starts'";
    eventually("they are counted", async || server.sql(dead) == "100000").await;
    says(&duely, "vacuum", Level::Warning, "100000 dead").await;

    server.sql("ALTER SYSTEM SET autovacuum = off");
    server.restart();
    says(&duely, "vacuum", Level::Warning, "Autovacuum is off").await;
}

#[tokio::test]
async fn doctor_says_whether_sends_wait_for_a_replica() {
    let server = Postgres::start();
    let duely = Fixture::open(&server.url()).await.duely;
    says(&duely, "replicas", Level::Ok, "None").await;
    let replica = server.replica();
    says(&duely, "replicas", Level::Warning, "a failover can lose").await;

    server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
    let state = "SELECT sync_state FROM pg_stat_replication";
    eventually("it is in step", async || server.sql(state) == "sync").await;
    says(&duely, "replicas", Level::Ok, "sends wait").await;
    drop(replica);
    eventually("it is gone", async || server.sql(state).is_empty()).await;
    says(&duely, "replicas", Level::Problem, "none is connected").await;
}
