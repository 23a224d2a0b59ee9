//! The store of a run, the network before it, and the faults that befall both.

use crate::crew::MEMBERS;
use crate::history::{Event, Log, Micros, SECOND, now};
use crate::run::nap;
use crate::workload::Line;
use duely_testbed::{Cluster, Proxy, RabbitMq, Redis};
use fastrand::Rng;
use rusqlite::Connection;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A kind of store.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Store {
    /// One file that all the processes share.
    Sqlite,
    /// One server with an append-only file.
    Redis,
    /// Three primaries with a replica each, under `?replicas=1`.
    Cluster,
    /// One node.
    Rabbitmq,
}

enum Server {
    Sqlite(PathBuf),
    Redis(Redis),
    Cluster(Cluster),
    Rabbitmq(Box<RabbitMq>),
}

pub(crate) struct Bed {
    server: Server,
    /// One for each member of the crew, or in a cluster for each node.
    proxies: Vec<Proxy>,
}

type Fault<'a> = (&'static str, Box<dyn Fn(&mut Rng) + Send + 'a>);

fn fault<'a>(name: &'static str, inject: impl Fn(&mut Rng) + Send + 'a) -> Fault<'a> {
    (name, Box::new(inject))
}

impl Bed {
    pub(crate) fn start(store: Store, folder: &Path) -> Self {
        let server = match store {
            Store::Sqlite => Server::Sqlite(folder.join("duely.db")),
            Store::Redis => Server::Redis(Redis::start()),
            Store::Cluster => Server::Cluster(Cluster::start()),
            Store::Rabbitmq => Server::Rabbitmq(RabbitMq::start().into()),
        };
        let for_each_member = |port| (0..MEMBERS).map(|_| Proxy::start(port)).collect();
        let proxies = match &server {
            Server::Sqlite(_) => Vec::new(),
            Server::Redis(redis) => for_each_member(redis.port()),
            Server::Rabbitmq(broker) => for_each_member(broker.port()),
            Server::Cluster(cluster) => cluster.behind_proxies(),
        };
        Self { server, proxies }
    }

    /// The URL for a member of the crew.
    pub(crate) fn url(&self, member: usize) -> String {
        let port = || self.proxies[member].port();
        match &self.server {
            Server::Sqlite(path) => format!("sqlite://{}", path.display()),
            Server::Redis(_) => format!("redis://127.0.0.1:{}", port()),
            Server::Cluster(cluster) => format!("{}?replicas=1", cluster.url()),
            Server::Rabbitmq(_) => format!("amqp://guest:guest@127.0.0.1:{}", port()),
        }
    }

    pub(crate) fn network_faults(&self) -> Vec<Fault<'_>> {
        if self.proxies.is_empty() {
            return Vec::new();
        }
        let any = |rng: &mut Rng| &self.proxies[rng.usize(..self.proxies.len())];
        let silence = move |mute: fn(&Proxy), rng: &mut Rng| {
            let proxy = any(rng);
            mute(proxy);
            nap(rng);
            // Some are left for the client to notice. A replica would take a minute to.
            if rng.bool() || matches!(self.server, Server::Cluster(_)) {
                proxy.cut();
            }
        };
        vec![
            fault("connections cut", move |rng| any(rng).cut()),
            fault("connections black-holed", move |rng| silence(Proxy::black_hole, rng)),
            fault("replies lost", move |rng| silence(Proxy::drop_replies, rng)),
            fault("replies delayed", move |rng| {
                let proxy = any(rng);
                proxy.delay(Duration::from_millis(rng.u64(10..400)));
                nap(rng);
                proxy.delay(Duration::ZERO);
            }),
            fault("connections refused", move |rng| {
                let proxy = any(rng);
                proxy.refuse(true);
                proxy.cut();
                nap(rng);
                proxy.refuse(false);
            }),
        ]
    }

    pub(crate) fn store_faults(&self) -> Vec<Fault<'_>> {
        match &self.server {
            Server::Sqlite(path) => vec![fault("database locked", |rng| {
                let db = open(path);
                db.execute_batch("BEGIN IMMEDIATE").expect("the write lock");
                nap(rng);
            })],
            Server::Redis(redis) => vec![
                fault("server killed", |_| redis.restart()),
                fault("server frozen", |rng| freeze(redis, rng)),
            ],
            Server::Cluster(cluster) => cluster_faults(cluster),
            Server::Rabbitmq(broker) => vec![fault("server killed", |_| broker.restart())],
        }
    }

    /// Ends every silence that is left.
    pub(crate) fn heal(&self) {
        self.proxies.iter().for_each(Proxy::cut);
    }

    pub(crate) fn is_broker(&self) -> bool {
        matches!(self.server, Server::Rabbitmq(_))
    }

    /// What the store holds beyond the settings and reports of empty queues.
    pub(crate) fn leftovers(&self) -> Vec<String> {
        let keys = |redis: &Redis| {
            let keys = redis::cmd("KEYS").arg("*").query::<Vec<String>>(&mut redis.connection());
            let lasting = [":format", ":queues", ":meta", ":reports", ":reported"];
            let keys = keys.expect("Redis lists its keys").into_iter();
            keys.filter(move |key| !lasting.iter().any(|end| key.ends_with(end)))
        };
        match &self.server {
            Server::Sqlite(path) => {
                let db = open(path);
                let has_rows = |table: &&str| {
                    let select = format!("SELECT EXISTS (SELECT 1 FROM {table})");
                    db.query_row(&select, [], |row| row.get(0)).expect("a table of format 1")
                };
                let tables = ["jobs", "payloads", "leases", "lanes", "starts"].into_iter();
                tables.filter(has_rows).map(|table| format!("rows in {table}")).collect()
            }
            Server::Redis(redis) => keys(redis).collect(),
            Server::Cluster(cluster) => cluster.nodes().iter().flat_map(keys).collect(),
            Server::Rabbitmq(broker) => {
                let queues = broker.ctl(&["list_queues", "--no-table-headers", "messages", "name"]);
                queues.lines().filter(|line| !line.starts_with("0\t")).map(Into::into).collect()
            }
        }
    }
}

fn open(path: &Path) -> Connection {
    let mut db = Connection::open(path).expect("the database opens");
    let wait = |tries| {
        std::thread::sleep(Duration::from_millis(1));
        tries < 120_000
    };
    db.busy_handler(Some(wait)).expect("a busy handler");
    db
}

fn freeze(redis: &Redis, rng: &mut Rng) {
    redis.freeze();
    nap(rng);
    redis.thaw();
}

fn primary(cluster: &Cluster, line: Line) -> &Redis {
    cluster.primary_of(&first_key(line))
}

fn first_key(line: Line) -> String {
    format!("duely:{{default/{}}}:meta", line.name())
}

fn cluster_faults(cluster: &Cluster) -> Vec<Fault<'_>> {
    let any = |rng: &mut Rng| *rng.choice(Line::all(false)).expect("a queue");
    let replace = move |rng: &mut Rng, stop: fn(&Redis), resume: fn(&Redis)| {
        let line = any(rng);
        let old = primary(cluster, line);
        stop(old);
        // This waits for the new one.
        primary(cluster, line);
        resume(old);
    };
    vec![
        fault("primary killed and restarted", move |rng| primary(cluster, any(rng)).restart()),
        fault("primary killed and replaced", move |rng| replace(rng, Redis::kill, Redis::restart)),
        fault("primary frozen and replaced", move |rng| replace(rng, Redis::freeze, Redis::thaw)),
        fault("node frozen", |rng| freeze(&cluster.nodes()[rng.usize(..6)], rng)),
        fault("slot moved", move |rng| cluster.move_slot(&first_key(any(rng)))),
    ]
}

/// Notes each failover in the history, be it one that a fault was meant to cause or not.
pub(crate) struct Failovers<'a> {
    bed: &'a Bed,
    primaries: Vec<(Line, &'a Redis)>,
    looked: Micros,
}

impl<'a> Failovers<'a> {
    /// How far a replica can lag, when its link is silenced and then cut.
    const LAG: Micros = 3 * SECOND;

    /// First waits until a cluster could survive another fault.
    pub(crate) fn watch(bed: &'a Bed) -> Self {
        let mut primaries = Vec::new();
        if let Server::Cluster(cluster) = &bed.server {
            cluster.wait_until_whole();
            primaries.extend(Line::all(false).iter().map(|&line| (line, primary(cluster, line))));
        }
        Self { bed, primaries, looked: now() }
    }

    pub(crate) fn note(&mut self, log: &Log) {
        let Self { primaries, looked, .. } = std::mem::replace(self, Self::watch(self.bed));
        let deposed = primaries.into_iter().filter(|(_, old)| !old.is_primary());
        let (from, to) = (looked - Self::LAG, self.looked);
        log.write(deposed.map(|(line, _)| Event::Failover { line, from, to }));
    }
}
