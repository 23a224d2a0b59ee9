//! Users' text is shown as it is.

use crate::site::{Site, work};
use duely::{Bytes, Settle};
use duely_testbed::eventually;
use serde_json::json;

const ODD: &str = "<b id=x>a&amp;</b>  \u{1b}[31m红色/?#%2F+\u{202e}12345678901234567890";

#[tokio::test]
async fn markup_escapes_chinese_and_long_numbers_show_as_exactly_that_text() {
    let site = Site::new().await;
    let mail = site.queue("邮件");
    let error = format!("2026-01-01T00:00:00.000Z {ODD}");
    mail.send(ODD).id(ODD).key(ODD).header("note", ODD).await.unwrap();
    work(&mail, |_| Settle::Dead(error.clone())).await;
    let browser = site.open("").await;
    browser.click("邮件").await;
    browser.sees("红色").await;
    assert_eq!(browser.texts("td .exact").await, [ODD, ODD, &error, ODD]);
    browser.portray("odd-list").await;

    browser.click(ODD).await;
    browser.sees("Story").await;
    let address = mail.get(ODD).await.unwrap().unwrap().address;
    assert_eq!(browser.texts("h1, .payload, dd .exact").await, [ODD, ODD, ODD, &address, ODD]);
    assert_eq!(browser.texts(".event pre").await, [error.as_str()]);
    assert_eq!(browser.texts(".why").await, [format!("Dead since 2026-03-02 08:00:00: {error}")]);
    assert_eq!(browser.texts("#x").await, [""; 0]);

    browser.portray("odd-job").await;

    let labels = "[...document.querySelectorAll('h1 .unseen')].map(it => it.dataset.label)";
    assert_eq!(browser.eval(labels).await, json!(["\\x1b", "\\u202e"]));
    browser.eval("getSelection().selectAllChildren(document.querySelector('.payload'))").await;
    assert_eq!(browser.eval("`${getSelection()}`").await, ODD);
}

#[tokio::test]
async fn indenting_a_payload_changes_only_its_white_space() {
    let site = Site::new().await;
    let payload = r#"{"z":12345678901234567890,"1":[1.50,"a\",  {b"],"z":{}}"#;
    site.queue("mail").send(payload).id("json").await.unwrap();
    let browser = site.open("#/queues/mail/job?id=json").await;
    browser.sees(payload).await;
    browser.click("Indent").await;
    let lines = [
        "{",
        r#"  "z": 12345678901234567890,"#,
        r#"  "1": ["#,
        "    1.50,",
        r#"    "a\",  {b""#,
        "  ],",
        r#"  "z": {}"#,
        "}",
    ];
    browser.sees(&lines.join("\n")).await;
}

#[tokio::test]
async fn a_binary_payload_shows_in_base_64_and_downloads_as_its_bytes() {
    let site = Site::new().await;
    let mail = site.duely.queue::<Bytes>("mail");
    mail.send(Bytes::from_static(b"\xff\x00")).id("binary").await.unwrap();
    let browser = site.open("#/queues/mail/job?id=binary").await;
    browser.sees("2 bytes, in base 64").await;
    assert_eq!(browser.texts(".payload").await, ["/wA="]);
    browser.click("Download").await;
    let saved = || std::fs::read(browser.home.path().join("payload"));
    eventually("the bytes are saved", async || saved().is_ok_and(|it| it == b"\xff\x00")).await;
}
