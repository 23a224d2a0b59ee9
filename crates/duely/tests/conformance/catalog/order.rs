//! When jobs fall due, and in what order they are claimed.

use crate::prelude::*;

#[apply(every_catalog)]
async fn a_job_is_due_at_its_millisecond_by_the_stores_clock(bed: Clocked) {
    // Far from this host's clock, which must not count.
    let skew = 400 * 86_400_000;
    assert_eq!(bed.at(skew).queue.send("a").after(ms(1500)).await?.due, bed.time(skew + 1500));
    bed.queue.send("b").at(bed.time(skew + 1500) + Duration::from_nanos(1)).await?;
    assert_eq!(bed.at(skew + 1499).drain().await, "");
    assert_eq!(bed.at(skew + 1500).drain().await, "a");
    assert_eq!(bed.at(skew + 1501).drain().await, "b");
}

#[apply(every_catalog)]
async fn jobs_are_claimed_in_due_order_and_ties_in_send_order(bed: Clocked) {
    bed.queue.send("e").after(ms(30)).await?;
    bed.queue.send("b").after(ms(20)).await?;
    bed.queue.send("c").after(ms(20)).id("named").await?;
    bed.queue
        .send_all([("d", 20), ("a", 10)].map(|(it, at)| NewJob::new(it).after(ms(at))))
        .await?;
    assert_eq!(bed.at(30).drain().await, "a b c d e");
}

#[apply(every_catalog)]
async fn a_past_time_means_now_and_jumps_no_queue(bed: Clocked) {
    bed.send("first").await;
    let sent = bed.at(5).queue.send("second").at(SystemTime::UNIX_EPOCH).await?;
    assert_eq!(sent.due, bed.time(5));
    assert_eq!(bed.drain().await, "first second");
}

#[apply(every_catalog)]
async fn priority_ranks_the_jobs_that_are_due_and_no_others(bed: Clocked) {
    bed.queue.send("low").priority(Priority::Low).await?;
    bed.at(1).send("normal").await;
    bed.at(2).queue.send("high").priority(Priority::High).await?;
    bed.queue.send("later").priority(Priority::High).after(ms(1)).await?;
    assert_eq!(bed.drain().await, "high normal low");
}
