//! A store of a test's own, and its data as it lies there.

use crate::binary::Binary;
use duely_testbed::{Cluster, Process, Redis, wait_until};
use rusqlite::Connection;
use rusqlite::types::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::TempDir;

pub(crate) struct Store {
    pub released: Binary,
    pub current: Binary,
    pub url: String,
    servers: Servers,
    folder: TempDir,
}

enum Servers {
    None,
    Redis(Redis),
    Cluster(Cluster),
}

/// The rows of each table, or the members of each key.
pub(crate) type Contents = BTreeMap<String, Vec<String>>;

/// A SQLite file, or each key with its `DUMP`.
pub(crate) enum Backup {
    File(Vec<u8>),
    Keys(Vec<(String, Vec<u8>)>),
}

impl Store {
    pub(crate) fn sqlite() -> Self {
        Self::on(Servers::None)
    }

    pub(crate) fn redis() -> Self {
        Self::on(Servers::Redis(Redis::start()))
    }

    pub(crate) fn cluster() -> Self {
        let cluster = Cluster::start();
        // On a loaded machine a node would be taken for dead, and its replica would step in.
        for node in cluster.nodes() {
            node.run::<()>("CONFIG", ("SET", "cluster-node-timeout", 120_000));
        }
        Self::on(Servers::Cluster(cluster))
    }

    fn on(servers: Servers) -> Self {
        let folder = TempDir::new().unwrap();
        let url = match &servers {
            Servers::None => format!("sqlite://{}/duely.db", folder.path().display()),
            Servers::Redis(redis) => redis.url(),
            Servers::Cluster(cluster) => cluster.url(),
        };
        let released = Binary::released(folder.path(), &url);
        let current = Binary::current(folder.path(), &url);
        Self { released, current, url, servers, folder }
    }

    /// Has today's build open the store, and do nothing to any queue.
    pub(crate) fn upgrade(&self) {
        self.current.ok("topic list");
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.servers, Servers::None)
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder().join("duely.db")
    }

    pub(crate) fn database(&self) -> Connection {
        let database = Connection::open(self.file()).unwrap();
        database.busy_timeout(Duration::from_secs(120)).unwrap();
        database
    }

    /// The Redis server that holds `key`.
    pub(crate) fn server_of(&self, key: &str) -> &Redis {
        match &self.servers {
            Servers::None => panic!("SQLite has no server"),
            Servers::Redis(redis) => redis,
            Servers::Cluster(cluster) => cluster.primary_of(key),
        }
    }

    fn primaries(&self) -> Vec<&Redis> {
        match &self.servers {
            Servers::None => Vec::new(),
            Servers::Redis(redis) => vec![redis],
            Servers::Cluster(cluster) => {
                cluster.nodes().iter().filter(|node| node.is_primary()).collect()
            }
        }
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let keys = |server: &Redis| server.run::<Vec<String>>("KEYS", "*");
        self.primaries().into_iter().flat_map(keys).collect()
    }

    /// Stops a process with SIGSTOP, at a moment when it keeps no other from writing.
    pub(crate) fn freeze(&self, process: &mut Process) {
        let lock = self.is_sqlite().then(|| self.database());
        if let Some(lock) = &lock {
            lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        }
        process.signal("STOP");
        let is_stopped = |thread: PathBuf| {
            fs::read_to_string(thread.join("status")).is_ok_and(|it| it.contains("(stopped)"))
        };
        wait_until("the process has stopped", || {
            let mut threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
            threads.all(|thread| is_stopped(thread.unwrap().path()))
        });
    }

    pub(crate) fn contents(&self) -> Contents {
        if self.is_sqlite() {
            return tables(&self.database());
        }
        // Reports only say who is at work. Both formats keep them alike, so they need no fence.
        let is_report = |key: &String| key.ends_with(":reports") || key.ends_with(":reported");
        let keys = self.keys().into_iter().filter(|key| !is_report(key));
        keys.map(|key| (key.clone(), members(self.server_of(&key), &key))).collect()
    }

    /// Checks that the store holds exactly this.
    #[track_caller]
    pub(crate) fn assert_holds(&self, expected: &Contents, when: &str) {
        let found = self.contents();
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()), "{when}");
        for (name, rows) in &found {
            for (row, expected) in rows.iter().zip(&expected[name]) {
                assert_eq!(row, expected, "in {name}, {when}");
            }
            assert_eq!(rows.len(), expected[name].len(), "the size of {name}, {when}");
        }
    }

    /// No process may be using the store.
    pub(crate) fn back_up(&self) -> Backup {
        if self.is_sqlite() {
            self.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            return Backup::File(fs::read(self.file()).unwrap());
        }
        let dump = |key: String| (key.clone(), self.server_of(&key).run("DUMP", &key));
        Backup::Keys(self.keys().into_iter().map(dump).collect())
    }

    pub(crate) fn restore(&self, backup: &Backup) {
        match backup {
            Backup::File(bytes) => {
                for beside in ["duely.db-wal", "duely.db-shm"] {
                    fs::remove_file(self.folder().join(beside)).ok();
                }
                fs::write(self.file(), bytes).unwrap();
            }
            Backup::Keys(dumps) => {
                for server in self.primaries() {
                    server.run::<()>("FLUSHALL", "SYNC");
                }
                for (key, dump) in dumps {
                    self.server_of(key).run::<()>("RESTORE", (key, 0, dump));
                }
            }
        }
    }
}

/// The name of one of a queue's keys in Redis.
pub(crate) fn key_of(queue: &str, name: &str) -> String {
    format!("duely:{{default/{queue}}}:{name}")
}

pub(crate) const FORMAT_KEY: &str = "duely:{default}:format";

/// The rows that a query gives, as text and sorted.
pub(crate) fn rows(database: &Connection, query: &str) -> Vec<String> {
    let mut query = database.prepare(query).unwrap();
    let columns = query.column_count();
    let rows = query.query_map([], |row| {
        let values: Result<Vec<Value>, _> = (0..columns).map(|column| row.get(column)).collect();
        Ok(format!("{:?}", values?))
    });
    let mut rows: Vec<_> = rows.unwrap().map(Result::unwrap).collect();
    rows.sort();
    rows
}

fn tables(database: &Connection) -> Contents {
    let mut names =
        database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let names = names.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    let names = names.chain(["sqlite_schema".into(), "pragma_user_version".into()]);
    names.map(|name| (name.clone(), rows(database, &format!("SELECT * FROM {name}")))).collect()
}

fn members(server: &Redis, key: &str) -> Vec<String> {
    let (values, width): (Vec<Vec<u8>>, usize) = match server.run::<String>("TYPE", key).as_str() {
        "string" => (vec![server.run("GET", key)], 1),
        "set" => (server.run("SMEMBERS", key), 1),
        "hash" => (server.run("HGETALL", key), 2),
        // Its scores say when a migration ran, which differs from one run to the next.
        _ if key.ends_with(":scheduled") => (server.run("ZRANGE", (key, 0, -1)), 1),
        _ => (server.run("ZRANGE", (key, 0, -1, "WITHSCORES")), 2),
    };
    let text = |member: &[Vec<u8>]| member.join(&b' ').escape_ascii().to_string();
    let mut members: Vec<_> = values.chunks(width).map(text).collect();
    members.sort();
    members
}
