use crate::rig::{assert_says, parse};
use duely_deliver::{Delivery, Kind, Relay, check_distinct};

// Nothing here makes a request.
const ROBOT: &str = "https://robots.example/robot/send?access_token=abcd";

fn lane(delivery: &Delivery, key: Option<&str>, url: Option<&str>) -> Result<String, String> {
    let route = delivery.route(key, url).map_err(|error| error.to_string())?;
    Ok(route.key.unwrap_or("none".into()))
}

#[test]
fn a_mistyped_key_or_kind_is_refused() {
    for (table, words) in [
        ("kind = 'slack'\ndigets = true", "unknown field `digets`"),
        ("kind = 'slack'\nto.ops = { url = 'x', secert = 'y' }", "unknown field `secert`"),
        ("kind = 'dingding'", "`dingtalk`"),
        ("kind = 'slack'\ntimeout = 'soon'", "invalid duration `soon`"),
    ] {
        assert_says(toml::from_str::<Delivery>(table).unwrap_err(), words);
    }
    assert_says(toml::from_str::<Relay>("form = 'a'").unwrap_err(), "unknown field `form`");
}

#[test]
fn what_cannot_work_is_refused_at_start_up_with_its_cause() {
    let slack = Delivery::new(Kind::Slack);
    let webhook = Delivery::new(Kind::Webhook).url(ROBOT);
    for (delivery, words) in [
        (slack.clone(), "there is no destination"),
        (slack.clone().to("ops", "robots.example/x"), "destination `ops`: the URL cannot be read"),
        (slack.clone().url("ftp://robots.example/x"), "must start with `https://`"),
        (slack.clone().url(ROBOT).secret("x"), "takes no signature"),
        (slack.clone().url(ROBOT).to("default", "https://b.example"), "`to` names another"),
        (slack.clone().to("", ROBOT), "1 to 256 bytes"),
        (slack.clone().allow("https://*.example/"), "`allow` entry 1: an entry is an origin"),
        (slack.clone().url(ROBOT).keyword(" "), "a `keyword` is 1 to 200 bytes"),
        (slack.clone().url(ROBOT).success("ok"), "`success` is for webhooks"),
        (slack.clone().url(ROBOT).tz("Asia/Beijing"), "no zone has that name"),
        (slack.allow(ROBOT), "with no query"),
        (webhook.clone().keyword("alert"), "`keyword` is for chat robots"),
        (webhook.clone().success(serde_json::json!({})), "`success` has an empty table"),
        (Delivery::new(Kind::Feishu).url(ROBOT).secret(" "), "a `secret` is empty"),
        (webhook.clone().secret("not base64!"), "`whsec_` and then base64"),
        (webhook.clone().header("x-a", "b\nc"), "header \"x-a\" is not valid"),
        (webhook.digest(), "`digest` is for chat robots"),
    ] {
        let error = delivery.listener("alerts", "".as_ref()).expect_err(words);
        assert_says(&error, "delivery of queue `alerts`: ");
        assert_says(&error, words);
    }
}

#[test]
fn a_key_picks_the_destination_and_an_unknown_one_is_refused() {
    let one = Delivery::new(Kind::DingTalk).to("ops", ROBOT);
    let two = one.clone().to("sales", format!("{ROBOT}2"));
    assert_eq!(lane(&one, None, None).unwrap(), "ops");
    assert_eq!(lane(&two, Some("sales"), None).unwrap(), "sales");
    assert_eq!(lane(&two, None, None).unwrap_err(), "the job needs a key: one of `ops`, `sales`");
    assert_says(lane(&one, Some("opps"), None).unwrap_err(), "unknown key \"opps\"");

    let with_default = two.url(format!("{ROBOT}3"));
    assert_eq!(lane(&with_default, None, None).unwrap(), "default");
    assert_says(lane(&with_default, Some("opps"), None).unwrap_err(), "unknown key");

    let webhook = Delivery::new(Kind::Webhook).url(ROBOT);
    assert_eq!(lane(&webhook, None, None).unwrap(), "none");
    assert_eq!(lane(&webhook, Some("customer-7"), None).unwrap(), "customer-7");
}

#[test]
fn allow_matches_the_origin_and_whole_segments_of_the_normal_url() {
    let delivery = parse("kind = 'webhook'\nallow = ['https://hooks.example/team/a/']");
    for url in [
        "https://hooks.example/team/a",
        "HTTPS://Hooks.Example:443/team/a/7?x=1",
        "https://hooks.example/team/b/../%61/7",
    ] {
        assert_eq!(lane(&delivery, None, Some(url)).as_deref(), Ok("none"), "{url}");
    }
    for url in [
        "http://hooks.example/team/a",
        "https://hooks.example:8443/team/a",
        "https://hooks.example.other.example/team/a",
        "https://hooks.example@other.example/team/a",
        "https://other.example\\@hooks.example/team/a",
        "https://other.example/#https://hooks.example/team/a",
        "https://hooks.example/team",
        "https://hooks.example/team/ab",
        "https://hooks.example/team%2Fa",
        "https://hooks.example//team/a",
        "https://hooks.example/team//a",
        "https://hooks.example/team/a/../b",
        "https://hooks.example/team/a/%2e%2e/b",
        "https://hooks.example/team/a/..%2Fb",
        "https://hooks.example/team/a/%252e%252e%255cb",
        "https://hooks.example/team/a/..;/b",
    ] {
        assert_says(lane(&delivery, None, Some(url)).expect_err(url), "outside");
    }
    assert_says(lane(&delivery, None, None).unwrap_err(), "must bring a `url`");
    let closed = Delivery::new(Kind::Webhook).url(ROBOT);
    assert_says(lane(&closed, None, Some(ROBOT)).unwrap_err(), "no `allow` list");
}

#[test]
fn a_robot_has_one_lane_however_its_url_is_spelled() {
    let delivery = Delivery::new(Kind::DingTalk).allow("https://robots.example");
    let of = |url: &str| lane(&delivery, Some("any"), Some(url)).unwrap();
    assert_eq!(of(ROBOT), of("https://ROBOTS.example:443/robot/send/?x=1&access_token=%61bcd#y"));
    assert_ne!(of(ROBOT), of(&format!("{ROBOT}e")));
    assert_eq!(lane(&delivery.to("ops", ROBOT), None, Some(ROBOT)).unwrap(), "ops");
}

#[test]
fn one_robot_configured_twice_is_refused_but_a_webhook_may_be() {
    let ops = Delivery::new(Kind::DingTalk).to("ops", ROBOT);
    let again = Delivery::new(Kind::DingTalk).url(format!("{ROBOT}&x=1"));
    assert_says(
        check_distinct(&[("alerts", &ops), ("news", &again)]).unwrap_err(),
        "destination `ops` of queue `alerts` and destination `default` of queue `news` are the same",
    );
    let twice = ops.clone().to("sales", ROBOT);
    assert_says(twice.listener("alerts", "".as_ref()).err().unwrap(), "are the same robot");

    let other = Delivery::new(Kind::DingTalk).url(format!("{ROBOT}e"));
    let hook = Delivery::new(Kind::Webhook).url(ROBOT);
    check_distinct(&[("a", &ops), ("b", &other), ("c", &hook), ("d", &hook)]).unwrap();
}

#[test]
fn a_relay_that_cannot_work_is_refused() {
    let url = "amqp://127.0.0.1:1";
    for (relay, words) in [
        (Relay::new("http://127.0.0.1:1", "a", "b"), "`url` cannot be read"),
        (Relay::new(url, "a b", "b"), "' ' is not a letter"),
        (Relay::new(url, "amq.direct", "b"), "start with `amq.`"),
        (Relay::new(url, "a", "a"), "would circle"),
        (Relay::new(url, "a", "b".repeat(256)), "longer than 255 bytes"),
    ] {
        assert_says(relay.check().unwrap_err(), words);
    }
}
