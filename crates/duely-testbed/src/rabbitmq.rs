use std::env;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use crate::free_port;
use crate::server::Server;

/// One RabbitMQ node with no plugins. It keeps its data across a [`kill`](Self::kill).
pub struct RabbitMq {
    broker: Server,
    /// Erlang's port mapper. Left to itself, the broker would start one that outlives the test.
    epmd: Server,
    distribution_port: u16,
}

impl RabbitMq {
    /// Starts a node, which takes some seconds: share one among the tests that do it no harm.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts a node with these lines added to its `rabbitmq.conf`.
    pub fn start_with(settings: &str) -> Self {
        let node =
            Self { broker: Server::new(), epmd: Server::new(), distribution_port: free_port() };
        node.broker.write(
            "rabbitmq.conf",
            &format!("listeners.tcp.1 = 127.0.0.1:{}\n{settings}\n", node.port()),
        );
        node.broker.write("enabled_plugins", "[].\n");
        node.broker.write("env.conf", "");
        // After a crash, dead letters wait this long to be sent again; three minutes by default.
        // A tick refreshes the counts that `rabbitmqctl` shows.
        node.broker.write(
            "advanced.config",
            "[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}, \
                        {quorum_tick_interval, 1000}]}].\n",
        );
        node.restart();
        node
    }

    /// `amqp://guest:guest@127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@127.0.0.1:{}", self.port())
    }

    /// Its AMQP port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.broker.port
    }

    /// Kills it with SIGKILL.
    pub fn kill(&self) {
        self.broker.kill();
        self.epmd.kill();
    }

    /// Kills it if it runs, and starts it again on the same port and folder.
    pub fn restart(&self) {
        self.kill();
        let list_names = b"\0\x01n";
        self.epmd
            .run(&mut self.command("epmd".into(), self.distribution_port), list_names, |_| true);
        let mut broker = self.command(sbin().join("rabbitmq-server"), self.distribution_port);
        let is_method_frame = |answer: &[u8]| answer[0] == 1;
        self.broker.run(&mut broker, b"AMQP\0\0\x09\x01", is_method_frame);
    }

    /// Runs `rabbitmqctl` on it, and returns what that prints.
    #[track_caller]
    pub fn ctl(&self, args: &[&str]) -> String {
        let mut command = self.command(sbin().join("rabbitmqctl"), free_port());
        let output = command.arg("--quiet").args(args).output().expect("rabbitmqctl starts");
        let [printed, errors] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(output.status.success(), "rabbitmqctl {args:?} failed:\n{printed}{errors}");
        printed.into_owned()
    }

    /// Applies a policy, given as JSON, to the queues whose names start with `prefix`.
    pub fn set_policy(&self, prefix: &str, definition: &str) {
        let pattern = format!("^{prefix}");
        self.ctl(&["set_policy", "--apply-to", "queues", prefix, &pattern, definition]);
    }

    /// Publishes a message that a client library would refuse to write, and waits for its confirm.
    /// The `properties` are as AMQP encodes them: two bytes of flags, and then the values.
    pub fn publish_raw(&self, exchange: &str, routing_key: &[u8], properties: &[u8], body: &[u8]) {
        let short = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let mut wire = Wire(TcpStream::connect(("127.0.0.1", self.port())).expect("it is up"));
        wire.0.write_all(b"AMQP\0\0\x09\x01").expect("it listens");
        wire.receive();
        // The connection's start-ok, tune-ok and open.
        wire.send(METHOD, 0, b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US");
        wire.receive();
        wire.send(METHOD, 0, b"\0\x0a\0\x1f\0\x01\0\x02\0\0\0\0");
        wire.send(METHOD, 0, b"\0\x0a\0\x28\x01/\0\0");
        wire.receive();
        // The channel's open and confirm-select.
        wire.send(METHOD, 1, b"\0\x14\0\x0a\0");
        wire.receive();
        wire.send(METHOD, 1, b"\0\x55\0\x0a\0");
        wire.receive();

        let route = [short(exchange.as_bytes()), short(routing_key)].concat();
        wire.send(METHOD, 1, &[&b"\0\x3c\0\x28\0\0"[..], &route, b"\x01"].concat());
        let size = (body.len() as u64).to_be_bytes();
        wire.send(HEADER, 1, &[&b"\0\x3c\0\0"[..], &size, properties].concat());
        wire.send(BODY, 1, body);
        let reply = wire.receive();
        assert!(reply.starts_with(b"\0\x3c\0\x50"), "not an ack: {}", reply.escape_ascii());
    }

    /// A command that sees only this node's files and ports, and lets Erlang listen on `port`.
    fn command(&self, program: PathBuf, port: u16) -> Command {
        let folder = self.broker.folder();
        // A conda environment keeps its own Erlang in `bin`, three folders above `sbin`.
        let own_erlang = sbin().join("../../../bin");
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([own_erlang].into_iter().chain(env::split_paths(&inherited)));
        // Idle schedulers would spin on the cores that the tests need.
        let flags = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false \
                     -kernel inet_dist_use_interface {127,0,0,1}";
        let mut command = Command::new(program);
        command
            .env("PATH", path.expect("a folder that can be on PATH"))
            .env("HOME", folder)
            .env("LANG", "C.UTF-8")
            .env("ERL_AFLAGS", flags)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd.port.to_string())
            .env("RABBITMQ_NODENAME", format!("n{}@localhost", self.port()))
            .env("RABBITMQ_SCHEDULER_BIND_TYPE", "u");
        for name in ["DIST_PORT", "CTL_DIST_PORT_MIN", "CTL_DIST_PORT_MAX"] {
            command.env(format!("RABBITMQ_{name}"), port.to_string());
        }
        for (name, file) in [
            ("CONF_ENV_FILE", "env.conf"),
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("ADVANCED_CONFIG_FILE", "advanced.config"),
            ("ENABLED_PLUGINS_FILE", "enabled_plugins"),
            ("PID_FILE", "pid"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
        ] {
            command.env(format!("RABBITMQ_{name}"), folder.join(file));
        }
        command
    }
}

// The types of AMQP's frames.
const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;

/// A connection that speaks in bare frames.
struct Wire(TcpStream);

impl Wire {
    fn send(&mut self, kind: u8, channel: u8, payload: &[u8]) {
        let size = (payload.len() as u32).to_be_bytes();
        let frame = [&[kind, 0, channel][..], &size, payload, &[0xce]].concat();
        self.0.write_all(&frame).expect("the broker reads");
    }

    /// The next frame's payload, with the byte that ends it.
    fn receive(&mut self) -> Vec<u8> {
        let mut start = [0; 7];
        self.0.read_exact(&mut start).expect("the broker answers");
        let [_, _, _, size @ ..] = start;
        let mut rest = vec![0; u32::from_be_bytes(size) as usize + 1];
        self.0.read_exact(&mut rest).expect("the frame is whole");
        rest
    }
}

fn sbin() -> PathBuf {
    env::var_os("DUELY_TEST_RABBITMQ").unwrap_or("/usr/lib/rabbitmq/bin".into()).into()
}
