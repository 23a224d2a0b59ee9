//! Holds each store against a model of the promises, on seeded random histories.
//!
//! The stores are also compared with each other, but that cannot show a fault that they share. The
//! model in `promises` is written from the manual, and shares no code with them.
//!
//! `DUELY_MODEL_SEEDS=500..1500` plays those seeds in place of the usual ones.

mod driver;
mod features;
mod generate;
mod promises;
mod search;
mod step;

use duely_testbed::{Postgres, Redis};
use features::Theme;
use search::search;
use tempfile::TempDir;

const MEMORY: &str = "memory://";

#[tokio::test]
async fn sqlite_keeps_the_promises_about_jobs() {
    search(&[MEMORY], Theme::Jobs, 0..200).await;
}

#[tokio::test]
async fn redis_keeps_the_promises_about_jobs() {
    let redis = Redis::start();
    search(&[&redis.url()], Theme::Jobs, 0..200).await;
}

#[tokio::test]
async fn a_queue_that_moves_between_stores_keeps_the_promises() {
    let folder = TempDir::new().unwrap();
    let file = format!("sqlite://{}", folder.path().join("duely.db").display());
    let redis = Redis::start();
    search(&[&file, &redis.url()], Theme::Moves, 0..40).await;
}

#[tokio::test]
async fn sqlite_keeps_the_promises_about_deep_lanes() {
    search(&[MEMORY], Theme::DeepLanes, 0..6).await;
}

#[tokio::test]
async fn redis_keeps_the_promises_about_deep_lanes() {
    let redis = Redis::start();
    search(&[&redis.url()], Theme::DeepLanes, 0..6).await;
}

#[tokio::test]
async fn sqlite_keeps_the_promises_about_builds() {
    search(&[MEMORY], Theme::Builds, 0..30).await;
}

#[tokio::test]
async fn redis_keeps_the_promises_about_builds() {
    let redis = Redis::start();
    search(&[&redis.url()], Theme::Builds, 0..30).await;
}

/// It shares its rules with SQLite, so a few seeds of each theme reach all that differs.
#[tokio::test]
async fn postgres_keeps_the_promises() {
    let postgres = Postgres::start();
    let url = postgres.url();
    search(&[&url], Theme::Jobs, 0..20).await;
    search(&[&url], Theme::DeepLanes, 0..1).await;
    search(&[&url], Theme::Builds, 0..4).await;
}

#[tokio::test]
async fn a_queue_that_moves_to_and_from_postgres_keeps_the_promises() {
    let folder = TempDir::new().unwrap();
    let file = format!("sqlite://{}", folder.path().join("duely.db").display());
    let postgres = Postgres::start();
    search(&[&postgres.url(), &file], Theme::Moves, 0..6).await;
}
