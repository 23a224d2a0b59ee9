use crate::rig::{Rig, assert_says, render, to, with_template};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, Vendor};
use serde_json::json;

const RECIPE: &str = include_str!("../../templates/alertmanager.md.j2");

#[tokio::test]
async fn the_recipe_takes_alertmanagers_webhook_to_each_vendor_in_its_own_markdown() {
    let markdown = "### FIRING: DiskFull (2)

**DiskFull** is firing

- description: It grew all night.
- summary: 磁盘 is 97% full
- instance: db_1:9100
- mountpoint: /var
- severity: critical
- since: 2027-01-02 11:04:05 +08:00

**DiskFull** is resolved

- since: 2027-01-02 09:00:00 +08:00
- until: 2027-01-02 10:00:00 +08:00";
    let with_hard_breaks = markdown.replace("\n- ", "  \n- ").replace("\n  \n", "\n\n");
    let mrkdwn = markdown.replace("### FIRING: DiskFull (2)", "*FIRING: DiskFull (2)*");
    for (vendor, expected, place, mark) in [
        (Vendor::DingTalk, &*with_hard_breaks, "/markdown/title", json!("FIRING: DiskFull (2)")),
        (Vendor::WeCom, markdown, "/msgtype", json!("markdown")),
        (Vendor::Feishu, markdown, "/card/schema", json!("2.0")),
        (Vendor::Slack, &mrkdwn.replace("**", "*"), "/mrkdwn", json!(true)),
    ] {
        let (_, robot) = render(vendor, "x.md.j2", RECIPE, include_str!("alertmanager.json")).await;
        assert_eq!(robot.texts(), [expected]);
        assert_eq!(robot.posts()[0].json.pointer(place), Some(&mark));
    }
}

#[tokio::test]
async fn slack_gets_a_templates_links_in_its_own_form_and_none_from_a_value() {
    for (words, url, expected) in [
        ("graph", "https://example.com/?a=1&b=2", "[1] <https://example.com/?a=1&amp;b=2|graph>"),
        ("[db] up", "http://example.com/a|b", "[1] <http://example.com/a%7Cb|[db] up>"),
        ("all", "!channel", "[1] [all](!channel)"),
        ("[a](http://example.com)", "", "[1] [[a]\u{200b}(http://example.com)]()"),
    ] {
        let payload = json!({ "words": words, "url": url });
        let source = "[1] [{{ words }}]({{ url }})";
        let (_, robot) = render(Vendor::Slack, "x.md.j2", source, payload).await;
        assert_eq!(robot.posts()[0].json["text"], expected);
    }
}

#[test]
fn the_manual_shows_the_recipe_as_it_is() {
    let manual = include_str!("../../../../docs/delivery.md");
    assert!(manual.contains(RECIPE));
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
async fn a_template_as_windows_saves_it_renders_the_same() {
    let source = "\u{feff}{{ payload[0] }}\r\n{{ payload[1] }}{{ payload[2] }}\r\n";
    let (_, robot) = render(Vendor::WeCom, "X.TXT", source, r#"["*a*", 2, null]"#).await;
    assert_eq!(robot.posts()[0].json["text"]["content"], "*a*\n2");
}

#[tokio::test]
async fn half_an_emoji_does_not_take_a_payload_past_its_template() {
    for (cut, shown) in [
        (r"hi \ud83d", "hi \u{fffd}"),
        (r"\ude00\ud83d\ude00", "\u{fffd}😀"),
        (r"\\ud83d", r"\ud83d"),
    ] {
        let payload = format!(r#"{{"text":"<!channel>","email":"private","x":"{cut}"}}"#);
        let (_, robot) = render(Vendor::Slack, "x.j2", "{{ text }} {{ x }}", payload).await;
        let expected = json!({ "text": format!("&lt;!channel&gt; {shown}"), "mrkdwn": false });
        assert_eq!(robot.posts()[0].json, expected);
    }
}

#[tokio::test]
async fn broken_json_is_dead_and_is_never_shown_as_text() {
    let too_deep = format!(r#"{{"text":"private","a":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    for payload in [
        r#"{"text":"private""#,
        r#"{"text":"private","n":NaN}"#,
        r#"{"text":"private","n":1e999}"#,
        "{'text': 'private'}",
        r#"[{"text":"private"},]"#,
        r#""{\"text\":\"private\"}""#,
        r#"[1, {"text":"private"},]"#,
        r#"[ "private", NaN ]"#,
        r#"'{"text":"private"}'"#,
        "'{text:private}'",
        r#"b'{"text":"private"}'"#,
        "\u{200b}{\"text\":\"private\"}",
        &too_deep,
    ] {
        let (rig, robot) = render(Vendor::Slack, "x.j2", "{{ plain_text }}", payload).await;
        let reason = &rig.reasons().await[0];
        assert!(reason.contains("JSON") && !reason.contains("private"), "{reason}");
        assert_eq!(robot.requests().len(), 0, "{payload}");
    }
}

#[tokio::test]
async fn plain_text_goes_only_through_a_template_that_prints_it() {
    let payload = "[FIRING] *words*";
    let (_, robot) = render(Vendor::DingTalk, "x.md.j2", RECIPE, payload).await;
    assert_eq!(robot.texts(), [r"\[FIRING\] \*words\*"]);

    for line in [r#"[12:00] "db" is down"#, r#"⚠ {job="db"} is down"#, r#"it said {"a":1}"#] {
        let (_, robot) = render(Vendor::DingTalk, "x.j2", "{{ plain_text }}", line).await;
        assert_eq!(robot.texts(), [line]);
    }

    let (rig, robot) = render(Vendor::DingTalk, "x.md.j2", "got {{ a }}", payload).await;
    assert_says(&rig.reasons().await[0], "to take other text, print `plain_text`");
    assert_eq!(robot.requests().len(), 0);
}

#[tokio::test]
async fn the_time_filter_prints_in_the_deliverys_zone_or_in_its_own() {
    let payload = json!({ "at": "2027-07-02T03:04:05.678Z", "unix": 1_798_902_245, "odd": "soon" });
    for (source, expected) in [
        ("{{ at | time }}", "2027-07-02 11:04:05 +08:00"),
        ("{{ at | time('America/New_York') }}", "2027-07-01 23:04:05 -04:00"),
        ("{{ at | time(format='%H:%M') }}", "11:04"),
        ("{{ unix | time(tz='UTC', format='%F %T') }}", "2027-01-02 15:04:05"),
        ("{{ odd | time }}{{ missing | time }}", "soon"),
    ] {
        let (_, robot) = render(Vendor::WeCom, "x.j2", source, &payload).await;
        assert_eq!(robot.texts(), [expected], "{source}");
    }
}

#[tokio::test]
async fn loops_macros_and_blocks_work_as_in_jinja() {
    let source = "
        {%- macro item(name, mark='!') %}{{ name | title }}{{ mark }}{{ caller() }}{% endmacro %}
        {%- set seen = namespace(count=0) %}
        {%- for node in tree recursive %}
            {%- set seen.count = seen.count + 1 %}
            {%- call item(node.name) %}{{ loop.cycle('x', 'y') }}{% endcall %}
            {%- if node.under %}({{ loop(node.under) }}){% endif %}
        {%- else %}none{% endfor %}
        {%- block end %} {{ tree | map(attribute='name') | join('+') }}{% endblock %}
        {{- ' many' if 1 < seen.count < 9 and seen.count in range(5) else ' few' }}
        {%- filter upper %} {{ '%3d' | format(seen.count) | replace(' ', 'o') }}{% endfilter %}";
    let tree = json!([{ "name": "a", "under": [{ "name": "b" }] }, { "name": "c" }]);
    let (rig, robot) = render(Vendor::WeCom, "x.j2", source, json!({ "tree": tree })).await;
    assert_eq!(robot.texts(), ["A!x(B!x)C!y a+c many OO3"], "{:?}", rig.reasons().await);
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

#[test]
fn a_name_that_does_not_exist_is_refused_at_start_up_even_on_a_rare_branch() {
    let slack = Delivery::new(Kind::Slack).url("http://127.0.0.1:1/");
    for (mistake, cause) in [
        ("{{ a | uppper }}", "unknown filter `uppper` (in x.j2:2)"),
        ("{% macro m() %}{{ a | date }}{% endmacro %}", "unknown filter `date`"),
        ("{% block b %}{{ a | date }}{% endblock %}", "unknown filter `date`"),
        ("{{ a | map('uppper') }}", "unknown filter `uppper`"),
        ("{{ a is missing }}", "unknown test `missing`"),
        ("{{ a | selectattr('b', 'equals', 1) }}", "unknown test `equals`"),
        ("{{ now() }}", "unknown function `now`"),
        ("{{ labels.items() }}", "unknown method `items`"),
        ("{% include 'other.j2' %}", "a template is one file"),
        ("{{ a | time('Asia/Beijing') }}", "no zone has that name"),
        ("{{ a | time(tz='Asia/Beijing') }}", "no zone has that name"),
    ] {
        let source = format!("{{% if rare %}}\n{mistake}{{% endif %}}");
        let (delivery, _folder) = with_template(slack.clone(), "x.j2", &source);
        assert_says(delivery.listener("q", "".as_ref()).expect_err(mistake), cause);
    }
}

#[tokio::test]
async fn a_webhook_gets_what_the_template_wrote_and_nothing_else() {
    let mut rig = Rig::new().await;
    let hook = Endpoint::start(|_| Response::new(204, ""));
    let delivery = Delivery::new(Kind::Webhook).url(hook.url("/"));
    rig.start(&with_template(delivery, "x.json.j2", r#"{"event": {{ payload }}}"#).0).await;
    rig.job(json!({ "a": "<b>" })).await.unwrap();
    rig.job("not JSON").await.unwrap();
    rig.run_for(1).await;

    let [request] = &hook.requests()[..] else { panic!("one request") };
    assert_eq!(request.body, br#"{"event": {"a":"<b>"}}"#);
    assert_says(&rig.reasons().await[0], "not a JSON object or array");
}

#[tokio::test]
async fn a_digest_merges_plain_text_with_a_templates_and_keeps_it_text() {
    let source = "{% if plain_text %}{{ plain_text }}{% else %}**{{ n }}**{% endif %}";
    for (vendor, name, expected) in [
        (Vendor::DingTalk, "x.md.j2", ["\\<!here> \\*a  \nb", "**7**"]),
        (Vendor::Feishu, "x.md.j2", ["&#60;!here> &#42;a\nb", "**7**"]),
        (Vendor::Slack, "x.md.j2", ["&lt;!here&gt; *a\nb", "*7*"]),
        (Vendor::Slack, "x.j2", ["&lt;!here&gt; *a\nb", "**7**"]),
    ] {
        let mut rig = Rig::new().await;
        let robot = rig.robot(vendor);
        let delivery = to(vendor, &[("ops", &robot)]).digest();
        rig.send("ops", ["<!here> *a\nb", r#"{"n": 7}"#].repeat(50)).await;
        rig.start(&with_template(delivery, name, source).0).await;
        rig.run_for(600).await;
        assert_eq!(robot.texts(), [expected.repeat(50).join("\n\n")], "{vendor:?}");
    }
}
