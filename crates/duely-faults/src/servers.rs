//! The store of a run, the network before it, and the faults that befall both.

use crate::plan::Store;
use crate::role::SLOTS;
use crate::time::fault_length;
use crate::workload::QueueKind;
use duely_testbed::{Cluster, Postgres, Proxy, RabbitMq, Redis};
use fastrand::Rng;
use rusqlite::Connection;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

enum Server {
    Sqlite(PathBuf),
    Postgres(Postgres),
    Redis(Redis),
    Cluster(Cluster),
    Rabbitmq(Box<RabbitMq>),
}

pub(crate) struct Servers {
    server: Server,
    /// One for each sender and worker, or in a cluster for each node.
    proxies: Vec<Proxy>,
}

type Fault<'a> = (&'static str, Box<dyn Fn(&mut Rng) + Send + 'a>);

fn fault<'a>(name: &'static str, inject: impl Fn(&mut Rng) + Send + 'a) -> Fault<'a> {
    (name, Box::new(inject))
}

impl Servers {
    pub(crate) fn start(store: Store, folder: &Path) -> Self {
        let server = match store {
            Store::Sqlite => Server::Sqlite(folder.join("duely.db")),
            Store::Postgres => Server::Postgres(Postgres::start()),
            Store::Redis => Server::Redis(Redis::start()),
            Store::Cluster => Server::Cluster(Cluster::start()),
            Store::Rabbitmq => Server::Rabbitmq(RabbitMq::start().into()),
        };
        let for_each_slot = |port| (0..SLOTS).map(|_| Proxy::start(port)).collect();
        let proxies = match &server {
            Server::Sqlite(_) => Vec::new(),
            Server::Postgres(postgres) => for_each_slot(postgres.port()),
            Server::Redis(redis) => for_each_slot(redis.port()),
            Server::Rabbitmq(broker) => for_each_slot(broker.port()),
            Server::Cluster(cluster) => cluster.behind_proxies(),
        };
        Self { server, proxies }
    }

    /// The URL for the sender or worker in this slot.
    pub(crate) fn url(&self, slot: usize) -> String {
        let port = || self.proxies[slot].port();
        match &self.server {
            Server::Sqlite(path) => format!("sqlite://{}", path.display()),
            Server::Postgres(_) => Postgres::url_at(port()),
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
            sleep(fault_length(rng));
            // Half of the silent connections are left for the client to notice. In a cluster all
            // are cut, because a replica would take a minute to notice.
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
                sleep(fault_length(rng));
                proxy.delay(Duration::ZERO);
            }),
            fault("connections refused", move |rng| {
                let proxy = any(rng);
                proxy.refuse(true);
                proxy.cut();
                sleep(fault_length(rng));
                proxy.refuse(false);
            }),
        ]
    }

    pub(crate) fn store_faults(&self) -> Vec<Fault<'_>> {
        match &self.server {
            Server::Sqlite(path) => vec![fault("database locked", |rng| {
                let db = open(path);
                db.execute_batch("BEGIN IMMEDIATE").expect("the write lock");
                sleep(fault_length(rng));
            })],
            Server::Postgres(postgres) => vec![
                fault("server crashed", |_| postgres.restart()),
                fault("sessions ended", |_| {
                    postgres.sql(
                        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                         WHERE application_name = 'duely'",
                    );
                }),
            ],
            Server::Redis(redis) => vec![
                fault("server killed", |_| redis.restart()),
                fault("server frozen", |rng| freeze(redis, rng)),
            ],
            Server::Cluster(cluster) => cluster_faults(cluster),
            Server::Rabbitmq(broker) => vec![fault("server killed", |_| broker.restart())],
        }
    }

    /// Cuts the connections that a fault has left silent.
    pub(crate) fn heal(&self) {
        self.proxies.iter().for_each(Proxy::cut);
    }

    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        match &self.server {
            Server::Cluster(cluster) => Some(cluster),
            _ => None,
        }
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
            Server::Postgres(postgres) => {
                let has_rows = |table: &&str| {
                    postgres.sql(&format!("SELECT count(*) FROM duely.{table}")) != "0"
                };
                let tables = ["jobs", "payloads", "leases", "packs", "lanes", "starts"].into_iter();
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
        sleep(Duration::from_millis(1));
        tries < 120_000
    };
    db.busy_handler(Some(wait)).expect("a busy handler");
    db
}

fn freeze(redis: &Redis, rng: &mut Rng) {
    redis.freeze();
    sleep(fault_length(rng));
    redis.thaw();
}

pub(crate) fn primary(cluster: &Cluster, kind: QueueKind) -> &Redis {
    cluster.primary_of(&meta_key(kind))
}

fn meta_key(kind: QueueKind) -> String {
    format!("duely:{{default/{}}}:meta", kind.name())
}

fn cluster_faults(cluster: &Cluster) -> Vec<Fault<'_>> {
    let any = |rng: &mut Rng| *rng.choice(QueueKind::all(false)).expect("a queue");
    let replace = move |rng: &mut Rng, stop: fn(&Redis), resume: fn(&Redis)| {
        let kind = any(rng);
        let old = primary(cluster, kind);
        stop(old);
        // Asking for the primary waits until a replica has taken over.
        primary(cluster, kind);
        resume(old);
    };
    vec![
        fault("primary killed and restarted", move |rng| primary(cluster, any(rng)).restart()),
        fault("primary killed and replaced", move |rng| replace(rng, Redis::kill, Redis::restart)),
        fault("primary frozen and replaced", move |rng| replace(rng, Redis::freeze, Redis::thaw)),
        fault("node frozen", |rng| freeze(&cluster.nodes()[rng.usize(..6)], rng)),
        fault("slot moved", move |rng| cluster.move_slot(&meta_key(any(rng)))),
    ]
}
