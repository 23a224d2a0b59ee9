//! A Cluster lets a script touch an undeclared key of the same slot, until that slot moves.

use crate::fixtures::{assert_whole, clock, fill, restore};
use crate::redis_migration::FORMAT_1;
use crate::stores::Store;
use duely::Filter;
use redis::{FromRedisValue, cmd};

#[tokio::test]
async fn scripts_touch_only_the_keys_that_they_declare() {
    let store = Store::redis();
    let Store::Redis(redis) = &store else { unreachable!() };
    let mut monitor = redis.connection();
    cmd("MONITOR").exec(&mut monitor).unwrap();

    fill(&store).await;
    let clock = clock();
    let duely = store.on(&clock).await;
    assert_whole(&duely, &clock).await;
    duely.queue::<String>("q").purge(&Filter::all()).await.unwrap();
    redis.run::<()>("FLUSHALL", "SYNC");
    restore(redis, FORMAT_1);
    store.on(&clock).await;
    cmd("ECHO").arg("the end").exec(&mut redis.connection()).unwrap();

    let (mut call, mut touched) = (String::new(), 0);
    while !call.ends_with(r#""the end""#) {
        let line = String::from_redis_value(monitor.recv_response().unwrap()).unwrap();
        let Some((_, command)) = line.split_once(" lua] ") else {
            call = line;
            continue;
        };
        // Each command that has a key names it first.
        if let Some(key) = command.split(' ').nth(1) {
            assert!(call.contains(key), "{command}");
            touched += 1;
        }
    }
    assert!(touched > 100);
}
