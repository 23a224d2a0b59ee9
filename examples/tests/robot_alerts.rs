use super::*;
use duely::ErrorKind;
use duely::testing::Harness;

/// A worker, the robots `ops` and `sales`, and 50 alerts for the first.
async fn full() -> anyhow::Result<(Harness, Queue<String>, [Robot; 2])> {
    let mut test = Harness::new().await?;
    let clocks = [test.clock().clone(), test.clock().clone()];
    let robots = clocks.map(|clock| Robot::start(Vendor::DingTalk, move || clock.now()));
    let listener = post(&[mock("ops", &robots[0]), mock("sales", &robots[1])])?;
    let alerts = listener.queue(test.duely());
    test.start(test.duely().worker().listen(listener)).await?;
    for n in 0..50 {
        alert(&alerts, "ops", &n.to_string()).await?;
    }
    Ok((test, alerts, robots))
}

/// What a robot was sent, each with its milliseconds from `start`.
fn posted(robot: &Robot, start: SystemTime) -> Vec<(String, u128)> {
    let posts = robot.posts().into_iter();
    posts.map(|post| (post.text, post.at.duration_since(start).unwrap().as_millis())).collect()
}

#[tokio::test]
async fn each_robot_gets_twenty_a_minute_half_a_second_apart() -> anyhow::Result<()> {
    let (mut test, alerts, [ops, sales]) = full().await?;
    let start = test.clock().now();
    test.advance(Duration::from_secs(30)).await?;
    alert(&alerts, "sales", "hello").await?;
    test.advance(Duration::from_secs(600)).await?;

    let paced = (0..50).map(|n| (n.to_string(), n / 20 * 60_000 + n % 20 * 500));
    assert_eq!(posted(&ops, start), paced.collect::<Vec<_>>());
    assert_eq!(posted(&sales, start), [("hello".into(), 30_000)]);
    assert_eq!(alerts.keys("", 10).await?, []);
    Ok(())
}

#[tokio::test]
async fn a_sender_gets_the_room_that_a_post_makes() -> anyhow::Result<()> {
    let (mut test, alerts, _robots) = full().await?;
    let (sent, ran) = tokio::join!(biased; alert(&alerts, "ops", "one more"), test.run_due());
    assert_eq!((test.assert_sent(&alerts, "one more").id, ran?), (sent?.id, 1));
    Ok(())
}

#[tokio::test]
async fn a_sender_is_refused_after_three_seconds_without_room() -> anyhow::Result<()> {
    let (test, alerts, _robots) = full().await?;
    let began = Instant::now();
    let start = test.clock().now();
    let error = tokio::select! {
        sent = alert(&alerts, "ops", "one too many") => sent.expect_err("there is no room"),
        never = async {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
                test.clock().advance(Duration::from_millis(100));
            }
        } => never,
    };
    // Whichever clock gets there first ends the wait.
    assert!(test.clock().now().duration_since(start)?.max(began.elapsed()).as_secs() >= 3);
    assert_eq!((error.kind(), alerts.stats().await?.ready), (ErrorKind::Full, 50));
    Ok(())
}
