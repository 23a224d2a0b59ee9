use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::folder::Folder;
use crate::server::Server;
use crate::{Certificates, Process, wait_until};

/// The log is written before each reply and never synced: cheap, and enough to outlive a crash.
const CONFIG: &str = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n\
                      max_connections = 300\ndynamic_shared_memory_type = mmap\n\
                      max_wal_size = 256MB\nwal_keep_size = 32MB\n";

/// The superuser needs no password, and every other user does.
const ACCESS: &str = "host all postgres 127.0.0.1/32 trust\n\
                      host replication postgres 127.0.0.1/32 trust\n\
                      host all all 127.0.0.1/32 scram-sha-256\n";

/// A start-up message, to which a server that is ready answers `R`.
const GREETING: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";

/// PostgreSQL and PgBouncer refuse to run as root.
const NOBODY: u32 = 65_534;

/// One PostgreSQL server. It keeps its data across a [`crash`](Self::crash).
pub struct Postgres {
    server: Server,
}

impl Postgres {
    /// Starts a server.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts a server with more lines in its `postgresql.conf`.
    pub fn start_with(config: &str) -> Self {
        Self::empty().run_with(config)
    }

    /// Starts a server that offers TLS with these certificates.
    pub fn start_with_tls(certificates: &Certificates) -> Self {
        let postgres = Self::empty();
        for (from, to) in [("cert.pem", "server.crt"), ("key.pem", "server.key")] {
            let to = postgres.data().join(to);
            fs::copy(certificates.path(from), &to).expect("a certificate to copy");
            fs::set_permissions(&to, Permissions::from_mode(0o600)).expect("a file of ours");
            give_away(&to);
        }
        postgres.run_with("ssl = on")
    }

    /// Starts a replica that follows this server.
    pub fn replica(&self) -> Self {
        let replica = Self { server: Server::new() };
        give_away(replica.server.folder());
        let mut backup = unprivileged(program("pg_basebackup"), replica.server.folder());
        backup.args(["--no-sync", "--checkpoint=fast", "--write-recovery-conf", "-D", "data"]);
        output_of(backup.arg("-d").arg(self.url()), "");
        let replica = replica.run_with("");
        let streaming = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'";
        wait_until("the replica follows", || self.sql(streaming) == "1");
        replica
    }

    /// Copying the files of one `initdb` is many times faster than running it again.
    fn empty() -> Self {
        static TEMPLATE: LazyLock<Folder> = LazyLock::new(|| {
            let folder = Folder::new();
            give_away(folder.path());
            let mut initdb = unprivileged(program("initdb"), folder.path());
            initdb.args(["--no-sync", "--wal-segsize=1", "--no-locale", "--encoding=UTF8"]);
            output_of(initdb.args(["--username=postgres", "--auth=trust", "data"]), "");
            fs::write(folder.path().join("data/pg_hba.conf"), ACCESS).expect("a folder of ours");
            folder
        });
        let server = Server::new();
        give_away(server.folder());
        let mut copy = unprivileged("cp", server.folder());
        output_of(copy.arg("-pR").arg(TEMPLATE.path().join("data")).arg("data"), "");
        Self { server }
    }

    fn run_with(self, config: &str) -> Self {
        self.server.write("data/postgresql.conf", &format!("{CONFIG}{config}\n"));
        self.restart();
        self
    }

    fn data(&self) -> PathBuf {
        self.server.folder().join("data")
    }

    /// `postgres://postgres@127.0.0.1:PORT/postgres`
    pub fn url(&self) -> String {
        Self::url_at(self.port())
    }

    /// The URL of a schema that no other test uses, on a server that all in this process share.
    pub fn shared_url() -> String {
        static SERVER: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        static SCHEMAS: AtomicU32 = AtomicU32::new(0);
        format!("{}?schema=test{}", SERVER.url(), SCHEMAS.fetch_add(1, SeqCst))
    }

    /// The same URL with another port, such as a proxy's.
    pub fn url_at(port: u16) -> String {
        format!("postgres://postgres@127.0.0.1:{port}/postgres")
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.server.port
    }

    /// Ends all its processes at once, so that it must recover from its log when it next starts.
    pub fn crash(&self) {
        let lock = self.data().join("postmaster.pid");
        if lock.exists() {
            // SIGKILL would reach only the first process, as each of the others leads a group.
            self.server.signal("QUIT");
            wait_until("PostgreSQL ends", || !lock.exists());
        }
        self.server.kill();
    }

    /// Crashes it if it runs, and starts it again on the same port and folder.
    pub fn restart(&self) {
        self.crash();
        let mut command = unprivileged(program("postgres"), self.server.folder());
        command.args(["-D", "data", "-p", &self.port().to_string()]);
        self.server.run(&mut command, GREETING, |answer| answer[0] == b'R');
    }

    /// Makes a replica the primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// Runs SQL that must succeed, as the superuser. Returns what `psql` prints, with no headings.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        output_of(&mut self.psql(), sql).trim().into()
    }

    /// Runs SQL in a session that then lies idle until the process is dropped.
    pub fn open_session(&self, sql: &str) -> Process {
        let mut session = Process::spawn(self.psql().stdin(Stdio::piped()).stdout(Stdio::null()));
        let input = session.child().stdin.as_mut().expect("a pipe");
        writeln!(input, "{sql};").expect("psql reads");
        session
    }

    /// What `pg_dump` prints.
    pub fn dump(&self) -> String {
        output_of(Command::new(program("pg_dump")).arg(self.url()), "")
    }

    fn psql(&self) -> Command {
        let mut psql = Command::new(program("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        psql.arg("--set=ON_ERROR_STOP=1").arg(self.url());
        psql
    }
}

impl Drop for Postgres {
    /// A server that is killed leaves its segment of shared memory behind.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.crash();
        }
    }
}

/// PgBouncer in transaction mode, with so few connections to the server that clients share them.
pub struct PgBouncer {
    server: Server,
}

impl PgBouncer {
    /// Starts it in front of a server.
    pub fn start(postgres: &Postgres) -> Self {
        let server = Server::new();
        give_away(server.folder());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n\
             server_round_robin = 1\n",
            postgres.port(),
            server.port,
        );
        server.write("pgbouncer.ini", &config);
        let debian = Path::new("/usr/sbin/pgbouncer");
        let program = if debian.exists() { debian } else { Path::new("pgbouncer") };
        let mut command = unprivileged(program, server.folder());
        server.run(command.arg("pgbouncer.ini"), GREETING, |answer| answer[0] == b'R');
        Self { server }
    }

    /// The server's URL, through this.
    pub fn url(&self) -> String {
        Postgres::url_at(self.server.port)
    }
}

/// One of PostgreSQL's programs. Debian keeps them off `PATH`, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    let newest = folders.filter(|folder| folder.join("postgres").exists()).max();
    let named = std::env::var_os("DUELY_TEST_POSTGRES").map(PathBuf::from);
    named.or(newest).unwrap_or_default().join(name)
}

fn is_root() -> bool {
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| {
        let new_file = tempfile::tempfile().and_then(|file| file.metadata());
        new_file.expect("a temporary file").uid() == 0
    });
    *IS_ROOT
}

/// Hands a file or folder to the user that the servers run as.
fn give_away(path: &Path) {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root may give a file away");
    }
}

fn unprivileged(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

#[track_caller]
fn output_of(command: &mut Command, input: &str) -> String {
    let name = command.get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| {
        panic!("cannot start {name}: {error}; run scripts/test, which installs what is missing")
    });
    let mut stdin = child.stdin.take().expect("a pipe");
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("the child can be waited for")
    });
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
