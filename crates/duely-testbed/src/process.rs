use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use crate::wait::wait_for;

/// A child process that dies, with its own children, on drop or when the test process dies.
pub struct Process {
    child: Child,
    /// Leads the child's process group, and kills that group when its stdin closes.
    keeper: Child,
    peak_rss: u64,
}

impl Process {
    /// Starts `command` in a process group of its own.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        // The kernel hangs up on an orphaned group that has a frozen member.
        let keeper = watchdog("trap '' HUP; read -r _; kill -s KILL 0", &[]);
        let child = command.process_group(keeper.id().cast_signed()).spawn().unwrap_or_else(|error| {
            let program = command.get_program().display();
            panic!("cannot start {program}: {error}; run scripts/test, which installs what is missing")
        });
        Self { child, keeper, peak_rss: 0 }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The child itself, for its pipes.
    pub fn child(&mut self) -> &mut Child {
        &mut self.child
    }

    /// Whether it has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Sends a signal by name: `TERM`, `INT`, `STOP`, `CONT`.
    #[track_caller]
    pub fn signal(&mut self, name: &str) {
        assert!(self.is_running(), "the process exited before SIG{name}");
        let mut kill = Command::new("sh");
        kill.args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]);
        assert!(kill.status().expect("sh starts").success(), "cannot send SIG{name}");
    }

    /// Kills it and its children with SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        self.peak_rss();
        // These fail only for a process that is gone already. Waiting closes the keeper's stdin.
        let _ = self.child.kill();
        let _ = self.keeper.wait();
        let _ = self.child.wait();
    }

    /// Waits for it to exit, and panics if `limit` passes first.
    #[track_caller]
    pub fn wait(&mut self, limit: Duration) -> ExitStatus {
        wait_for("the process exits", limit, || {
            self.peak_rss();
            self.status()
        })
    }

    /// The most memory that it has held, in bytes. After its exit, the last figure seen by this
    /// method, `wait` or `kill`.
    pub fn peak_rss(&mut self) -> u64 {
        let read = |id: u32| {
            let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()
        };
        if self.is_running()
            && let Some(kibibytes) = read(self.id())
        {
            self.peak_rss = kibibytes * 1024;
        }
        self.peak_rss
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child can be waited for")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts a shell script that leads a process group, out of the reach of Ctrl-C. Its stdin closes
/// when the test process ends, however that happens.
pub(crate) fn watchdog(script: &str, arguments: &[&Path]) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).args(arguments).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.spawn().expect("sh starts")
}
