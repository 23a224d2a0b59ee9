//! `duely serve`: the HTTP API, with the deliveries and relays of a config file.

mod config;
mod gate;

use crate::options::{DEFAULT_STORE, Global};
use crate::output;
use crate::stop::Stop;
use crate::usage::usage;
use anyhow::{Context, Result};
use config::Config;
use duely::Duely;
use duely_server::{Auth, Metrics, Role, Server, Token};
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::{FutureExt, TryFutureExt};
use serde_json::json;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Serve the HTTP API and the dashboard, and deliver jobs as a config file says
#[derive(clap::Args)]
#[command(after_help = "DUELY_TOKEN is an admin's token. Any address but loopback needs a token \
and a named store. With --json the log is JSON too.

Examples:
  duely serve
  duely serve --config /etc/duely/duely.toml --check
  DUELY_TOKEN=$(cat token) duely serve --listen 0.0.0.0:8090 --store redis://10.0.0.5")]
pub(crate) struct Args {
    /// Where to listen; port 0 picks a free one [default: 127.0.0.1:8090]
    #[arg(long, env = "DUELY_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// Check the configuration and exit, without opening the store
    #[arg(long)]
    check: bool,
}

impl Args {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let path = global.config_file();
        let mut config = path.map(Config::load).transpose().map_err(usage)?.unwrap_or_default();
        let store = global.store.clone().or(config.store.take());
        if let Some(url) = &store {
            Duely::check_url(url)?;
            config.check_store(url).map_err(usage)?;
        }
        let address = address(self.listen.as_deref().or(config.listen.as_deref()))?;
        let auth = auth(std::mem::take(&mut config.tokens), address, store.is_some())?;
        if self.check {
            let file = path.map_or("no config file".into(), Path::to_string_lossy);
            let verdict = format!("the configuration is valid ({file})");
            return output::answer(global, json!({ "valid": true, "config": path }), verdict);
        }

        let signals = Stop::default();
        let stop = CancellationToken::new();
        tokio::spawn(pass_on(signals.clone(), stop.clone()));
        let serving = async {
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
            let url = format!("http://{}", listener.local_addr()?);
            let metrics = Metrics::install()?;
            let Some(duely) = stop.run_until_cancelled(open(store, &config)).await else {
                return Ok(());
            };
            let duely = duely?;
            let store = duely.to_string();
            let namespace = duely.namespace();
            let file = path.map(Path::to_string_lossy);
            tracing::info!(url, store, namespace, config = file.as_deref(), "serving");
            // A server outlives the reader of its output.
            output::answer(global, json!({ "url": url }), format!("listening on {url}")).ok();
            let server = Server::new(duely.clone(), auth).metrics(metrics);
            run(server, listener, duely, config, stop).await
        };
        signals.watch(serving).await
    }
}

fn address(text: Option<&str>) -> Result<SocketAddr> {
    let found = text.unwrap_or("127.0.0.1:8090").trim().to_socket_addrs();
    let address = found.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| usage("`listen` is not an address; write it like 127.0.0.1:8090"))
}

fn auth(mut tokens: Vec<Token>, address: SocketAddr, store_is_named: bool) -> Result<Auth> {
    if let Some(secret) = std::env::var_os("DUELY_TOKEN") {
        let admin = Token::new(&secret.to_string_lossy(), [Role::Admin]);
        tokens.push(admin.map_err(|error| usage(format!("DUELY_TOKEN: {error}")))?);
    }
    let lack = match address.ip().to_canonical().is_loopback() {
        true if tokens.is_empty() => return Ok(Auth::loopback()),
        false if tokens.is_empty() => "a token: set DUELY_TOKEN, or add [[tokens]] to the config",
        // In a container, the default file would go when the container does.
        false if !store_is_named => "a store that was named: pass --store, or set DUELY_STORE",
        _ => return Auth::tokens(tokens).map_err(usage),
    };
    Err(usage(format!("other machines can reach {address}, so it needs {lack}")))
}

async fn pass_on(signals: Stop, stop: CancellationToken) {
    signals.asked().await;
    tracing::info!("stopping");
    stop.cancel();
}

async fn open(store: Option<String>, config: &Config) -> Result<Duely> {
    let duely = Duely::connect(store.as_deref().unwrap_or(DEFAULT_STORE)).await?;
    for (name, settings) in &config.settings {
        let declared = duely.queue::<()>(name).declare(settings.clone()).await;
        declared.with_context(|| format!("cannot declare queue `{name}`"))?;
    }
    Ok(duely)
}

/// Runs every part until `stop`. A part that fails stops the others, cleanly.
async fn run(
    mut server: Server,
    listener: TcpListener,
    duely: Duely,
    config: Config,
    stop: CancellationToken,
) -> Result<()> {
    let mut parts: Vec<LocalBoxFuture<Result<()>>> = Vec::new();
    if !config.deliveries.is_empty() {
        let mut worker = duely.worker();
        for (queue, delivery, listener) in config.deliveries {
            server = server.gate(queue, gate::Destinations(delivery));
            worker = worker.listen(listener);
        }
        parts.push(worker.run_until(stop.cancelled()).err_into().boxed_local());
    }
    for relay in config.relays {
        parts.push(relay.run(duely.clone(), stop.cancelled()).err_into().boxed_local());
        server = server.fed_by(relay.queue().to_owned(), move || relay.catch_up());
    }
    if let Some(most) = config.max_connections {
        server = server.max_connections(most);
    }
    let stopping = stop.cancelled();
    parts.push(async move { server.serve(listener, stopping).await }.map(Ok).boxed_local());
    let then_stop = async |part: LocalBoxFuture<'_, Result<()>>| {
        let outcome = part.await;
        stop.cancel();
        outcome
    };
    join_all(parts.into_iter().map(then_stop)).await.into_iter().collect()
}
