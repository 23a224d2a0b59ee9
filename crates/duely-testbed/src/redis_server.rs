use std::process::Command;
use std::time::Duration;

use redis::{Client, Connection, FromRedisValue, RedisResult, ToRedisArgs};

use crate::server::Server;
use crate::wait::PATIENCE;

/// The log is written before each reply and never synced: cheap, and enough to outlive SIGKILL.
const CONFIG: &str = "bind 127.0.0.1\nsave \"\"\nappendonly yes\nappendfsync no\n\
                      repl-diskless-sync-delay 0\nrepl-ping-replica-period 1\n";

/// One Redis or Valkey server. It keeps its data across a [`kill`](Self::kill).
pub struct Redis {
    server: Server,
    args: Vec<String>,
}

impl Redis {
    /// Starts a server.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, such as `["--maxmemory", "5mb"]`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::from_file(CONFIG, args)
    }

    /// Starts a server with more lines in its file. A role goes there, as a failover rewrites it.
    pub fn member(config: &str) -> Self {
        Self::from_file(&format!("{CONFIG}{config}"), &[])
    }

    pub(crate) fn from_file(config: &str, args: &[&str]) -> Self {
        let server = Server::new();
        server.write("redis.conf", &format!("port {}\n{config}", server.port));
        let redis = Self { server, args: args.iter().map(|arg| arg.to_string()).collect() };
        redis.restart();
        redis
    }

    /// `redis://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.server.port
    }

    /// A new blocking connection.
    pub fn connection(&self) -> Connection {
        self.connect(PATIENCE).expect("Redis accepts a connection")
    }

    /// Kills it with SIGKILL.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills it if it runs, and starts it again on the same port and folder.
    pub fn restart(&self) {
        let program = std::env::var_os("DUELY_TEST_REDIS").unwrap_or("redis-server".into());
        let mut command = Command::new(program);
        command.arg(self.server.folder().join("redis.conf")).args(&self.args);
        // Anything but `-LOADING` will do, even a demand for a password.
        self.server.run(&mut command, b"PING\r\n", |answer| answer != b"-LOA");
    }

    /// Stops it in its tracks: connections stay open, and nothing answers.
    pub fn freeze(&self) {
        self.server.signal("STOP");
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.server.signal("CONT");
    }

    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run<T: FromRedisValue>(&self, name: &str, args: impl ToRedisArgs) -> T {
        redis::cmd(name).arg(args).query(&mut self.connection()).expect(name)
    }

    /// Asks a server that may be dead or frozen.
    pub fn ask<T: FromRedisValue>(&self, name: &str, args: impl ToRedisArgs) -> Option<T> {
        let mut connection = self.connect(Duration::from_secs(1)).ok()?;
        redis::cmd(name).arg(args).query(&mut connection).ok()
    }

    /// Whether the answer to a command contains `text`.
    pub fn says(&self, name: &str, arg: &str, text: &str) -> bool {
        self.ask::<String>(name, arg).is_some_and(|answer| answer.contains(text))
    }

    /// Whether it answers, and as a primary.
    pub fn is_primary(&self) -> bool {
        self.says("INFO", "replication", "role:master")
    }

    /// Whether it is a replica that has caught up and is counted by `WAIT`.
    pub fn follows(&self, primary: &Self) -> bool {
        self.says("INFO", "replication", "master_link_status:up")
            && primary.says("INFO", "replication", &format!("port={},state=online", self.port()))
    }

    fn connect(&self, limit: Duration) -> RedisResult<Connection> {
        let connection = Client::open(self.url())?.get_connection_with_timeout(limit)?;
        connection.set_read_timeout(Some(limit))?;
        Ok(connection)
    }
}

/// `HOST:PORT,HOST:PORT`
pub(crate) fn addresses(servers: &[Redis]) -> String {
    servers.iter().map(Redis::address).collect::<Vec<_>>().join(",")
}
