use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::{Endpoint, Request, Response};

/// Whose rules a [`Robot`] enforces.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Vendor {
    DingTalk,
    WeCom,
    Feishu,
    Slack,
}

/// A mock chat robot that enforces its vendor's window, penalty, signature, keyword and size.
pub struct Robot {
    vendor: Vendor,
    endpoint: Endpoint,
    log: Arc<Mutex<Log>>,
}

/// A message that a [`Robot`] accepted.
#[derive(Clone, Debug)]
pub struct Post {
    /// When, by the robot's clock.
    pub at: SystemTime,
    /// Its text or Markdown.
    pub text: String,
    /// Its whole body.
    pub json: Value,
}

#[derive(Default)]
struct Log {
    arrivals: Vec<SystemTime>,
    blocked_until: Option<SystemTime>,
    posts: Vec<Post>,
    throttled: usize,
    keyword: Option<String>,
    staged: VecDeque<Option<Response>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Accepted,
    TooFast,
    BadToken,
    BadSignature,
    BadMessage,
    NoKeyword,
}

impl Robot {
    /// The token in every robot's URL.
    pub const TOKEN: &str = "t0ken-5f3a9c1e7b";
    /// A robot refuses any message that holds this word, as a vendor's filter would.
    pub const BANNED: &str = "BANNED";

    /// Starts a robot whose windows follow `clock`. Signatures follow the real time.
    pub fn start(vendor: Vendor, clock: impl Fn() -> SystemTime + Send + 'static) -> Self {
        let log = Arc::new(Mutex::new(Log::default()));
        let shared = log.clone();
        let answer = move |request: &Request| shared.lock().unwrap().take(vendor, request, clock());
        Self { vendor, endpoint: Endpoint::start(answer), log }
    }

    /// Its URL, with its token.
    pub fn url(&self) -> String {
        self.endpoint.url(&self.vendor.target())
    }

    /// The secret that requests must be signed with, if the vendor signs.
    pub fn secret(&self) -> Option<&'static str> {
        self.vendor.secret()
    }

    /// The messages that it accepted, in order.
    pub fn posts(&self) -> Vec<Post> {
        self.log().posts.clone()
    }

    /// The text of each of those.
    pub fn texts(&self) -> Vec<String> {
        self.log().posts.iter().map(|post| post.text.clone()).collect()
    }

    /// Every request, accepted or not.
    pub fn requests(&self) -> Vec<Request> {
        self.endpoint.requests()
    }

    /// How many requests it refused as too fast.
    pub fn throttled(&self) -> usize {
        self.log().throttled
    }

    /// Answers the next requests like this, in place of taking them. `None` lets one through.
    pub fn stage(&self, answers: impl IntoIterator<Item = Option<Response>>) {
        self.log().staged.extend(answers);
    }

    /// Refuses every request as too fast until then, as when another sender has used it up.
    pub fn block_until(&self, time: SystemTime) {
        self.log().blocked_until = Some(time);
    }

    /// Refuses each message that lacks this word, as a robot that is secured by keyword does.
    pub fn require_keyword(&self, keyword: &str) {
        self.log().keyword = Some(keyword.into());
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }
}

impl Log {
    fn take(&mut self, vendor: Vendor, request: &Request, now: SystemTime) -> Response {
        self.arrivals.push(now);
        let (windows, penalty) = vendor.limits();
        let is_passed = |&(limit, seconds): &(usize, u64)| {
            let recent = |at: &&SystemTime| **at + Duration::from_secs(seconds) > now;
            self.arrivals.iter().filter(recent).count() > limit
        };
        let too_fast = windows.iter().any(is_passed);
        if too_fast {
            self.blocked_until = self.blocked_until.max(Some(now + penalty));
        }
        if too_fast || self.blocked_until.is_some_and(|until| now < until) {
            self.throttled += 1;
            return vendor.respond(Verdict::TooFast);
        }
        if let Some(staged) = self.staged.pop_front().flatten() {
            return staged;
        }
        let json: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let text = vendor.text(&json);
        if self.keyword.as_ref().is_some_and(|keyword| !text.contains(keyword)) {
            return vendor.respond(Verdict::NoKeyword);
        }
        let verdict = vendor.judge(request, &json, &text);
        let is_repeat = |post: &Post| post.json.get("msgUuid") == Some(&json["msgUuid"]);
        if verdict == Verdict::Accepted && !self.posts.iter().any(is_repeat) {
            self.posts.push(Post { at: now, text, json });
        }
        vendor.respond(verdict)
    }
}

impl Vendor {
    /// Each of the four.
    pub const ALL: [Self; 4] = [Self::DingTalk, Self::WeCom, Self::Feishu, Self::Slack];

    /// Its `kind` in a config file.
    pub fn kind(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn target(self) -> String {
        let start = match self {
            Self::DingTalk => "/robot/send?access_token=",
            Self::WeCom => "/cgi-bin/webhook/send?key=",
            Self::Feishu => "/open-apis/bot/v2/hook/",
            Self::Slack => "/services/T01/B01/",
        };
        format!("{start}{}", Robot::TOKEN)
    }

    fn secret(self) -> Option<&'static str> {
        matches!(self, Self::DingTalk | Self::Feishu).then_some("SEC8d2e6b40aa")
    }

    /// The most requests in each span of seconds, and the block for passing one.
    fn limits(self) -> (&'static [(usize, u64)], Duration) {
        match self {
            Self::DingTalk => (&[(20, 60)], Duration::from_mins(10)),
            Self::WeCom => (&[(20, 60)], Duration::ZERO),
            Self::Feishu => (&[(100, 60), (5, 1)], Duration::ZERO),
            Self::Slack => (&[(1, 1)], Duration::ZERO),
        }
    }

    fn text(self, json: &Value) -> String {
        let places: &[_] = match self {
            Self::DingTalk => &["/text/content", "/markdown/text", "/link/text"],
            Self::WeCom => &["/text/content", "/markdown/content"],
            Self::Feishu => {
                &["/content/text", "/card/body/elements/0/content", "/card/elements/0/content"]
            }
            Self::Slack => &["/text", "/blocks/0/text/text"],
        };
        places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or_default().into()
    }

    fn judge(self, request: &Request, json: &Value, text: &str) -> Verdict {
        let is_markdown = json["msgtype"] == "markdown";
        let is_sound = match self {
            Self::DingTalk if is_markdown && json["markdown"]["title"] == "" => false,
            Self::DingTalk | Self::Feishu => request.body.len() <= 20_000,
            Self::WeCom => text.len() <= if is_markdown { 4096 } else { 2048 },
            Self::Slack => text.chars().count() <= 40_000,
        };
        let is_json = request.headers["content-type"].starts_with("application/json");
        let is_allowed = !text.trim().is_empty() && !text.contains(Robot::BANNED);
        if !request.target.starts_with(&self.target()) {
            Verdict::BadToken
        } else if !self.is_signed(request, json) {
            Verdict::BadSignature
        } else if is_sound && is_json && is_allowed {
            Verdict::Accepted
        } else {
            Verdict::BadMessage
        }
    }

    fn is_signed(self, request: &Request, json: &Value) -> bool {
        let Some(secret) = self.secret() else { return true };
        let field = |name: &str| match self {
            Self::DingTalk => request.query.get(name).map_or("", String::as_str),
            _ => json[name].as_str().unwrap_or_default(),
        };
        let signed = format!("{}\n{secret}", field("timestamp"));
        let (key, message, unit) = match self {
            Self::DingTalk => (secret, signed.as_str(), 1000),
            _ => (signed.as_str(), "", 1),
        };
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).expect("any key");
        let expected = mac.chain_update(message).finalize().into_bytes();
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_secs();
        field("sign") == data_encoding::BASE64.encode(&expected)
            && field("timestamp").parse().is_ok_and(|at: u64| now.abs_diff(at / unit) < 3600)
    }

    fn respond(self, verdict: Verdict) -> Response {
        let words = match verdict {
            Verdict::Accepted => "ok",
            Verdict::TooFast => "send too fast",
            Verdict::BadToken => "token is not exist",
            Verdict::BadSignature => "sign not match",
            Verdict::BadMessage => "bad content",
            Verdict::NoKeyword => "keywords not in content",
        };
        // In the order of the verdicts.
        let code = match self {
            Self::DingTalk => [0, 410_100, 300_005, 310_000, 430_101, 310_000],
            Self::WeCom => [0, 45_009, 93_000, 93_000, 40_058, 40_058],
            Self::Feishu => [0, 11_232, 19_001, 19_021, 9499, 19_024],
            Self::Slack => [200, 429, 404, 403, 400, 400],
        }[verdict as usize];
        match self {
            Self::Slack if code == 429 => Response::new(429, words).header("retry-after", 30),
            Self::Slack => Response::new(code as u16, words),
            Self::Feishu => Response::new(200, json!({ "code": code, "msg": words })),
            _ => Response::new(200, json!({ "errcode": code, "errmsg": words })),
        }
    }
}
