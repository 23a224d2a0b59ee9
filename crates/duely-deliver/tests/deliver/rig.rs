//! A queue with a delivery, on a clock that its mock robots share.

use duely::testing::Harness;
use duely::{Bytes, Filter, JobInfo, JobState, Queue, Sending, Settings};
use duely_deliver::Delivery;
use duely_testbed::{Response, Robot, Vendor};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

pub(crate) struct Rig {
    pub test: Harness,
    pub queue: Queue<Bytes>,
    began: SystemTime,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        let test = Harness::new().await.unwrap();
        let queue = test.duely().queue("alerts");
        queue.declare(Settings::new().keep_done(Duration::from_hours(1000))).await.unwrap();
        Self { began: test.clock().now(), test, queue }
    }

    /// With one robot, whose key is `ops`.
    pub(crate) async fn with(vendor: Vendor, more: fn(Delivery) -> Delivery) -> (Self, Robot) {
        let mut rig = Self::new().await;
        let robot = rig.robot(vendor);
        rig.start(&more(to(vendor, &[("ops", &robot)]))).await;
        (rig, robot)
    }

    pub(crate) fn robot(&self, vendor: Vendor) -> Robot {
        let clock = self.test.clock().clone();
        Robot::start(vendor, move || clock.now())
    }

    /// Starts one more worker. Templates are found from the crate's folder.
    pub(crate) async fn start(&mut self, delivery: &Delivery) {
        let listener = delivery.listener("alerts", env!("CARGO_MANIFEST_DIR").as_ref()).unwrap();
        self.test.start(self.test.duely().worker().listen(listener)).await.unwrap();
    }

    pub(crate) fn job(&self, payload: impl ToString) -> Sending {
        self.queue.send(payload.to_string().into_bytes())
    }

    pub(crate) async fn send(&self, key: &str, payloads: impl IntoIterator<Item = impl ToString>) {
        for payload in payloads {
            self.job(payload).key(key).await.unwrap();
        }
    }

    pub(crate) async fn run_for(&mut self, seconds: u64) {
        self.test.advance(Duration::from_secs(seconds)).await.unwrap();
    }

    pub(crate) async fn jobs(&self, state: JobState) -> Vec<JobInfo> {
        self.queue.list(&Filter::all().state(state), None, 1000).await.unwrap().jobs
    }

    /// The reason of each dead job.
    pub(crate) async fn reasons(&self) -> Vec<String> {
        let dead = self.jobs(JobState::Dead).await;
        dead.iter().map(|job| job.last_error().unwrap().into()).collect()
    }

    /// The attempts of each done job.
    pub(crate) async fn attempts(&self) -> Vec<u32> {
        self.jobs(JobState::Done).await.iter().map(|job| job.attempt).collect()
    }

    pub(crate) async fn bookmarks(&self) -> u64 {
        self.test.duely().queue::<Bytes>("duely.bookmarks").stats().await.unwrap().scheduled
    }

    /// The second at which the robot took each message.
    pub(crate) fn seconds(&self, robot: &Robot) -> Vec<u64> {
        robot.posts().iter().map(|it| it.at.duration_since(self.began).unwrap().as_secs()).collect()
    }
}

pub(crate) fn parse(table: &str) -> Delivery {
    toml::from_str(table).unwrap()
}

pub(crate) fn to(vendor: Vendor, robots: &[(&str, &Robot)]) -> Delivery {
    let add = |delivery: Delivery, &(key, robot): &(&str, &Robot)| match robot.secret() {
        Some(secret) => delivery.to_signed(key, robot.url(), secret),
        None => delivery.to(key, robot.url()),
    };
    robots.iter().fold(parse(&format!("kind = '{}'", vendor.kind())), add)
}

/// The folder holds the template, and must last until the listener is made.
pub(crate) fn with_template(delivery: Delivery, name: &str, source: &str) -> (Delivery, TempDir) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join(name), source).unwrap();
    (delivery.template(folder.path().join(name)), folder)
}

/// Delivers one payload to a robot, through a template with this name and source.
pub(crate) async fn render(
    vendor: Vendor,
    name: &str,
    source: &str,
    payload: impl ToString,
) -> (Rig, Robot) {
    let mut rig = Rig::new().await;
    let robot = rig.robot(vendor);
    let delivery = to(vendor, &[("ops", &robot)]).tz("Asia/Shanghai");
    rig.start(&with_template(delivery, name, source).0).await;
    rig.send("ops", [payload]).await;
    rig.run_for(60).await;
    (rig, robot)
}

pub(crate) fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("alert {n}")).collect()
}

/// A staged answer of DingTalk's or WeCom's.
pub(crate) fn errcode(code: i64, words: &str) -> Option<Response> {
    Some(Response::new(200, serde_json::json!({ "errcode": code, "errmsg": words })))
}

/// Runs a Python script of this folder, and returns what it prints.
pub(crate) fn python(script: &str, args: &[&str]) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new(root.join("../../.cache/venv/bin/python"));
    let output = python.arg(root.join("tests/deliver").join(script)).args(args).output();
    let output = output.expect("scripts/test has made .cache/venv");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
