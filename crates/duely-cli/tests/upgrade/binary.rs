//! One build of `duely`, and ways to run it on a store.

use duely_testbed::{Process, wait_until};
use serde_json::Value;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use tempfile::NamedTempFile;

/// Longer than anything takes on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

/// For `work`: it notes its payload, and ends once there is a file named `go`.
pub(crate) const WAIT_FOR_GO: &str =
    r#"echo "$(cat)" >>started; until [ -e go ]; do sleep 0.1; done"#;

static RELEASED: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/build-released");
    let mut build = Command::new(script);
    // Some build scripts run again whenever they see these change.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            build.env_remove(name);
        }
    }
    let output = build.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(String::from_utf8(output.stdout).unwrap().trim_end().into())
});

pub(crate) struct Binary {
    program: PathBuf,
    /// Where each command runs.
    folder: PathBuf,
    url: String,
}

impl Binary {
    pub(crate) fn released(folder: &Path, url: &str) -> Self {
        let program = RELEASED.clone().unwrap_or_else(|error| panic!("{error}"));
        Self { program, folder: folder.into(), url: url.into() }
    }

    pub(crate) fn current(folder: &Path, url: &str) -> Self {
        Self { program: env!("CARGO_BIN_EXE_duely").into(), folder: folder.into(), url: url.into() }
    }

    /// `duely` with the words of `line`.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.bare(&self.program);
        command.args(line.split(' '));
        command
    }

    /// A shell script, in which `"$0"` is this binary.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = self.bare(Path::new("sh"));
        command.args(["-c", script]).arg(&self.program);
        command
    }

    /// The environment is bare, so that no proxy or store of the developer's is used.
    fn bare(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("TZ", "UTC").env("DUELY_STORE", &self.url);
        command
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        printed_by(&mut self.command(line))
    }

    /// Checks that a command fails, and tells its user to upgrade.
    #[track_caller]
    pub(crate) fn says_to_upgrade(&self, line: &str) {
        let mut running = Running::start(self.command(line).stdout(Stdio::null()));
        let status = running.process.wait(PATIENCE);
        assert_eq!(status.code(), Some(1), "{line}: {}", running.log());
        assert!(running.log().contains("upgrade Duely"), "{line}: {}", running.log());
    }

    /// The objects that a command prints with `--json`.
    #[track_caller]
    pub(crate) fn rows(&self, line: &str) -> Vec<Value> {
        let text = printed_by(self.command(line).arg("--json"));
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        let [only] = self.rows(line).try_into().expect("one object");
        only
    }

    /// The scheduled, ready, running and dead jobs of a queue.
    #[track_caller]
    pub(crate) fn counts(&self, queue: &str) -> [u64; 4] {
        let stats = self.json(&format!("stats {queue}"));
        ["scheduled", "ready", "running", "dead"].map(|state| stats[state].as_u64().unwrap())
    }

    #[track_caller]
    pub(crate) fn import(&self, queue: &str, rows: impl IntoIterator<Item = Value>) {
        let text: String = rows.into_iter().map(|row| format!("{row}\n")).collect();
        self.write("rows.jsonl", &text);
        self.ok(&format!("import {queue} rows.jsonl"));
    }

    /// Starts `duely work` on a shell script.
    pub(crate) fn work(&self, options: &str, script: &str) -> Running {
        // A worker that cannot settle its jobs keeps trying for the whole of its grace.
        let mut command = self.command(&format!("work {options} --grace 1s -- sh -c"));
        Running::start(command.arg(script).stdout(Stdio::null()))
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.join(file), text).unwrap();
    }

    /// The whole lines of a file, which need not exist yet.
    pub(crate) fn lines(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|it| Some(it.strip_suffix('\n')?.into())).collect()
    }
}

#[track_caller]
pub(crate) fn printed_by(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A process, and what it has logged.
pub(crate) struct Running {
    pub process: Process,
    log: NamedTempFile,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self { process: Process::spawn(command.stderr(File::create(&log).unwrap())), log }
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log has {text:?}"), || self.log().contains(text));
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.process.signal("TERM");
        let status = self.process.wait(PATIENCE);
        assert!(status.success() && !self.log().contains("panicked"), "{status}: {}", self.log());
    }
}

/// A time in JSON, as milliseconds since 1970.
pub(crate) fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// The number after `name:` in a report of the kernel's or of Redis.
pub(crate) fn count(report: &str, name: &str) -> Option<u64> {
    report.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().parse().ok())
}
