//! What every server shares: a port, a folder, a log, and a process that can be started again.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::folder::Folder;
use crate::port::is_free;
use crate::{Process, free_port, wait_until};

pub(crate) struct Server {
    // Declared first, so that it dies before its folder goes.
    process: Mutex<Option<Process>>,
    folder: Folder,
    pub(crate) port: u16,
}

impl Server {
    pub(crate) fn new() -> Self {
        Self { process: Mutex::new(None), folder: Folder::new(), port: free_port() }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.folder().join(file), text).expect("the server's folder is writable");
    }

    /// Runs `command` in place of the present process, and waits until the start of its
    /// answer to `greeting` satisfies `ready`.
    pub(crate) fn run(&self, command: &mut Command, greeting: &[u8], ready: fn(&[u8]) -> bool) {
        self.kill();
        let path = self.folder().join("output.log");
        let log = File::options().create(true).append(true).open(&path).expect("a log file");
        command.current_dir(self.folder()).stdin(Stdio::null());
        let mut process = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
        wait_until(&format!("{} answers", command.get_program().display()), || {
            let log = || fs::read_to_string(&path).unwrap_or_default();
            assert!(process.is_running(), "the server exited:\n{}", log());
            self.answer(greeting).is_some_and(|answer| ready(&answer))
        });
        *self.process() = Some(process);
    }

    pub(crate) fn kill(&self) {
        if self.process().take().is_some() {
            wait_until("a killed server's port closes", || is_free(self.port));
        }
    }

    pub(crate) fn signal(&self, name: &str) {
        self.process().as_mut().expect("the server runs").signal(name);
    }

    fn answer(&self, greeting: &[u8]) -> Option<[u8; 4]> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
        stream.write_all(greeting).ok()?;
        let mut answer = [0; 4];
        stream.read_exact(&mut answer).ok().map(|()| answer)
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
