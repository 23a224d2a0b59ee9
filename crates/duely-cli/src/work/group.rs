//! A command together with all that it starts.

#[cfg(unix)]
pub(super) use unix::Group;
#[cfg(windows)]
pub(super) use windows::Group;

#[cfg(unix)]
mod unix {
    use std::io;
    use std::process::{ExitStatus, Stdio};
    use std::time::Duration;
    use tokio::io::AsyncWriteExt;
    use tokio::process::{Child, ChildStdin, Command};

    /// The time between SIGTERM and SIGKILL. A worker has one second to hand its jobs back.
    const LAST_CHANCE: Duration = Duration::from_millis(500);

    /// Asks its group to stop at a line on stdin, and kills it when stdin closes.
    const KEEPER: &str =
        "trap '' HUP TERM; read -r _ && kill -s TERM 0 && read -r _; kill -s KILL 0";

    /// A process group, which the terminal's Ctrl-C does not reach.
    ///
    /// A shell leads it, so that it dies with us even if we are killed. Otherwise a command would
    /// run on beside the next attempt at its job.
    pub(crate) struct Group {
        keeper: Child,
        orders: ChildStdin,
    }

    impl Group {
        /// Makes `command` start in a new group.
        pub(crate) fn around(command: &mut Command) -> io::Result<Self> {
            let mut keeper = Command::new("/bin/sh");
            keeper.args(["-c", KEEPER]).env_clear().process_group(0);
            keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let mut keeper = keeper.spawn()?;
            command.process_group(keeper.id().expect("it was not waited for").cast_signed());
            Ok(Self { orders: keeper.stdin.take().expect("stdin is piped"), keeper })
        }

        /// Leaves alone what a finished command started in the background.
        pub(crate) async fn release(mut self) {
            self.keeper.kill().await.ok();
        }

        /// Ends `child` and the rest of the group.
        pub(crate) async fn stop(mut self, child: &mut Child) -> io::Result<ExitStatus> {
            self.orders.write_all(b"\n").await.ok();
            tokio::time::timeout(LAST_CHANCE, child.wait()).await.ok();
            drop(self.orders);
            self.keeper.wait().await?;
            // It may have left the group.
            child.start_kill().ok();
            child.wait().await
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::io;
    use std::process::ExitStatus;
    use tokio::process::{Child, Command};

    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    /// Ctrl-C does not reach it. Only the command itself can be stopped.
    pub(crate) struct Group;

    impl Group {
        pub(crate) fn around(command: &mut Command) -> io::Result<Self> {
            command.creation_flags(CREATE_NEW_PROCESS_GROUP);
            Ok(Self)
        }

        pub(crate) async fn release(self) {}

        pub(crate) async fn stop(self, child: &mut Child) -> io::Result<ExitStatus> {
            child.kill().await?;
            child.wait().await
        }
    }
}
