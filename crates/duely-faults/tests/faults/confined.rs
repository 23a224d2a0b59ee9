//! Tests under a limit on the process: a full disk, and little memory.

use crate::stores::{Store, counts, drain, texts};
use duely::{Bytes, Duely, ErrorKind, Filter, NewJob, Schedule, Settings, Settle};
use jiff::tz::TimeZone;
use rlimit::Resource;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

/// Runs the calling test again in a process of its own, and `body` only there.
async fn alone(body: impl Future<Output = ()>) {
    const INSIDE: &str = "DUELY_TEST_ALONE";
    if std::env::var_os(INSIDE).is_some() {
        return body.await;
    }
    let mut command = Command::new("sh");
    // Otherwise a write past the file size limit kills the process, where it should fail.
    command.args(["-c", r#"trap '' XFSZ; exec "$0" --exact "$1""#]).env(INSIDE, "1");
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = command.output().unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}{errors}");
}

fn limit(resource: Resource, bytes: u64) {
    let most = resource.get_hard().unwrap();
    resource.set(bytes.min(most), most).unwrap();
}

#[tokio::test]
async fn a_full_disk_refuses_sends_loses_nothing_and_needs_no_restart() {
    alone(async {
        let store = Store::sqlite();
        let queue = Duely::connect(store.url()).await.unwrap().queue::<String>("q");
        limit(Resource::FSIZE, 1 << 20);
        let (mut accepted, mut errors) = (Vec::new(), Vec::new());
        for round in 0..100 {
            // At once, so that they share transactions, and of many sizes, so that some still fit.
            let send = |size: usize| {
                let (queue, text) = (queue.clone(), format!("{round} {}", "x".repeat(size)));
                async move { queue.send_all([NewJob::new(&text)]).await.map(|_| text) }
            };
            let sends: tokio::task::JoinSet<_> = [10, 1000, 30_000].map(send).into_iter().collect();
            for result in sends.join_all().await {
                result.map_or_else(|error| errors.push(error), |text| accepted.push(text));
            }
        }
        assert!(accepted.len() > 10 && errors.len() > 10, "{} errors", errors.len());
        for error in errors {
            assert_ne!(error.kind(), ErrorKind::Uncertain);
            assert!(error.to_string().contains("disk"), "{error:?}");
        }

        limit(Resource::FSIZE, u64::MAX);
        assert_eq!(counts(&queue).await, [0, accepted.len() as u64, 0, 0]);
        queue.send("afterwards").await.unwrap();
        accepted.push("afterwards".into());
        let mut ran = texts(&drain(&Duely::connect(store.url()).await.unwrap().queue("q")).await);
        ran.sort();
        accepted.sort();
        assert!(ran == accepted, "{} ran, of {}", ran.len(), accepted.len());
    })
    .await;
}

#[track_caller]
fn refused<T>(name: &str, result: duely::Result<T>) {
    let error = result.err().expect("a refusal");
    let text = error.to_string();
    assert!(matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Invalid), "{text:.300}");
    assert!(text.contains(name) && text.len() < 1000, "{text:.300}");
}

#[tokio::test]
async fn input_far_past_each_limit_is_refused_briefly_in_little_memory() {
    const HUGE: usize = 16 << 20;

    alone(async {
        let duely = Duely::connect("memory://").await.unwrap();
        let (queue, huge) = (duely.queue::<Bytes>("q"), "9".repeat(HUGE));
        let (huge, bytes, small) = (huge.as_str(), huge.as_bytes(), &b"x"[..]);
        duely.topic::<String>("t").bind("q").await.unwrap();
        // Room for a few copies of the input, and for nothing that grows faster.
        limit(Resource::DATA, 8 * HUGE as u64);
        let year_10000 = UNIX_EPOCH + Duration::from_secs(253_402_300_800);
        refused("payload", queue.send(bytes).await);
        refused("payload", queue.send_all([NewJob::new(bytes).unique()]).await);
        refused("payload", duely.topic::<String>("t").publish(huge).await);
        let daily = Schedule::every(Duration::from_secs(86_400));
        refused("payload", queue.schedule("s", daily.payload(bytes)).await);
        refused("id", queue.send(small).id(huge).await);
        refused("id", queue.cancel(huge).await);
        refused("key", queue.send(small).key(huge).await);
        refused("key", queue.list(&Filter::all().key(huge), None, 1).await);
        refused("headers", queue.send(small).header("name", huge).await);
        refused("queue", duely.queue::<Bytes>(huge).send(small).await);
        refused("topic", duely.topic::<Bytes>(huge).publish(small).await);
        refused("namespace", Duely::connect(format!("memory://?namespace={huge}")).await);
        refused("9999", queue.send(small).at(year_10000).await);
        refused("9999", queue.send(small).after(Duration::MAX).await);
        refused("token", queue.settle([(huge, Settle::Done)]).await);
        refused("cursor", queue.list(&Filter::all(), Some(huge), 1).await);
        refused("rate", queue.set(Settings::new().rate(huge)).await);
        refused("attempts", queue.set(Settings::new().setting("attempts", huge)).await);
        refused("setting", queue.set(Settings::new().setting(huge, 1)).await);
        refused("line 1", queue.import(bytes, &TimeZone::UTC, |_| {}).await);
        assert_eq!(counts(&duely.queue("q")).await, [0; 4]);
    })
    .await;
}
