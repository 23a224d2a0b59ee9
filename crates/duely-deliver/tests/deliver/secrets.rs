use crate::rig::{Rig, assert_says};
use duely::{JobState, Settings};
use duely_deliver::{Delivery, Kind, Relay};
use duely_testbed::{Endpoint, Response, free_port};

const HIDDEN: &str = "hunter2";

#[track_caller]
fn assert_hides(text: String) {
    assert!(!text.contains(HIDDEN), "{text}");
}

#[test]
fn debug_output_and_refusals_show_no_secret() {
    let url = format!("https://hooks.example/{HIDDEN}");
    let delivery = Delivery::new(Kind::Feishu).url(&url).secret(HIDDEN).header("x-key", HIDDEN);
    let delivery = delivery.to_signed("ops", &url, HIDDEN).allow(&url);
    assert_hides(format!("{delivery:?} {:?}", delivery.route(None, Some(&url)).unwrap()));
    assert_hides(format!("{:?}", delivery.listener("q", "".as_ref()).err().unwrap()));
    for bad in [format!("{url}x"), format!("{HIDDEN}://x"), format!("https://{HIDDEN}:x")] {
        assert_hides(delivery.route(None, Some(&bad)).unwrap_err().to_string());
        assert_hides(delivery.route(Some(&bad), None).unwrap_err().to_string());
    }
    let relay = Relay::new(format!("amqp://me:{HIDDEN}@127.0.0.1:x"), "a", "b");
    assert_hides(format!("{relay:?} {}", relay.check().unwrap_err()));
}

#[tokio::test]
async fn neither_a_failed_connection_nor_an_echo_puts_a_secret_in_a_listing() {
    let echo = Endpoint::start(|request| {
        let (target, key) = (&request.target, &request.headers["x-key"]);
        let token = target.rsplit(['/', '=']).next().unwrap();
        Response::new(500, format!("cannot POST {target} ({:?}, {token}) as {key}", request.query))
    });
    let closed = format!("http://me:{HIDDEN}@127.0.0.1:{}", free_port());
    for kind in [Kind::Webhook, Kind::DingTalk, Kind::Slack] {
        let mut rig = Rig::new().await;
        let delivery = Delivery::new(kind).header("x-key", format!("Bearer key-{HIDDEN}"));
        let origins = [echo.url(""), closed.clone()];
        let allow = |it: Delivery, url: &String| it.allow(url.replace("me:hunter2@", ""));
        rig.start(&origins.iter().fold(delivery, allow)).await;
        rig.queue.set(Settings::new().attempts(1)).await.unwrap();
        for origin in origins {
            for path in ["/send?access_token=hunter2%2B", "/hook/hunter2", "/bot-hunter2/send?a=1"]
            {
                rig.job("x").header("secret-url", format!("{origin}{path}")).await.unwrap();
            }
        }
        rig.run_for(60).await;

        let dead = rig.jobs(JobState::Dead).await;
        let listing = serde_json::to_string(&dead).unwrap();
        assert_eq!(dead.len(), 6);
        assert_says(&listing, "cannot POST ***");
        assert_says(&listing, "Connection refused");
        assert_hides(listing);
        assert_says(serde_json::to_string(&dead[0].with_secrets()).unwrap(), HIDDEN);
    }
}
