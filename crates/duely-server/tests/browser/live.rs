//! A page that updates itself while someone is using it.

use crate::browser::Browser;
use crate::site::{HOUR, MINUTE, Site, serve};
use duely::NewJob;
use duely_server::Auth;
use duely_testbed::Proxy;

#[tokio::test]
async fn an_update_keeps_the_focus_the_selection_the_scroll_and_what_was_typed() {
    let site = Site::new().await;
    let mail = site.queue("mail");
    let job = |n: u32| NewJob::new(format!("text {n}")).id(format!("job-{n}")).after(n * HOUR);
    mail.send_all((1..40).map(job)).await.unwrap();
    let browser = site.open("#/queues/mail").await;
    browser.sees("text 39").await;
    browser.press("/").await;
    browser.press("half typed").await;
    browser.eval(r#"document.querySelector('[data-key^="job-20@"] a').focus()"#).await;
    browser.press("j").await;
    let select = r#"getSelection().selectAllChildren(document.querySelector('[data-key^="job-22@"] .line'))"#;
    browser.eval(select).await;
    let state = "[document.activeElement.textContent, `${getSelection()}`.trim(), \
        document.querySelector('input').value, Math.round(document.activeElement.getBoundingClientRect().top)]";
    let before = browser.eval(state).await;
    assert_eq!(before.as_array().unwrap()[..3], ["job-21", "text 22", "half typed"]);

    // One row comes above, one goes below, and one moves from each side to the other.
    mail.cancel("job-39").await.unwrap();
    mail.reschedule("job-1", 50 * HOUR).await.unwrap();
    mail.reschedule("job-38", MINUTE).await.unwrap();
    mail.send("newcomer").id("job-0").await.unwrap();
    browser.sees("newcomer").await;
    assert_eq!(browser.eval(state).await, before);
    let order = [0, 38].into_iter().chain(2..38).chain([1]).map(|n| format!("job-{n}"));
    assert_eq!(browser.texts("td.name").await, order.collect::<Vec<_>>());
}

#[tokio::test]
async fn in_an_outage_the_page_stays_says_so_and_recovers() {
    let site = Site::new().await;
    site.queue("mail").send("first").await.unwrap();
    let proxy = Proxy::start(serve(site.router(Auth::loopback())).await);
    let browser = Browser::open(&format!("http://127.0.0.1:{}/#/queues/mail", proxy.port())).await;
    browser.sees("first").await;

    proxy.refuse(true);
    proxy.cut();
    browser.sees("This page is out of date. The server does not answer.").await;
    assert!(browser.shows("first").await);
    browser.portray("outage").await;

    site.queue("mail").send("second").await.unwrap();
    proxy.refuse(false);
    browser.sees("second").await;
    assert!(!browser.shows("out of date").await);
}
