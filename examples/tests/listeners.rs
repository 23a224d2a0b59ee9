use super::*;
use duely::testing::Harness;
use duely::{Filter, JobState, Queue, Settings};

async fn started() -> anyhow::Result<(Harness, Duely)> {
    let mut test = Harness::new().await?;
    let duely = test.duely().clone();
    test.start(duely.worker().discover().on_start(send_messages)).await?;
    for name in ["invoices", "parcels", "news.mail", "news.sms"] {
        duely.queue::<String>(name).set(Settings::new().setting("keep_done", "1d")).await?;
    }
    Ok((test, duely))
}

/// Each finished job's payload, its attempts, and the milliseconds from its send to its end.
async fn history(queue: &Queue<String>) -> anyhow::Result<Vec<(String, u32, u128)>> {
    let done = Filter::all().state(JobState::Done);
    let mut cursor = None;
    let mut history = Vec::new();
    loop {
        let page = queue.list(&done, cursor.as_deref(), 1000).await?;
        for job in page.jobs {
            let took = job.ended_at.expect("it is done").duration_since(job.sent_at)?;
            history.push((job.decode()?, job.attempt, took.as_millis()));
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(history);
        }
    }
}

#[tokio::test]
async fn each_queue_is_read_in_order_at_two_messages_every_two_seconds() -> anyhow::Result<()> {
    let (mut test, duely) = started().await?;
    test.advance(Duration::from_secs(3600)).await?;

    let message = |n: u128| (format!("message {}", n + 1), 1, n / 2 * 2000);
    let expected: Vec<_> = (0..2000).map(message).collect();
    assert_eq!(history(&invoices::queue(&duely)).await?, expected);
    assert_eq!(history(&parcels::queue(&duely)).await?, expected);
    Ok(())
}

#[tokio::test]
async fn each_listener_of_the_topic_gets_the_message_and_retries_alone() -> anyhow::Result<()> {
    let (mut test, duely) = started().await?;
    test.advance(Duration::from_secs(10)).await?;

    assert_eq!(history(&mail::queue(&duely)).await?, [("we are open".into(), 1, 0)]);
    assert_eq!(history(&sms::queue(&duely)).await?, [("we are open".into(), 2, 1000)]);
    Ok(())
}
