//! A store of a test's own, and ways to run `duely` on it.

use duely_testbed::{Postgres, Process, Redis, wait_until};
use serde_json::Value;
use std::io::{PipeWriter, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

/// Longer than anything takes on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Store {
    /// Where each command runs.
    folder: TempDir,
    /// `None` for the default, which is a file in the folder.
    url: Option<String>,
    _redis: Option<Redis>,
}

/// What a command did.
#[derive(Debug)]
pub(crate) struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Store {
    pub(crate) fn sqlite() -> Self {
        let store = Self::without_file();
        // SQLite takes an empty file for a new database.
        store.touch("duely.db");
        store
    }

    pub(crate) fn without_file() -> Self {
        Self { folder: TempDir::new().unwrap(), url: None, _redis: None }
    }

    pub(crate) fn redis() -> Self {
        let redis = Redis::start();
        Self { url: Some(redis.url()), _redis: Some(redis), ..Self::without_file() }
    }

    pub(crate) fn postgres() -> Self {
        Self { url: Some(Postgres::shared_url()), ..Self::without_file() }
    }

    /// `duely` with the words of `line`, which a `|` parts in place of spaces if it has one.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_duely"));
        command.args(line.split_terminator(if line.contains('|') { '|' } else { ' ' }));
        command.current_dir(&self.folder).stdin(Stdio::null());
        command.env("TZ", "UTC").env_remove("DUELY_STORE").env_remove("DUELY_LOG");
        command.env_remove("DUELY_CONFIG");
        command.envs(self.url.iter().map(|url| ("DUELY_STORE", url)));
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        self.feed(line, "")
    }

    pub(crate) fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        run(&mut self.command(line), input.as_ref())
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.run(line).ok()
    }

    /// The objects that a command prints with `--json`.
    #[track_caller]
    pub(crate) fn rows(&self, line: &str) -> Vec<Value> {
        let text = run(self.command(line).arg("--json"), b"").ok();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        let [only] = self.rows(line).try_into().expect("one object");
        only
    }

    /// One text field of each object that a command prints.
    #[track_caller]
    pub(crate) fn column(&self, line: &str, field: &str) -> Vec<String> {
        self.rows(line).iter().map(|row| row[field].as_str().unwrap().into()).collect()
    }

    /// Imports rows into queue `q`.
    #[track_caller]
    pub(crate) fn import(&self, rows: impl IntoIterator<Item: ToString>) {
        let text: String = rows.into_iter().map(|row| row.to_string() + "\n").collect();
        self.feed("import q -", text).ok();
    }

    /// The scheduled, ready, running and dead jobs of queue `q`.
    #[track_caller]
    pub(crate) fn counts(&self) -> [u64; 4] {
        let stats = self.json("stats q");
        ["scheduled", "ready", "running", "dead"].map(|state| stats[state].as_u64().unwrap())
    }

    #[track_caller]
    pub(crate) fn wait_for_counts(&self, counts: [u64; 4]) {
        wait_until(&format!("the counts are {counts:?}"), || self.counts() == counts);
    }

    /// Starts `duely work q` on a shell script.
    pub(crate) fn work(&self, options: &str, script: &str) -> Process {
        let mut command = self.command(format!("work q {options}").trim());
        command.args(["--", "sh", "-c", script]).stdout(Stdio::null());
        let log = std::fs::File::options().create(true).append(true).open(self.path("stderr"));
        Process::spawn(command.stderr(log.unwrap()))
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub(crate) fn touch(&self, file: &str) {
        std::fs::write(self.path(file), "").unwrap();
    }

    /// The whole lines of a file, which need not exist yet.
    pub(crate) fn lines(&self, file: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.path(file)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|it| Some(it.strip_suffix('\n')?.into())).collect()
    }

    #[track_caller]
    pub(crate) fn wait_for_lines(&self, file: &str, count: usize) -> Vec<String> {
        wait_until(&format!("{file} has {count} lines"), || self.lines(file).len() >= count);
        self.lines(file)
    }
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Ran {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command that refuses its input does not read it all.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code(), stdout, stderr }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Checks the exit code, and that the message holds each of `parts`.
    #[track_caller]
    pub(crate) fn fails(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(parts.iter().all(|part| self.stderr.contains(part)), "{parts:?} in {self:?}");
    }
}

/// A pipe that nobody reads.
pub(crate) fn closed_pipe() -> PipeWriter {
    let (_, mut writer) = std::io::pipe().unwrap();
    // A process that another test is starting may hold the other end for a moment.
    wait_until("the pipe is closed", || writer.write(b"x").is_err());
    writer
}

/// A time in JSON, as milliseconds since 1970.
pub(crate) fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}
