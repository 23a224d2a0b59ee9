use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A temporary folder that goes on drop or when the test process dies. A `TempDir` alone would
/// outlast the test in a `static`, which is never dropped.
pub(crate) struct Folder {
    folder: TempDir,
    /// Removes the folder when its stdin closes.
    sweeper: Child,
}

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = TempDir::with_prefix("duely-test-").expect("a temporary folder");
        let sweeper = Command::new("sh")
            // The pause lets a server that is being killed finish its last write.
            .args(["-c", r#"read -r _; sleep 1; rm -rf -- "$0""#])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the reach of Ctrl-C.
            .process_group(0)
            .spawn()
            .expect("sh starts");
        Self { folder, sweeper }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // These fail only for a process that is gone already.
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}
