use crate::rig::{Rig, render, with_template};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, Vendor};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::json;

#[tokio::test]
async fn values_stay_text_while_the_templates_own_markup_works() {
    let source = "{% macro say(it) %}{{ it }}{% endmacro %}<!here> {{ say(a) }} {{ b | safe }}";
    let expected = [
        r"\<!channel> \[x\](y) \*z_1",
        "\u{200b}<\u{200b}!channel> \u{200b}[\u{200b}x\u{200b}]\u{200b}(y) \u{200b}*\u{200b}z_1",
        "&#60;!channel> &#91;x&#93;(y) &#42;z_1",
        "&lt;!channel&gt; [x]\u{200b}(y) *z_1",
    ];
    for (vendor, expected) in Vendor::ALL.into_iter().zip(expected) {
        let payload = json!({ "a": "<!channel> [x](y) *z_1", "b": "_{{ a }}_" });
        let (_, robot) = render(vendor, "x.md.j2", source, payload).await;
        assert_eq!(robot.texts(), [format!("<!here> {expected} _{{{{ a }}}}_")]);
    }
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

/// Each way of cutting `text` in two, as the payload's `pairs`.
fn cuts(text: &str) -> serde_json::Value {
    json!({ "pairs": (0..=text.len()).map(|at| text.split_at(at)).collect::<Vec<_>>() })
}

#[tokio::test]
async fn two_values_never_make_a_mention_wherever_it_is_cut() {
    for (vendor, mention, start) in [
        (Vendor::Feishu, r#"<at user_id="all"></at>"#, "<at"),
        (Vendor::Feishu, "<AT id=all></AT>", "<AT"),
        (Vendor::WeCom, "<@all>", "<@"),
        (Vendor::Slack, "<!channel>", "<!"),
        (Vendor::Slack, "@channel", "@channel"),
    ] {
        for name in ["x.j2", "x.md.j2"] {
            for pair in ["{{ a }}{{ b }}", "{{ a ~ b }}", "{{ say(a) }}{{ none }}{{ say(b) }}"] {
                let source = "{% macro say(it) %}{{ it }}{% endmacro %}\
                              {% for a, b in pairs %}PAIR;{% endfor %}";
                let source = source.replace("PAIR", pair);
                let (_, robot) = render(vendor, name, &source, cuts(mention)).await;
                let text = &robot.texts()[0];
                assert!(!text.contains(start), "{vendor:?}, {name}, {pair}: {text}");
            }
        }
    }
}

#[tokio::test]
async fn a_value_does_not_turn_the_templates_bracket_into_a_mention() {
    let payload = json!({ "url": "https://example.com/", "all": "!channel" });
    let (_, robot) = render(Vendor::Slack, "x.md.j2", "<{{ url }}> <{{ all }}>", payload).await;
    assert_eq!(robot.texts(), ["<https://example.com/> <\u{200b}!channel>"]);
}

/// The elements that a CommonMark reader finds, other than paragraphs of text.
fn markup_of(markdown: &str) -> Vec<Event<'_>> {
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let is_text = |event: &Event| {
        matches!(
            event,
            Event::Start(Tag::Paragraph)
                | Event::End(TagEnd::Paragraph)
                | Event::Text(_)
                | Event::SoftBreak
                | Event::HardBreak
        )
    };
    events.filter(|event| !is_text(event)).collect()
}

fn is_style(event: &Event) -> bool {
    matches!(
        event,
        Event::Code(_)
            | Event::Start(Tag::Emphasis | Tag::Strikethrough)
            | Event::End(TagEnd::Emphasis | TagEnd::Strikethrough)
    )
}

const MARKUP: [&str; 22] = [
    "a\n---",
    "a\n===",
    "a\n-",
    "***",
    "___",
    "- a",
    "+ a",
    "* a",
    "  - a",
    "12. a",
    "1) a",
    "## a",
    "> a",
    "    a",
    "\ta",
    "```\na",
    "_a_ __b__",
    "~~a~~",
    "![a](b)",
    "<b>a</b>",
    "<https://example.com>",
    "a|b\n-|-",
];

#[tokio::test]
async fn two_values_never_make_markdown_wherever_it_is_cut() {
    let source = "{% for a, b in pairs %}{{ a }}{{ b }}\n\nend\n\n{% endfor %}";
    for vendor in [Vendor::DingTalk, Vendor::WeCom, Vendor::Feishu] {
        for markup in MARKUP {
            assert_ne!(markup_of(markup), [], "{markup:?} is no markup");
            let (_, robot) = render(vendor, "x.md.j2", source, cuts(markup)).await;
            let text = &robot.texts()[0];
            let mut found = markup_of(text);
            // WeCom has no escapes, and only its own reader can tell whether these are broken.
            found.retain(|event| vendor != Vendor::WeCom || !is_style(event));
            assert_eq!(found, [], "{vendor:?}: {text:?}");
        }
    }
}

#[tokio::test]
async fn everyday_values_are_left_as_they_are() {
    let values =
        ["node_cpu", "-5", "1.5", "a - b", "db-1:9100", "https://a.example/?a=1&b=2", "#7"];
    let hook = Endpoint::start(|_| Response::new(204, ""));
    let mut rig = Rig::new().await;
    let delivery = Delivery::new(Kind::Webhook).url(hook.url("/"));
    rig.start(&with_template(delivery, "x.md.j2", "{{ payload | join(' ') }}").0).await;
    rig.job(json!(values)).await.unwrap();
    rig.run_for(1).await;
    assert_eq!(String::from_utf8_lossy(&hook.requests()[0].body), values.join(" "));
}
