//! Dead jobs can be listed, replayed and removed, and reading them changes nothing.

use super::*;

#[apply(on_broker)]
async fn pages_list_each_dead_job_once_even_from_two_processes_at_once(fixture: Fixture) {
    bury(&fixture, 450).await?;
    let other = fixture.elsewhere().await;
    let read = async |readers: [&Fixture; 3]| {
        let mut ids = Vec::new();
        let mut cursor = None::<String>;
        for reader in readers {
            let page = reader.queue.list(&dead(), cursor.as_deref(), 150).await.unwrap();
            for job in page.jobs {
                assert_eq!(
                    (job.state, job.attempt, job.last_error()),
                    (JobState::Dead, 1, Some("no"))
                );
                assert_eq!((&job.headers["n"], &job.payload[..]), (&job.id, job.id.as_bytes()));
                ids.push(job.id.parse::<usize>().unwrap());
            }
            cursor = page.next;
        }
        assert_eq!((ids, cursor), ((0..450).collect(), None));
    };
    tokio::join!(read([&fixture, &fixture, &other]), read([&other, &fixture, &fixture]));
    assert_eq!(fixture.queue.stats().await?.dead, 450);
}

#[apply(on_broker)]
async fn a_dead_job_outlives_any_number_of_listings(fixture: Fixture) {
    bury(&fixture, 1).await?;
    for _ in 0..25 {
        assert_eq!(fixture.queue.list(&dead(), None, 10).await?.jobs.len(), 1);
    }
}

#[apply(on_broker)]
async fn one_dead_job_is_replayed_or_removed_by_its_id(fixture: Fixture) {
    bury(&fixture, 4).await?;
    fixture.queue.retry("2").await?;
    fixture.queue.discard("1").await?;
    refused(fixture.queue.retry("1").await, ErrorKind::NotFound, &["no dead job"]);
    let left = fixture.queue.list(&dead(), None, 10).await?.jobs;
    assert_eq!(left.iter().map(|job| &job.id).collect::<Vec<_>>(), ["0", "3"]);

    let mut probe = fixture.listen(|it| it).await;
    let run = probe.next().await;
    assert_eq!((run.id(), run.attempt(), run.header("n")), ("2", 1, Some("2")));
    drop(run);
    probe.stop().await;
}

#[apply(on_broker)]
async fn all_dead_jobs_are_replayed_or_purged(fixture: Fixture) {
    let counts = async || fixture.queue.stats().await.map(|it| (it.ready, it.dead));
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 0);
    bury(&fixture, 250).await?;
    assert_eq!(fixture.queue.retry_all(&Filter::all()).await?, 250);
    assert_eq!(counts().await?, (250, 0));
    assert_eq!(fixture.queue.purge(&Filter::all().state(JobState::Ready)).await?, 250);
    bury(&fixture, 3).await?;
    assert_eq!(fixture.queue.purge(&dead()).await?, 3);
    assert_eq!(counts().await?, (0, 0));
}

#[apply(on_broker)]
async fn a_stock_message_that_expires_before_it_is_due_dies_then(fixture: Fixture) {
    let probe = fixture.listen(|it| it).await;
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
    let times = headers([
        ("duely-due", AMQPValue::LongLongInt(now + 3_600_000)),
        ("duely-expires-at", AMQPValue::LongLongInt(now + 400)),
    ]);
    Stock::beside(&fixture).await?.publish("jobs", "a", times).await;
    fixture.until("the job is dead", |counts| counts.dead == 1).await;
    assert_eq!(fixture.queue.list(&dead(), None, 1).await?.jobs[0].last_error(), Some("expired"));
    probe.stop().await;
}

#[apply(on_broker)]
async fn five_lost_channels_make_a_job_dead_and_spare_the_one_beside_it(fixture: Fixture) {
    fixture.send("culprit bystander").await;
    let mut crashes = 0;
    while fixture.queue.stats().await?.dead == 0 {
        let process = fixture.elsewhere().await;
        // The bystander never ends either, until it runs with the culprit out of the way.
        for it in process.queue.claim(2, ms(500)).await? {
            if it.job.payload == "culprit" {
                crashes += 1;
            } else if crashes >= 2 {
                process
                    .queue
                    .settle([(&it.token, Settle::Snooze { after: secs(3600), reason: None })])
                    .await?;
            }
        }
    }
    let jobs = fixture.queue.list(&dead(), None, 10).await?.jobs;
    assert_eq!((crashes, jobs.len(), jobs[0].attempt), (5, 1, 0));
    assert!(jobs[0].payload == "culprit" && jobs[0].errors.len() == 5, "{jobs:?}");
}
