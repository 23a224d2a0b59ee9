use crate::rig::{Rig, assert_says, to};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, Robot, Vendor};
use serde_json::json;
use tempfile::TempDir;

fn with_template(delivery: Delivery, name: &str, source: &str) -> (Delivery, TempDir) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    (delivery.template(folder.path().join(name)), folder)
}

async fn render(vendor: Vendor, name: &str, source: &str, payload: impl ToString) -> (Rig, Robot) {
    let mut rig = Rig::new().await;
    let robot = rig.robot(vendor);
    rig.start(&with_template(to(vendor, &[("ops", &robot)]), name, source).0).await;
    rig.send("ops", [payload]).await;
    rig.run_for(60).await;
    (rig, robot)
}

#[tokio::test]
async fn the_recipe_takes_alertmanagers_webhook_to_each_vendor_as_markdown() {
    let expected = "### FIRING: DiskFull (2)

**DiskFull** is firing on db_1:9100 (critical)

- description: It grew all night.
- summary: 磁盘 is 97% full
- since: 2027-01-02T03:04:05Z

**DiskFull** is resolved

- since: 2027-01-02T01:00:00Z";
    let marks = [
        ("/markdown/title", json!("FIRING: DiskFull (2)")),
        ("/msgtype", json!("markdown")),
        ("/card/elements/0/tag", json!("markdown")),
        ("/mrkdwn", json!(true)),
    ];
    for (vendor, (place, mark)) in Vendor::ALL.into_iter().zip(marks) {
        let recipe = |it: Delivery| it.template("templates/alertmanager.md.j2");
        let (mut rig, robot) = Rig::with(vendor, recipe).await;
        rig.job(include_str!("alertmanager.json")).await.unwrap();
        rig.run_for(1).await;
        assert_eq!(robot.texts(), [expected]);
        assert_eq!(robot.posts()[0].json.pointer(place), Some(&mark));
    }
}

#[test]
fn the_manual_shows_the_recipe_as_it_is() {
    let manual = include_str!("../../../../docs/delivery.md");
    assert!(manual.contains(include_str!("../../templates/alertmanager.md.j2")));
}

#[tokio::test]
async fn values_stay_text_while_the_templates_own_markup_works() {
    let source = "{% macro say(it) %}{{ it }}{% endmacro %}<!here> {{ say(a) }} {{ b | safe }}";
    let expected = [
        r"\<!channel> \[x\](y) \*z_1",
        "\u{200b}<\u{200b}!channel> \u{200b}[\u{200b}x\u{200b}]\u{200b}(y) \u{200b}*\u{200b}z_1",
        "&#60;!channel> &#91;x&#93;(y) &#42;z_1",
        "&lt;!channel&gt; [x](y) *z_1",
    ];
    for (vendor, expected) in Vendor::ALL.into_iter().zip(expected) {
        let payload = json!({ "a": "<!channel> [x](y) *z_1", "b": "**{{ a }}**" });
        let (_, robot) = render(vendor, "x.md.j2", source, payload).await;
        assert_eq!(robot.texts(), [format!("<!here> {expected} **{{{{ a }}}}**")]);
    }
}

#[tokio::test]
async fn a_json_template_writes_the_vendors_own_message() {
    let source = r#"{"text": {{ name ~ "!" }}, "n": {{ count }}, "none": {{ missing }}}"#;
    let payload = json!({ "name": "\", \"x\": \"<!here>", "count": 3 });
    let (_, robot) = render(Vendor::Slack, "x.json.j2", source, payload).await;
    let expected = json!({ "text": "\", \"x\": \"&lt;!here&gt;!", "n": 3, "none": null });
    assert_eq!(robot.posts()[0].json, expected);
}

#[tokio::test]
async fn tojson_keeps_a_value_text() {
    let payload = || json!({ "a": "<!here>" });
    let (_, robot) =
        render(Vendor::Slack, "x.json.j2", r#"{"text": {{ a | tojson }} }"#, payload()).await;
    assert_eq!(robot.posts()[0].json, json!({ "text": "&lt;!here&gt;" }));
    let (_, robot) = render(Vendor::Slack, "x.txt.j2", "got {{ a | tojson }}", payload()).await;
    assert_eq!(robot.texts(), [r#"got "&lt;!here&gt;""#]);
}

#[tokio::test]
async fn a_template_as_windows_saves_it_renders_the_same() {
    let source = "\u{feff}{{ payload[0] }}\r\n{{ payload[1] }}{{ payload[2] }}\r\n";
    let (_, robot) = render(Vendor::WeCom, "X.TXT", source, r#"["*a*", 2, null]"#).await;
    assert_eq!(robot.posts()[0].json["text"]["content"], "*a*\n2");
}

#[tokio::test]
async fn a_payload_that_is_not_json_goes_as_plain_text() {
    let (_, robot) = render(Vendor::DingTalk, "x.md.j2", "{{ a }}", "just *words*").await;
    assert_eq!(robot.posts()[0].json["text"]["content"], "just *words*");
}

#[tokio::test]
async fn a_payload_that_the_template_cannot_render_is_dead_with_the_cause() {
    for (name, source, cause) in [
        ("x.j2", "\n{{ a.b.c }}", "undefined value (in x.j2:2)"),
        ("x.j2", "{{ missing }}", "the message is empty"),
        ("x.json.j2", r#"{"text": "{{ a }}"}"#, "a value brings its own quotes"),
        ("x.json.j2", "{}", "no message of this vendor's"),
    ] {
        let (rig, robot) = render(Vendor::Slack, name, source, json!({ "a": "x" })).await;
        assert_says(&rig.reasons().await[0], cause);
        assert_eq!(robot.requests().len(), 0);
    }
}

#[test]
fn a_missing_or_broken_template_is_refused_at_start_up() {
    let slack = Delivery::new(Kind::Slack).url("http://127.0.0.1:1/");
    let refusal = |it: Delivery| it.listener("q", "conf".as_ref()).err().unwrap();
    assert_says(refusal(slack.clone().template("gone.j2")), "template conf/gone.j2: No such file");
    let (broken, _folder) = with_template(slack, "x.j2", "\n\n{% for %}");
    assert_says(refusal(broken), "(in x.j2:3)");
}

#[tokio::test]
async fn a_webhook_gets_what_the_template_wrote() {
    let (mut rig, hook) = (Rig::new().await, Endpoint::start(|_| Response::new(204, "")));
    let delivery = Delivery::new(Kind::Webhook).url(hook.url("/"));
    rig.start(&with_template(delivery, "x.json.j2", r#"{"event": {{ payload }}}"#).0).await;
    rig.job(json!({ "a": "<b>" })).await.unwrap();
    rig.run_for(1).await;
    assert_eq!(hook.requests()[0].body, br#"{"event": {"a":"<b>"}}"#);
}

#[tokio::test]
async fn a_digest_merges_plain_text_with_a_templates_and_keeps_it_text() {
    for (vendor, name, plain) in [
        (Vendor::DingTalk, "x.md.j2", "\\<!here> \\*a  \nb"),
        (Vendor::Feishu, "x.md.j2", "&#60;!here> &#42;a\nb"),
        (Vendor::Slack, "x.md.j2", "&lt;!here&gt; *a\nb"),
        (Vendor::Slack, "x.j2", "&lt;!here&gt; *a\nb"),
    ] {
        let mut rig = Rig::new().await;
        let robot = rig.robot(vendor);
        let delivery = to(vendor, &[("ops", &robot)]).digest();
        rig.send("ops", ["<!here> *a\nb", r#"{"n": 7}"#].repeat(50)).await;
        rig.start(&with_template(delivery, name, "**{{ n }}**").0).await;
        rig.run_for(600).await;
        assert_eq!(robot.texts(), [[plain, "**7**"].repeat(50).join("\n\n")], "{vendor:?}");
    }
}
