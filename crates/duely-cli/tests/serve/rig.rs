//! A folder to run servers in, and a webhook for them to call.

use duely_testbed::{Endpoint, Process, Request, Response};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};

pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub(crate) struct Site {
    pub folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Site {
    pub(crate) fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    pub(crate) fn with_config(config: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.write("duely.toml", config);
        site
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), contents).unwrap();
    }

    pub(crate) fn variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// The environment is bare, so that no proxy or store of the developer's is used.
    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(self.variables.iter().cloned());
        command
    }

    /// A program of the Python environment that scripts/test makes.
    pub(crate) fn tool(&self, name: &str) -> Command {
        self.command(in_repository(".cache/venv/bin").join(name))
    }

    /// `duely`, with the words of `line`.
    pub(crate) fn duely(&self, line: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_duely"));
        command.args(line.split(' '));
        command
    }

    fn serve(&self, arguments: &[&str]) -> Command {
        let mut command = self.duely("serve");
        command.args(arguments);
        command
    }

    /// The exit code of `--check`, and all that it printed.
    pub(crate) fn check(&self, arguments: &[&str]) -> (i32, String) {
        run(self.serve(arguments).arg("--check"))
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Served {
        let log = NamedTempFile::new().unwrap();
        let mut command = self.serve(arguments);
        command.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped());
        let mut process = Process::spawn(command.stderr(File::create(&log).unwrap()));
        let line = BufReader::new(process.child().stdout.take().unwrap()).lines().next();
        let line = line.unwrap_or_else(|| panic!("{}", fs::read_to_string(&log).unwrap())).unwrap();
        let url = line[line.find("http://").unwrap()..].trim_end_matches(['"', '}']).to_owned();
        let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Served { process, url, log, http }
    }
}

pub(crate) fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap_or_else(|error| {
        panic!("cannot run {command:?}: {error}; scripts/test installs what is missing")
    });
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let (code, printed) = run(command);
    assert_eq!(code, 0, "{printed}");
    printed
}

pub(crate) struct Served {
    pub process: Process,
    pub url: String,
    log: NamedTempFile,
    http: Client,
}

impl Served {
    pub(crate) fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        let (status, text) = answer(self.request("GET", path)).await;
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap_or(text.into())
    }

    pub(crate) async fn post(&self, path: &str, body: impl Into<String>) -> (u16, String) {
        answer(self.request("POST", path).body(body.into())).await
    }

    /// Sends SIGTERM, expects a clean exit, and returns the log.
    pub(crate) fn stop(&mut self) -> String {
        self.process.signal("TERM");
        let status = self.process.wait(PATIENCE);
        assert!(status.success(), "{status}: {}", self.log());
        self.log()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

pub(crate) async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// Takes 50 ms over each post. Under `/broken` it fails, and repeats the URL as error pages do.
pub(crate) fn hook() -> Endpoint {
    Endpoint::start(|request| {
        let status = if request.target.starts_with("/broken") { 500 } else { 200 };
        Response::new(status, &request.target).after(Duration::from_millis(50))
    })
}

/// The path and body of each post so far, sorted.
pub(crate) fn posts(hook: &Endpoint) -> Vec<String> {
    let line = |post: &Request| format!("{} {}", post.target, String::from_utf8_lossy(&post.body));
    let mut posts: Vec<_> = hook.requests().iter().map(line).collect();
    posts.sort();
    posts
}
