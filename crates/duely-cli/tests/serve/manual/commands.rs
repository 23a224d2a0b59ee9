//! Runs each page's shell commands in order, in a folder of its own.

use super::Page;
use super::page::Block;
use crate::rig::{PATIENCE, Site, succeeds};
use duely_testbed::{Endpoint, Process, RabbitMq, Redis, Response, free_port};
use std::fs::{self, File};
use std::process::Stdio;

/// The page of each block that is marked `<!-- Not run by the tests: REASON -->`.
const EXCUSED: &[&str] = &["README.md", "README.md", "docs/guarantees.md", "docs/guarantees.md"];

fn commands(block: &Block) -> Vec<&str> {
    let lines = block.code.lines();
    match block.language.as_str() {
        "sh" | "bash" | "shell" => lines.collect(),
        "console" => lines.filter_map(|line| line.strip_prefix("$ ")).collect(),
        _ => Vec::new(),
    }
}

struct Servers {
    redis: Redis,
    rabbitmq: RabbitMq,
    receiver: Endpoint,
}

impl Servers {
    /// Puts this test's servers in place of the manual's, and refuses any other address.
    fn localise(&self, text: &str, listen: &str) -> String {
        let swaps = [
            ("http://127.0.0.1:8090", format!("http://{listen}")),
            ("http://127.0.0.1:3000", self.receiver.url("")),
            ("redis://127.0.0.1", self.redis.url()),
            ("amqp://user:password@host:5672/vhost", self.rabbitmq.url()),
        ];
        let code: String = text.lines().flat_map(|line| line.split(" # ").take(1)).collect();
        let rest = swaps.iter().fold(code, |code, (theirs, _)| code.replace(theirs, ""));
        assert!(!rest.replace("sqlite://", "").contains("://"), "an unknown address in:\n{text}");
        swaps.iter().fold(text.into(), |text, (theirs, ours)| text.replace(theirs, ours))
    }

    fn run(&self, page: &Page, script: &str) {
        let listen = format!("127.0.0.1:{}", free_port());
        let site = Site::new()
            .variable("DUELY", env!("CARGO_BIN_EXE_duely"))
            .variable("DUELY_LISTEN", &listen)
            .variable("AMQP_URL", &self.rabbitmq.url())
            .variable("OPS_ROBOT_URL", &self.receiver.url("/robot/send?access_token=a"))
            .variable("OPS_ROBOT_SECRET", "b");
        for (file, language) in [("duely.toml", "toml"), ("plans.jsonl", "json")] {
            if script.contains(file) {
                site.write(file, self.localise(&page.code(language)[0], &listen));
            }
        }
        site.write("reader.sh", include_str!("reader.sh"));
        site.write("page.sh", self.localise(script, &listen));

        let log = site.folder.path().join("log");
        let mut bash = site.command("bash");
        let output = File::create(&log).unwrap();
        bash.args(["reader.sh", &page.path]).stdin(Stdio::null());
        bash.stdout(output.try_clone().unwrap()).stderr(output);
        let status = Process::spawn(&mut bash).wait(PATIENCE);
        assert!(status.success(), "{}:\n{}", page.path, fs::read_to_string(log).unwrap());
    }

    fn run_the_pika_program(&self) {
        let url = self.rabbitmq.url();
        let site = Site::new().variable("AMQP_URL", &url);
        site.write("publish.py", Page::read("docs/rabbitmq.md").code("python").concat());
        succeeds(site.tool("python").arg("publish.py"));
        let mut recv = site.command(env!("CARGO_BIN_EXE_duely"));
        recv.env("DUELY_STORE", format!("{url}?namespace=shop"));
        let printed = succeeds(recv.args(["recv", "mail", "--count", "1", "--timeout", "2m"]));
        assert!(printed.contains(r#""payload":"hi""#), "{printed}");
    }
}

#[test]
fn every_command_succeeds() {
    let receiver = Endpoint::start(|_| Response::new(200, r#"{"errcode": 0}"#));
    let servers = Servers { redis: Redis::start(), rabbitmq: RabbitMq::start(), receiver };
    // The hand-made queues of docs/moving.md.
    servers.redis.run::<()>("ZADD", ("plan:reminders", 1_798_902_245, "Call Ana"));
    servers.redis.run::<()>("LPUSH", ("outbox", "hello"));

    let mut excused = Vec::new();
    for page in Page::all() {
        let (skipped, blocks): (Vec<_>, _) = page.blocks().into_iter().partition(|it| it.excused);
        excused.extend(skipped.iter().map(|_| page.path.clone()));
        // `reader.sh` puts a server in the background by itself, once it is ready.
        let lines = blocks.iter().flat_map(commands).map(|line| line.trim_end_matches(" &"));
        let script: String = lines.flat_map(|line| [line, "\n"]).collect();
        if !script.is_empty() {
            servers.run(&page, &script);
        }
    }
    assert_eq!(excused, EXCUSED, "these are the blocks that nothing runs");
    // After the commands of its page, which declare the queue.
    servers.run_the_pika_program();
}
