//! What a Redis URL says.

use crate::store::Address;
use crate::{Error, Result};
use percent_encoding::percent_decode_str;
use redis::io::tcp::TcpSettings;
use redis::{Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, ProtocolVersion};
use redis::{RedisConnectionInfo, TlsCertificates};
use std::fmt;

pub(crate) struct RedisUrl {
    pub layout: Layout,
    /// The server, the sentinels, or some nodes of the cluster.
    pub hosts: Vec<Host>,
    /// How many replicas must have a change before its caller is answered.
    pub replicas: u32,
    pub login: RedisConnectionInfo,
    pub sentinel_login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
}

#[derive(PartialEq)]
pub(crate) enum Layout {
    Single,
    Sentinel { group: String },
    Cluster,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Host {
    pub name: String,
    pub port: u16,
}

impl RedisUrl {
    pub(crate) fn parse(address: &Address) -> Result<Self> {
        let [replicas, ca, cert, key, sentinel_user, sentinel_password] = address.options([
            "replicas",
            "ca",
            "cert",
            "key",
            "sentinel_user",
            "sentinel_password",
        ])?;
        let (protocol, layout) = address.scheme.split_once('+').unwrap_or((&address.scheme, ""));
        let (login, rest) = address.location.rsplit_once('@').unwrap_or(("", &address.location));
        let (user, password) = split(login, ':');
        let (hosts, path) = split(rest.trim_end_matches('/'), '/');
        let (layout, db, port) = match (layout, split(path, '/')) {
            ("sentinel", ("", _)) => {
                return Err(Error::invalid("name the group, as in redis+sentinel://host/mymaster"));
            }
            ("sentinel", (group, db)) => (Layout::Sentinel { group: decode(group)? }, db, 26379),
            _ if sentinel_user.or(sentinel_password).is_some() => {
                return Err(Error::invalid("a sentinel's login needs redis+sentinel://"));
            }
            ("cluster", _) => (Layout::Cluster, path, 6379),
            _ if hosts.contains(',') => {
                return Err(Error::invalid(
                    "several hosts need redis+cluster:// or redis+sentinel://",
                ));
            }
            _ => (Layout::Single, path, 6379),
        };
        let tls = match protocol {
            "rediss" => Some(certificates(ca, cert, key)?),
            _ if ca.or(cert).or(key).is_none() => None,
            _ => return Err(Error::invalid("certificates need TLS: start the URL with rediss")),
        };
        let db = if db.is_empty() { 0 } else { number("the database", db)? };
        Ok(Self {
            layout,
            hosts: hosts.split(',').map(|host| Host::parse(host, port)).collect::<Result<_>>()?,
            replicas: number("replicas", replicas.unwrap_or("0"))?,
            login: login_as(&decode(user)?, &decode(password)?).set_db(db.into()),
            sentinel_login: login_as(sentinel_user.unwrap_or(""), sentinel_password.unwrap_or("")),
            tls,
        })
    }

    pub(super) fn client(&self, host: &Host, login: &RedisConnectionInfo) -> Result<Client> {
        let Host { name: host, port } = host.clone();
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        let info = address.into_connection_info().map_err(Error::invalid)?;
        let info = info
            .set_redis_settings(login.clone())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        match &self.tls {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        }
        .map_err(Error::invalid)
    }
}

impl Host {
    fn parse(text: &str, default_port: u16) -> Result<Self> {
        let url = url::Url::parse(&format!("redis://{}", text.trim())).ok();
        let host = |url: url::Url| {
            let name = url.host_str().filter(|_| url.fragment().is_none())?;
            let port = url.port().unwrap_or(default_port);
            Some(Self { name: name.trim_matches(['[', ']']).into(), port })
        };
        // The text is not quoted: without its `@host`, it is a password.
        url.and_then(host).ok_or_else(|| Error::invalid("write each host as name or name:port"))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(f, "[{}]:{}", self.name, self.port),
            false => write!(f, "{}:{}", self.name, self.port),
        }
    }
}

fn split(text: &str, at: char) -> (&str, &str) {
    text.split_once(at).unwrap_or((text, ""))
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

fn certificates(
    ca: Option<&str>,
    cert: Option<&str>,
    key: Option<&str>,
) -> Result<TlsCertificates> {
    crate::store::tls::install_tls_provider();
    let client_tls = match (cert, key) {
        (Some(cert), Some(key)) => {
            Some(ClientTlsConfig { client_cert: pem("cert", cert)?, client_key: pem("key", key)? })
        }
        (None, None) => None,
        _ => return Err(Error::invalid("give both `cert` and `key`, or neither")),
    };
    Ok(TlsCertificates { client_tls, root_cert: ca.map(|path| pem("ca", path)).transpose()? })
}

fn pem(option: &str, path: &str) -> Result<Vec<u8>> {
    let fault = |cause| Error::invalid(format!("cannot use the `{option}` file {path:?}: {cause}"));
    let bytes = std::fs::read(path).map_err(|error| fault(error.to_string()))?;
    match String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}') {
        text if text.contains("-----BEGIN") => Ok(text.into()),
        _ => Err(fault("it is not in PEM form".into())),
    }
}
