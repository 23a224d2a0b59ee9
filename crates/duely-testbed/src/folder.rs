use std::path::Path;
use std::process::Child;

use tempfile::TempDir;

use crate::process::watchdog;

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
        // The pause lets a server that is being killed finish its last write.
        let sweeper = watchdog(r#"read -r _; sleep 1; rm -rf -- "$1""#, &[folder.path()]);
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
