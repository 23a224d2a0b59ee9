use crate::rig::{Rig, assert_says, render, to, with_template};
use duely_deliver::{Delivery, Kind};
use duely_testbed::{Endpoint, Response, Vendor};
use serde_json::{Value, json};

/// 190 KB, whose title once for each alert would be 4.5 GB.
fn storm() -> Value {
    json!({ "title": "x".repeat(100_000), "alerts": vec![0; 45_000], "width": 4_000_000_000_u64 })
}

#[tokio::test]
async fn a_payload_cannot_make_a_template_write_or_work_without_bound() {
    for (source, limit) in [
        ("{% for a in alerts %}{{ title }}{% endfor %}", "output"),
        ("{% set all %}{% for a in alerts %}{{ title }}{% endfor %}{% endset %}", "output"),
        (
            "{% macro m() %}{% for a in alerts %}{{ title }}{% endfor %}{% endmacro %}{{ m() }}",
            "output",
        ),
        (
            "{% set all = namespace(text='') %}\
             {% for a in alerts %}{% set all.text = all.text ~ title %}{% endfor %}",
            "output",
        ),
        ("{{ alerts | join(title) }}", "output"),
        ("{{ title | replace('x', title) }}", "output"),
        ("{{ alerts | map('default', title, true) | list }}", "output"),
        ("{{ [title] * 45000 }}", "output"),
        ("{{ title | indent(width, true) }}", "output"),
        ("{{ ('%0-' ~ width ~ 'd') | format(1) }}", "output"),
        ("{{ ('%(n)' ~ width ~ 'd') | format(n=1) }}", "output"),
        ("{{ ('%(title)s' * 45000) | format(payload) }}", "output"),
        ("{{ alerts | batch(width, 0) }}", "output"),
        ("{% for a in alerts %}{% for b in alerts %}{% endfor %}{% endfor %}", "work"),
        ("{% for a in alerts %}{% set loud = title | upper %}{% endfor %}", "work"),
    ] {
        let (rig, robot) = render(Vendor::Slack, "x.j2", source, storm()).await;
        assert_says(&rig.reasons().await[0], &format!("its {limit} is over the limit"));
        assert_eq!(robot.requests().len(), 0, "{source}");
    }
}

#[tokio::test]
async fn a_payload_that_is_over_the_limit_does_not_take_its_digest_along() {
    let mut rig = Rig::new().await;
    let robot = rig.robot(Vendor::Slack);
    let small = |title| json!({ "title": title, "alerts": [0] });
    rig.send("ops", [small("before"), storm(), small("after")]).await;
    let delivery = to(Vendor::Slack, &[("ops", &robot)]).digest();
    let source = "{% for a in alerts %}{{ title }}{% endfor %}";
    rig.start(&with_template(delivery, "x.j2", source).0).await;
    rig.run_for(60).await;
    assert_eq!((robot.texts(), rig.reasons().await.len()), (vec!["before\n\nafter".into()], 1));
}

#[tokio::test]
async fn the_recipe_prints_all_of_a_payload_near_the_largest() {
    let mut payload: Value = serde_json::from_str(include_str!("alertmanager.json")).unwrap();
    payload["alerts"] = json!(vec![&payload["alerts"][0]; 2500]);
    let hook = Endpoint::start(|_| Response::new(204, ""));
    let mut rig = Rig::new().await;
    let delivery = Delivery::new(Kind::Webhook).url(hook.url("/"));
    rig.start(&delivery.template("templates/alertmanager.md.j2")).await;
    rig.job(payload).await.unwrap();
    rig.run_for(1).await;

    assert_eq!(rig.reasons().await, [""; 0]);
    let text = String::from_utf8(hook.requests()[0].body.clone()).unwrap();
    assert_eq!(text.matches("severity: critical").count(), 2500);
}
