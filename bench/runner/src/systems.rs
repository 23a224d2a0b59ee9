//! The systems that are measured. A peer's tuning is in its driver.

use crate::install::Program;
use crate::server::ServerKind;

#[derive(Clone, Copy, PartialEq)]
pub struct System {
    pub name: &'static str,
    pub server: ServerKind,
    pub driver: Program,
    /// A slow peer drains fewer jobs, which keeps its run short and does not lower its rate.
    pub most_jobs: u64,
}

const fn system(name: &'static str, server: ServerKind, driver: Program) -> System {
    System { name, server, driver, most_jobs: u64::MAX }
}

impl System {
    pub fn is_duely(self) -> bool {
        matches!(self.driver, Program::Duely | Program::Binary)
    }

    pub const fn draining(self, most_jobs: u64) -> Self {
        Self { most_jobs, ..self }
    }
}

const PLAIN_REDIS: ServerKind = ServerKind::Redis(&[]);

pub const REDIS: System = system("redis", PLAIN_REDIS, Program::Duely);
pub const DISTANT: System = system("distant", ServerKind::DistantRedis, Program::Duely);
pub const CLUSTER: System = system("cluster", ServerKind::Cluster, Program::Duely);
pub const SQLITE: System = system("sqlite", ServerKind::File, Program::Duely);
pub const RABBITMQ: System = system("rabbitmq", ServerKind::RabbitMq, Program::Duely);

pub const REDIS_HTTP: System = system("redis/http", PLAIN_REDIS, Program::Binary);
pub const REDIS_WEBHOOKS: System = System { name: "redis/webhook", ..REDIS_HTTP };
pub const REDIS_CLI: System = System { name: "redis/cli", ..REDIS_HTTP };
pub const HEALTHZ: System = System { name: "/healthz", ..REDIS_HTTP };
pub const SQLITE_HTTP: System = system("sqlite/http", ServerKind::File, Program::Binary);
pub const SQLITE_WEBHOOKS: System = System { name: "sqlite/webhook", ..SQLITE_HTTP };
pub const SQLITE_CLI: System = System { name: "sqlite/cli", ..SQLITE_HTTP };

pub const CASCADE: System = system("base-2 cascade", ServerKind::RabbitMq, Program::Cascade);
pub const CHASQUIMQ: System = system("chasquimq", PLAIN_REDIS, Program::Peer("chasquimq-driver"));
pub const DISTANT_CHASQUIMQ: System = System { server: ServerKind::DistantRedis, ..CHASQUIMQ };
pub const BEE_QUEUE: System = system("bee-queue", PLAIN_REDIS, Program::Node);
pub const GROUPMQ: System = system("groupmq", PLAIN_REDIS, Program::Node).draining(30_000);
pub const BULLMQ: System = system("BullMQ", PLAIN_REDIS, Program::Node).draining(30_000);
/// BullMQ sleeps in a blocking command, whose timeout Redis looks at `hz` times a second.
pub const PUNCTUAL_BULLMQ: System =
    System { server: ServerKind::Redis(&["--hz", "500"]), ..BULLMQ };

const BEANSTALKD_DRIVER: Program = Program::Peer("beanstalkd-driver");
pub const BEANSTALKD: System =
    system("beanstalkd -b", ServerKind::Beanstalkd(&[]), BEANSTALKD_DRIVER);
pub const SYNCED_BEANSTALKD: System =
    system("beanstalkd -f0", ServerKind::Beanstalkd(&["-f0"]), BEANSTALKD_DRIVER);
pub const APALIS: System =
    system("apalis-sqlite", ServerKind::File, Program::Peer("apalis-sqlite-driver"))
        .draining(10_000);
pub const BUNQUEUE: System = system("bunqueue", ServerKind::File, Program::Bun).draining(3000);
