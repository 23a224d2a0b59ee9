use crate::rig::{Rig, assert_says};
use data_encoding::BASE64;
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
        let target = &request.target;
        let key = &request.headers["x-key"];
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
        assert_says(&listing, "cannot POST …");
        assert_says(&listing, "Connection refused");
        assert_hides(listing);
        assert_says(serde_json::to_string(&dead[0].with_secrets()).unwrap(), HIDDEN);
    }
}

/// Ways in which a receiver may spell a credential that it repeats.
const SPELLINGS: [fn(&str) -> String; 7] = [
    |text| text.into(),
    |text| text.replace('/', r"\/"),
    |text| text.to_uppercase(),
    |text| text[..text.len() - 3].into(),
    |text| BASE64.encode(text.as_bytes()),
    |text| text.bytes().map(|byte| format!("%{byte:02X}")).collect(),
    |text| text.bytes().map(|byte| format!("&#{byte};")).collect(),
];

#[tokio::test]
async fn an_echo_is_left_out_however_it_is_spelled() {
    for spell in SPELLINGS {
        for (kind, status, reply, reason) in [
            (Kind::Webhook, 401, "bad key ECHO", "HTTP 401 Unauthorized: bad key …"),
            (
                Kind::Webhook,
                410,
                r#"{"code":7,"msg":"bad key ECHO"}"#,
                "HTTP 410 Gone: code 7: bad key …",
            ),
            (Kind::Webhook, 500, r#"{"request":"ECHO"}"#, "HTTP 500 Internal Server Error"),
            (Kind::WeCom, 200, r#"{"errcode":93000,"errmsg":"ECHO"}"#, "the robot answered 93000"),
        ] {
            let echo = Endpoint::start(move |request| {
                let credentials = ["authorization", "x-key", "x-words"];
                let echoed = credentials.map(|name| spell(&request.headers[name])).join(" ");
                Response::new(status, reply.replace("ECHO", &echoed))
            });
            let url = echo.url("/").replace("://", &format!("://me:{HIDDEN}@"));
            let delivery = Delivery::new(kind).url(url).header("x-key", "k3y/9f+Zq/x7w");
            let mut rig = Rig::new().await;
            rig.start(&delivery.header("x-words", "open-the-gateway")).await;
            rig.queue.set(Settings::new().attempts(1)).await.unwrap();
            rig.job("x").await.unwrap();
            rig.run_for(1).await;
            assert_eq!(rig.reasons().await, [reason], "{}", spell("a/b/c"));
        }
    }
}
