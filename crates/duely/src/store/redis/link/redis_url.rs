//! What a Redis URL says.

use crate::store::Address;
use crate::store::certificates::{PemFile, Tls};
use crate::{Error, Result};
use percent_encoding::percent_decode_str;
use redis::{ProtocolVersion, RedisConnectionInfo};
use std::fmt;

pub(crate) struct RedisUrl {
    pub layout: Layout,
    /// The server, the sentinels, or some nodes of the cluster.
    pub hosts: Vec<Host>,
    /// How many replicas must have a change before its caller is answered. `None` means one,
    /// whenever the primary has one.
    pub replicas: Option<u32>,
    pub login: RedisConnectionInfo,
    pub sentinel_login: RedisConnectionInfo,
    pub(super) tls: Option<Tls>,
}

#[derive(PartialEq)]
pub(crate) enum Layout {
    Single,
    Sentinel { group: String },
    Cluster,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Host {
    Tcp {
        /// A name or an address.
        name: String,
        port: u16,
        /// The name that a cluster announces beside the node's address.
        hostname: Option<String>,
    },
    Unix(String),
}

/// What stands between a URL's login and its options.
struct Servers<'a> {
    layout: Layout,
    hosts: Vec<Host>,
    db: &'a str,
}

impl RedisUrl {
    pub(crate) fn parse(address: &Address) -> Result<Self> {
        let [replicas, db, ca, cert, key, sentinel_user, sentinel_password, logins @ ..] = address
            .options([
                "replicas",
                "db",
                "ca",
                "cert",
                "key",
                "sentinel_user",
                "sentinel_password",
                "username",
                "password",
                "user",
                "pass",
            ])?;
        let [username, password, user_option, pass_option] = logins;
        let (protocol, variant) = split(&address.scheme, '+');
        let (login, rest) = address.location.rsplit_once('@').unwrap_or(("", &address.location));
        let servers = Servers::parse(if protocol == "unix" { protocol } else { variant }, rest)?;
        if variant != "sentinel" && sentinel_user.or(sentinel_password).is_some() {
            return Err(Error::invalid("a sentinel's login needs redis+sentinel://"));
        }
        let tls = match protocol {
            "rediss" | "valkeys" => Some(Tls::new(
                PemFile { option: "ca", path: ca },
                PemFile { option: "cert", path: cert },
                PemFile { option: "key", path: key },
            )?),
            _ if ca.or(cert).or(key).is_none() => None,
            _ => return Err(Error::invalid("certificates need TLS: start the URL with rediss")),
        };
        let (user, secret) = split(login, ':');
        let user = one_of("user", [Some(&decode(user)?), username, user_option])?;
        let password = one_of("password", [Some(&decode(secret)?), password, pass_option])?;
        let db = match one_of("database", [Some(servers.db), db])?.as_str() {
            "" => 0,
            db => number("the database", db)?,
        };
        Ok(Self {
            layout: servers.layout,
            hosts: servers.hosts,
            replicas: replicas.map(|text| number("replicas", text)).transpose()?,
            login: login_as(&user, &password).set_db(db.into()),
            sentinel_login: login_as(sentinel_user.unwrap_or(""), sentinel_password.unwrap_or("")),
            tls,
        })
    }
}

impl<'a> Servers<'a> {
    /// `variant` is what follows the `+` of a scheme.
    fn parse(variant: &str, text: &'a str) -> Result<Self> {
        let (hosts, path) = split(text.trim_end_matches('/'), '/');
        let hosts_at =
            |port| hosts.split(',').map(|it| Host::parse(it, port)).collect::<Result<_>>();
        match variant {
            "unix" if text.is_empty() => {
                Err(Error::invalid("name the socket, as in unix:///run/redis/redis.sock"))
            }
            "unix" => {
                Ok(Self { layout: Layout::Single, hosts: vec![Host::Unix(decode(text)?)], db: "" })
            }
            "sentinel" => {
                let (group, db) = split(path, '/');
                if group.is_empty() {
                    return Err(Error::invalid(
                        "name the group, as in redis+sentinel://host/mymaster",
                    ));
                }
                let layout = Layout::Sentinel { group: decode(group)? };
                Ok(Self { layout, hosts: hosts_at(26379)?, db })
            }
            "cluster" => Ok(Self { layout: Layout::Cluster, hosts: hosts_at(6379)?, db: path }),
            _ if hosts.contains(',') => {
                Err(Error::invalid("several hosts need redis+cluster:// or redis+sentinel://"))
            }
            _ => Ok(Self { layout: Layout::Single, hosts: hosts_at(6379)?, db: path }),
        }
    }
}

impl Host {
    fn parse(text: &str, default_port: u16) -> Result<Self> {
        let url = url::Url::parse(&format!("redis://{}", text.trim())).ok();
        let host = |url: url::Url| {
            let name = url.host_str().filter(|_| url.fragment().is_none())?;
            let port = url.port().unwrap_or(default_port);
            Some(Self::Tcp { name: name.trim_matches(['[', ']']).into(), port, hostname: None })
        };
        // The text is not quoted: without its `@host`, it is a password.
        url.and_then(host).ok_or_else(|| Error::invalid("write each host as name or name:port"))
    }

    /// What it is known by, with the name or address that reaches it first.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let names = match self {
            Self::Tcp { name, hostname, .. } => [Some(name.as_str()), hostname.as_deref()],
            Self::Unix(_) => [None, None],
        };
        names.into_iter().flatten()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { name, port, .. } if name.contains(':') => write!(f, "[{name}]:{port}"),
            Self::Tcp { name, port, .. } => write!(f, "{name}:{port}"),
            Self::Unix(path) => f.write_str(path),
        }
    }
}

fn split(text: &str, at: char) -> (&str, &str) {
    text.split_once(at).unwrap_or((text, ""))
}

/// A value that a URL may give in several ways, or an empty one if it gives none.
fn one_of<const N: usize>(what: &str, ways: [Option<&str>; N]) -> Result<String> {
    let mut given = ways.into_iter().flatten().filter(|value| !value.is_empty());
    let first = given.next().unwrap_or_default();
    if given.any(|other| other != first) {
        return Err(Error::invalid(format!("it gives the {what} twice, and the two differ")));
    }
    Ok(first.into())
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| Error::invalid("write each `%` in it as %25"))
}

fn number(name: &str, text: &str) -> Result<u32> {
    text.parse().map_err(|_| Error::invalid(format!("{name} must be a number, not {text:?}")))
}

fn login_as(user: &str, password: &str) -> RedisConnectionInfo {
    let login =
        RedisConnectionInfo::default().set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name();
    match (user, password) {
        ("", "") => login,
        ("", _) => login.set_password(password),
        _ => login.set_username(user).set_password(password),
    }
}
