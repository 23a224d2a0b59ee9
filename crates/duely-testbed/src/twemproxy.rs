use std::process::Command;

use crate::server::Server;
use crate::{Redis, free_port};

/// twemproxy, which Debian calls nutcracker, in front of one Redis.
pub struct Twemproxy(Server);

impl Twemproxy {
    /// Starts it, with a password for its clients and its server if one is given.
    pub fn start(redis: &Redis, password: Option<&str>) -> Self {
        let server = Server::new();
        let mut config = format!(
            "pool:\n  listen: 127.0.0.1:{}\n  redis: true\n  servers:\n   - {}:1\n",
            server.port,
            redis.address()
        );
        if let Some(password) = password {
            config += &format!("  redis_auth: {password}\n");
        }
        server.write("proxy.yml", &config);
        let mut command = Command::new("nutcracker");
        // Debian puts it where only root's PATH leads.
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
        command.args(["--conf-file=proxy.yml", "--output=proxy.log", "--pid-file=proxy.pid"]);
        command.args(["--stats-addr=127.0.0.1", &format!("--stats-port={}", free_port())]);
        server.run(&mut command, b"*1\r\n$4\r\nPING\r\n", |_| true);
        Self(server)
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.0.port
    }
}
