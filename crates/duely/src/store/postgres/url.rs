//! URLs as libpq spells them.

use crate::model::error::unknown;
use crate::store::Address;
use crate::store::certificates::{PemFile, Proof, Tls};
use crate::{Error, Result};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

const OPTIONS: [&str; 24] = [
    "schema",
    "connections",
    "listen",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "target_session_attrs",
    // tokio-postgres reads the rest.
    "host",
    "hostaddr",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "connect_timeout",
    "channel_binding",
    "sslnegotiation",
    "load_balance_hosts",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "tcp_user_timeout",
];

/// What libpq takes from the environment when the URL leaves it out.
const VARIABLES: [(&str, &str); 9] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

pub(super) const DEFAULT_SCHEMA: &str = "duely";
const DEFAULT_CONNECTIONS: usize = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Keywords = BTreeMap<&'static str, String>;

/// A database, and how to use it.
pub(super) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// It holds nothing that needs escaping between double quotes.
    pub schema: String,
    /// The most connections that calls may use.
    pub connections: usize,
    pub listens: bool,
    pub max_payload: usize,
}

impl Target {
    pub(super) fn parse(address: &Address) -> Result<Self> {
        let mut keywords = keywords(address)?;
        let schema = keywords.remove("schema").unwrap_or_else(|| DEFAULT_SCHEMA.into());
        check_schema(&schema)?;
        let connections = match keywords.remove("connections").map(|text| text.parse()) {
            None => DEFAULT_CONNECTIONS,
            Some(Ok(count @ 1..=100)) => count,
            Some(_) => return Err(Error::invalid("`connections` must be from 1 to 100")),
        };
        let listens = match keywords.remove("listen").as_deref() {
            None | Some("true") => true,
            Some("false") => false,
            Some(_) => return Err(Error::invalid("`listen` must be true or false")),
        };
        let wanted_server = keywords.remove("target_session_attrs");
        if !matches!(wanted_server.as_deref(), None | Some("any" | "read-write" | "primary")) {
            return Err(Error::invalid(
                "Duely needs the primary; leave out `target_session_attrs`",
            ));
        }
        let (ssl_mode, tls) = take_tls(&mut keywords)?;

        let mut config = config_from(&keywords)?;
        config.ssl_mode(ssl_mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        Ok(Self { config, tls, schema, connections, listens, max_payload: address.max_payload })
    }
}

pub(super) fn check_schema(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!("the schema {name:?} must be 1 to 63 letters, digits, `_` or `-`")))
}

/// An option outranks the rest of the URL, and that outranks the environment.
fn keywords(address: &Address) -> Result<Keywords> {
    let mut keywords = Keywords::new();
    for (name, variable) in VARIABLES {
        let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
        keywords.extend(value.map(|value| (name, value)));
    }
    keywords.extend(split_location(&address.location)?);
    for (name, value) in OPTIONS.into_iter().zip(address.options(OPTIONS)?) {
        keywords.extend(value.map(|value| (name, value.to_owned())));
    }
    if !keywords.contains_key("host") {
        let host = keywords.get("hostaddr").cloned().unwrap_or_else(socket_folder);
        keywords.insert("host", host);
    }
    keywords.entry("application_name").or_insert_with(|| "duely".into());
    Ok(keywords)
}

/// Where Linux distributions put the server's socket, or else where PostgreSQL itself does.
fn socket_folder() -> String {
    let packaged = "/var/run/postgresql";
    if Path::new(packaged).is_dir() { packaged } else { "/tmp" }.into()
}

/// Reads `user:password@host:port,host:port/dbname`, of which any part may be left out.
fn split_location(location: &str) -> Result<Keywords> {
    let (authority, dbname) = location.split_once('/').unwrap_or((location, ""));
    let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for server in servers.split(',') {
        let with_port = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
        let (host, port) = with_port.unwrap_or((server, ""));
        hosts.push(host.trim_matches(['[', ']']));
        ports.push(port);
    }
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", dbname),
    ];
    let mut keywords = Keywords::new();
    for (name, encoded) in parts.into_iter().filter(|(_, encoded)| !encoded.is_empty()) {
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.map_err(|_| Error::invalid(format!("its {name} is not UTF-8")))?;
        keywords.insert(name, value.into_owned());
    }
    Ok(keywords)
}

fn take_tls(keywords: &mut Keywords) -> Result<(SslMode, MakeRustlsConnect)> {
    const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
    let [mode, root, cert, key] =
        ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| keywords.remove(name));
    let ca = root.as_deref().filter(|&root| root != "system");
    let trusts_system = root.is_some() && ca.is_none();
    let default_mode = if trusts_system { "verify-full" } else { "prefer" };
    let unless_named = if ca.is_some() { Proof::Issuer } else { Proof::Nothing };
    let (ssl_mode, proof) = match mode.as_deref().unwrap_or(default_mode) {
        "verify-full" => (SslMode::Require, Proof::Name(Vec::new())),
        other if !MODES.contains(&other) => return Err(unknown("sslmode", other, &MODES)),
        // Anyone can get a certificate from a public authority, so only the name proves anything.
        _ if trusts_system => {
            return Err(Error::invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        "verify-ca" if ca.is_none() => {
            return Err(Error::invalid("sslmode=verify-ca needs the authority's `sslrootcert`"));
        }
        "disable" => (SslMode::Disable, Proof::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, unless_named),
        _ => (SslMode::Require, unless_named),
    };
    let tls = Tls::new(
        PemFile { option: "sslrootcert", path: ca },
        PemFile { option: "sslcert", path: cert.as_deref() },
        PemFile { option: "sslkey", path: key.as_deref() },
    )?;
    let mut config = tls.config(proof);
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok((ssl_mode, MakeRustlsConnect::new(config)))
}

fn config_from(keywords: &Keywords) -> Result<Config> {
    let quoted = |(name, value): (&&str, &String)| {
        format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
    };
    let text: String = keywords.iter().map(quoted).collect();
    // The parser names the option that it cannot read, and does not quote its value.
    let config: Config =
        text.parse().map_err(|error| Error::invalid(super::errors::say(&error)))?;
    if ![0, 1, config.get_hosts().len()].contains(&config.get_ports().len()) {
        return Err(Error::invalid("give one port for all its hosts, or one for each"));
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio_postgres::config::Host;

    fn config(url: &str) -> Config {
        Target::parse(&Address::parse(url).unwrap()).unwrap().config
    }

    #[test]
    fn a_url_is_read_as_libpq_reads_it() {
        let many = config("postgresql://me:it%27s%20a%5C@b@one:1,[::1],two:3/my%20db");
        assert_eq!(many.get_password(), Some(&br"it's a\@b"[..]));
        assert_eq!(many.get_hosts(), ["one", "::1", "two"].map(|host| Host::Tcp(host.into())));
        assert_eq!((many.get_ports(), many.get_dbname()), (&[1, 5432, 3][..], Some("my db")));

        let overruled = config("postgres://me@localhost:1/db?host=other&port=2&user=you");
        assert_eq!(overruled.get_hosts(), [Host::Tcp("other".into())]);
        assert_eq!((overruled.get_ports(), overruled.get_user()), (&[2][..], Some("you")));
    }

    #[cfg(unix)]
    #[test]
    fn a_host_may_be_the_folder_of_a_socket() {
        for url in ["postgres://%2Frun%2Fdb/shop", "postgres:///shop?host=/run/db"] {
            assert_eq!(config(url).get_hosts(), [Host::Unix("/run/db".into())]);
        }
    }
}
