//! A browser, driven by what a person would see. Every step waits for the page to allow it.

use duely_testbed::{Process, eventually, free_port};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const ESCAPE: &str = "\u{e00c}";

pub(crate) struct Browser {
    pub client: Client,
    session: String,
    /// The page's text when it was last read, to show if the test fails.
    seen: RefCell<String>,
    _driver: Process,
    /// Holds its profile and its downloads.
    pub home: TempDir,
}

impl Browser {
    /// Its zone is Shanghai's, so that a time in UTC cannot pass for a local one.
    pub(crate) async fn open(url: &str) -> Self {
        let port = free_port();
        let home = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TZ", "Asia/Shanghai").env("TMPDIR", home.path());
        let driver = Process::spawn(command.stdout(Stdio::null()));
        let address = format!("127.0.0.1:{port}");
        eventually("chromedriver listens", async || std::net::TcpStream::connect(&address).is_ok())
            .await;

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
            "--hide-scrollbars",
            "--window-size=1280,900",
        ];
        // Chromium's sandbox refuses to run as root.
        args.extend((home.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let prefs = json!({ "download.default_directory": home.path() });
        let wanted = json!({ "goog:chromeOptions": { "args": args, "prefs": prefs }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(serde_json::from_value(wanted).unwrap())
            .connect(&format!("http://{address}"))
            .await
            .unwrap();
        let id = client.session_id().await.unwrap().unwrap();
        client.goto(url).await.unwrap();
        let session = format!("http://{address}/session/{id}");
        Self { client, session, seen: RefCell::default(), _driver: driver, home }
    }

    /// The value of a JavaScript expression.
    pub(crate) async fn eval(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    pub(crate) async fn until(&self, condition: &str) {
        eventually(condition, async || self.eval(condition).await == true).await;
    }

    pub(crate) async fn visit(&self, path: &str) {
        self.eval(&format!("location.hash = {}", json!(path))).await;
    }

    pub(crate) async fn shows(&self, words: &str) -> bool {
        let text = self.eval("document.body.innerText").await;
        self.seen.replace(text.as_str().unwrap().into());
        self.seen.borrow().contains(words)
    }

    pub(crate) async fn sees(&self, words: &str) {
        eventually(&format!("the page shows {words:?}"), async || self.shows(words).await).await;
    }

    pub(crate) async fn sees_no(&self, words: &str) {
        eventually(&format!("{words:?} goes"), async || !self.shows(words).await).await;
    }

    /// The text of each element that matches a CSS selector.
    pub(crate) async fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.eval(&format!("{all}.map(it => it.textContent)")).await)
            .unwrap()
    }

    /// Clicks the link or button with these words.
    pub(crate) async fn click(&self, words: &str) {
        self.click_within("", words).await;
    }

    /// The same, in the table's row whose first cell is `row`.
    pub(crate) async fn click_in_row(&self, row: &str, words: &str) {
        self.click_within(&format!("//tr[td[1]='{row}']"), words).await;
    }

    /// The same, in the row of the job with this payload.
    pub(crate) async fn click_by_payload(&self, payload: &str, words: &str) {
        self.click_within(&format!("//tr[td/div='{payload}']"), words).await;
    }

    /// Answers the dialog, and waits until it has closed.
    pub(crate) async fn answer(&self, words: &str) {
        self.click_within("//dialog", words).await;
        self.until("!document.querySelector('dialog')").await;
    }

    async fn click_within(&self, scope: &str, words: &str) {
        let path = format!("{scope}//*[self::a or self::button][.='{words}']");
        eventually(&format!("{path} can be clicked"), async || {
            self.shows(words).await;
            let Ok(element) = self.client.find(Locator::XPath(&path)).await else { return false };
            element.click().await.is_ok()
        })
        .await;
    }

    /// Types in place of what the field with this label holds.
    pub(crate) async fn fill(&self, label: &str, keys: &str) {
        let path = format!("//input[@aria-label='{label}' or parent::label='{label}']");
        eventually(&format!("{label} can be filled"), async || {
            let Ok(field) = self.client.find(Locator::XPath(&path)).await else { return false };
            field.clear().await.is_ok() && field.send_keys(keys).await.is_ok()
        })
        .await;
    }

    /// Types wherever the focus is.
    pub(crate) async fn press(&self, keys: &str) {
        self.client.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    /// Checks that the page fits a desk and a phone. Screenshots go to `target/tmp/dashboard/`.
    pub(crate) async fn portray(&self, name: &str) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dashboard");
        std::fs::create_dir_all(&folder).unwrap();
        for (look, width, scheme) in
            [("dark", 1280, "dark"), ("phone", 375, "light"), ("light", 1280, "light")]
        {
            self.emulate(width, 900, scheme).await;
            let name = format!("{name}-{look}.png");
            std::fs::write(folder.join(&name), self.client.screenshot().await.unwrap()).unwrap();
            let fits = "[document.documentElement, ...document.querySelectorAll('.table')]\
                .every(it => it.scrollWidth <= it.clientWidth)";
            assert_eq!(self.eval(fits).await, true, "{name} scrolls sideways");
        }
    }

    async fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        for (command, params) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]
        {
            let call = json!({ "cmd": format!("Emulation.{command}"), "params": params });
            self.extension("goog/cdp/execute", call).await;
        }
    }

    /// The errors in the console: scripts that threw, and loads that failed or broke the policy.
    pub(crate) async fn errors(&self) -> Value {
        self.extension("se/log", json!({ "type": "browser" })).await
    }

    /// A command of Chromium's own, which WebDriver lacks.
    async fn extension(&self, path: &str, body: Value) -> Value {
        let request = crate::site::http().post(format!("{}/{path}", self.session)).json(&body);
        let answer = request.send().await.unwrap().error_for_status().unwrap();
        answer.json::<Value>().await.unwrap()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The page last showed:\n{}", self.seen.borrow());
        }
    }
}
