//! What `duely.toml` says, checked.

use crate::config_file::File;
use anyhow::{Result, bail};
use duely::{Duely, Listener, Settings};
use duely_deliver::{Delivery, Relay, check_distinct};
use duely_server::{Role, Token};
use duely_syntax::with_name_meant;
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::path::Path;
use toml::{Spanned, Value};

#[derive(Default)]
pub(super) struct Config {
    pub store: Option<String>,
    pub listen: Option<String>,
    pub max_connections: Option<NonZeroU32>,
    pub tokens: Vec<Token>,
    pub settings: Vec<(String, Settings)>,
    pub deliveries: Vec<(String, Delivery, Listener)>,
    pub relays: Vec<Relay>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    store: Option<String>,
    listen: Option<String>,
    max_connections: Option<NonZeroU32>,
    tokens: Vec<Spanned<TokenTable>>,
    queues: BTreeMap<Spanned<String>, QueueTable>,
    relay: Vec<Spanned<Relay>>,
}

impl Config {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let file = File::read(path)?;
        let Written { store, listen, max_connections, tokens, queues, relay } =
            file.parse(|_| true)?;
        let store = store.map(|url| file.anchor(url));
        let mut config = Self { store, listen, max_connections, ..Self::default() };
        for table in tokens {
            config.tokens.push(table.get_ref().token().map_err(|e| file.blame(table.span(), e))?);
        }
        for (name, table) in queues {
            let span = name.span();
            let name = name.into_inner();
            duely_syntax::check_name("queue", &name).map_err(|e| file.blame(span, e))?;
            config.settings.push((name.clone(), table.settings(&file)?));
            if let Some((key, delivery)) = table.deliver {
                let listener = delivery.listener(&name, path.parent().unwrap_or(path));
                let listener = listener.map_err(|error| file.blame(key.span(), error))?;
                config.deliveries.push((name, delivery, listener));
            }
        }
        let deliveries: Vec<_> = config.deliveries.iter().map(|it| (&*it.0, &it.1)).collect();
        check_distinct(&deliveries)?;
        let mut consumed: HashSet<_> = deliveries.iter().map(|(queue, _)| *queue).collect();
        for (span, relay) in relay.iter().map(|relay| (relay.span(), relay.get_ref())) {
            relay.check().map_err(|error| file.blame(span.clone(), error))?;
            if !consumed.insert(relay.queue()) {
                let cause = "`from` names the queue of another relay or of a `deliver` table";
                return Err(file.blame(span, cause));
            }
        }
        config.relays = relay.into_iter().map(Spanned::into_inner).collect();
        Ok(config)
    }

    /// Refuses the tables that cannot work on the store at this URL.
    pub(super) fn check_store(&self, url: &str) -> Result<()> {
        for (queue, settings) in self.settings.iter().filter(|(_, it)| *it != Settings::new()) {
            if let Err(error) = Duely::check_settings(url, settings) {
                bail!("queue `{queue}`: {error}");
            }
        }
        let is_rabbitmq = url.trim().to_ascii_lowercase().starts_with("amqp");
        if !is_rabbitmq {
            return Ok(());
        }
        if let Some((queue, ..)) = self.deliveries.iter().find(|(_, it, _)| it.needs_keys()) {
            bail!(
                "delivery of queue `{queue}`: a robot, or a choice of destinations, needs keys, \
                 which RabbitMQ has not; use a SQLite, PostgreSQL or Redis store"
            );
        }
        if !self.relays.is_empty() {
            bail!(
                "a relay holds its messages in SQLite, PostgreSQL or Redis, and `store` is RabbitMQ"
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct TokenTable {
    token: String,
    roles: Vec<Role>,
    queues: Option<Vec<String>>,
    name: Option<String>,
}

impl TokenTable {
    fn token(&self) -> Result<Token, duely_server::Error> {
        let mut token = Token::new(&self.token, self.roles.iter().copied())?;
        if let Some(name) = &self.name {
            token = token.name(name);
        }
        match &self.queues {
            Some(queues) => token.queues(queues),
            None => Ok(token),
        }
    }
}

/// Settings, and among them `deliver`. Serde's `flatten` would lose the line of each.
#[derive(Default)]
struct QueueTable {
    settings: Vec<(Spanned<String>, Value)>,
    deliver: Option<(Spanned<String>, Delivery)>,
}

impl QueueTable {
    fn settings(&self, file: &File) -> Result<Settings> {
        self.settings.iter().try_fold(Settings::new(), |settings, (key, value)| {
            let text = text_of(key.get_ref(), value).map_err(|e| file.blame(key.span(), e))?;
            let settings = settings.setting(key.get_ref(), text);
            settings.check().map_err(|error| file.blame(key.span(), error))?;
            Ok(settings)
        })
    }
}

fn text_of(name: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Table(_) => Err(with_name_meant(&format!(
            "unknown table `{name}`, expected `deliver`; a queue's name with a dot needs quotes, \
             as in [queues.\"a.b\"]"
        ))),
        // `backoff` and `rate` are lists.
        Value::Array(items) => {
            let items = items.iter().map(|item| text_of(name, item));
            Ok(items.collect::<Result<Vec<_>, _>>()?.join(","))
        }
        value => Ok(value.to_string()),
    }
}

impl<'de> Deserialize<'de> for QueueTable {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for QueueTable {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a table, as in [queues.NAME]")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            match key.get_ref().as_str() {
                "deliver" => self.deliver = Some((key, map.next_value()?)),
                _ => self.settings.push((key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}
