//! When jobs fall due, and in what order they are claimed.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_job_is_due_at_its_millisecond_by_the_stores_clock(fixture: Clocked) {
    // Far from this host's clock, which must not count.
    let skew = 400 * 86_400_000;
    assert_eq!(
        fixture.at(skew).queue.send("a").after(ms(1500)).await?.due,
        fixture.time(skew + 1500)
    );
    fixture.queue.send("b").at(fixture.time(skew + 1500) + Duration::from_nanos(1)).await?;
    assert_eq!(fixture.at(skew + 1499).drain().await, "");
    assert_eq!(fixture.at(skew + 1500).drain().await, "a");
    assert_eq!(fixture.at(skew + 1501).drain().await, "b");
}

#[apply(every_catalog)]
async fn jobs_are_claimed_in_due_order_and_ties_in_send_order(fixture: Clocked) {
    fixture.queue.send("e").after(ms(30)).await?;
    fixture.queue.send("b").after(ms(20)).await?;
    fixture.queue.send("c").after(ms(20)).id("named").await?;
    fixture
        .queue
        .send_all([("d", 20), ("a", 10)].map(|(it, at)| NewJob::new(it).after(ms(at))))
        .await?;
    assert_eq!(fixture.at(30).drain().await, "a b c d e");
}

#[apply(every_catalog)]
async fn a_past_time_means_now_and_jumps_no_queue(fixture: Clocked) {
    fixture.send("first").await;
    let sent = fixture.at(5).queue.send("second").at(SystemTime::UNIX_EPOCH).await?;
    assert_eq!(sent.due, fixture.time(5));
    assert_eq!(fixture.drain().await, "first second");
}

#[apply(every_catalog)]
async fn priority_ranks_the_jobs_that_are_due_and_no_others(fixture: Clocked) {
    fixture.queue.send("low").priority(Priority::Low).await?;
    fixture.at(1).send("normal").await;
    fixture.at(2).queue.send("high").priority(Priority::High).await?;
    fixture.queue.send("later").priority(Priority::High).after(ms(1)).await?;
    assert_eq!(fixture.drain().await, "high normal low");
}
