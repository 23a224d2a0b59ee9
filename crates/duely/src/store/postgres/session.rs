//! One connection, used from a thread that may block.
//!
//! It has a runtime of its own. A queue is locked between the rounds of a call, so they must not
//! wait for a runtime that the program's handlers keep busy.

use super::errors;
use super::statement::{Answers, Statement};
use super::url::Target;
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{AsyncMessage, Client};

/// How long a statement may go unanswered, with a second more for each MiB of `max_payload`.
const PATIENCE: Duration = Duration::from_secs(10);

/// Is given the text of each notification.
pub(super) type Hear = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct Session {
    pub target: Arc<Target>,
    runtime: Runtime,
    link: Option<Link>,
    hear: Option<Hear>,
}

struct Link {
    client: Client,
    /// Reads and writes the socket, whenever the runtime is run.
    traffic: JoinHandle<()>,
}

/// A round that was not answered to its end. The connection is closed, which undoes its transaction.
pub(super) struct Failure {
    pub error: Error,
    pub code: Option<SqlState>,
    /// The connection broke, so the rest of the round may have been carried out all the same.
    pub is_cut_off: bool,
    pub answered: Answers,
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Box::new(Failure { error, code: None, is_cut_off: false, answered: Answers::default() })
    }
}

impl Session {
    pub(super) fn new(target: Arc<Target>, hear: Option<Hear>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::caused_by(ErrorKind::Store, error))?;
        Ok(Self { target, runtime, link: None, hear })
    }

    pub(super) fn is_connected(&self) -> bool {
        self.link.is_some()
    }

    /// Sends the statements without waiting between them. It connects first if it must.
    pub(super) fn round<'a>(
        &mut self,
        statements: impl IntoIterator<Item = &'a Statement>,
    ) -> Result<Answers, Box<Failure>> {
        let link = match self.link.take() {
            Some(link) => link,
            None => self.runtime.block_on(connect(&self.target, self.hear.clone()))?,
        };
        let patience = PATIENCE + Duration::from_secs(self.target.max_payload as u64 >> 20);
        let statements = Vec::from_iter(statements);
        let result = self.runtime.block_on(pipeline(&link.client, &statements, patience));
        self.link = Some(link);
        if result.is_err() {
            self.disconnect();
        }
        result
    }

    /// A round of one statement, outside any transaction.
    pub(super) fn query(&mut self, statement: &Statement) -> Result<Vec<tokio_postgres::Row>> {
        let mut answers = self.round([statement]).map_err(|failure| failure.error)?;
        Ok(answers.0.pop().unwrap_or_default())
    }

    /// Does nothing for a while but hear notifications.
    pub(super) fn rest(&self, time: Duration) {
        self.runtime.block_on(async { tokio::time::sleep(time).await });
    }

    pub(super) fn disconnect(&mut self) {
        if let Some(Link { client, mut traffic }) = self.link.take() {
            drop(client);
            self.runtime.block_on(async {
                // A server that is there is told goodbye, and one that is not is left.
                if timeout(Duration::from_millis(50), &mut traffic).await.is_err() {
                    traffic.abort();
                    traffic.await.ok();
                }
            });
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.disconnect();
    }
}

async fn connect(target: &Target, hear: Option<Hear>) -> Result<Link> {
    // The client's own limit covers only the opening of each socket, and not the login.
    let for_each_host = target.config.get_connect_timeout().copied().unwrap_or_default();
    let limit = PATIENCE + for_each_host * target.config.get_hosts().len() as u32;
    let connected = timeout(limit, target.config.connect(target.tls.clone())).await;
    let connected = connected.map_err(|_| errors::unavailable("PostgreSQL does not answer"))?;
    let (client, mut connection) = connected.map_err(errors::cannot_connect)?;
    let traffic = tokio::spawn(async move {
        while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
            if let (AsyncMessage::Notification(notification), Some(hear)) = (message, &hear) {
                hear(notification.payload());
            }
        }
    });
    Ok(Link { client, traffic })
}

async fn pipeline(
    client: &Client,
    statements: &[&Statement],
    patience: Duration,
) -> Result<Answers, Box<Failure>> {
    let mut sent = Vec::new();
    for statement in statements {
        let query = async move { client.query_typed(&statement.sql, &statement.values()).await };
        let mut query = Box::pin(maybe_done(query));
        // The first poll sends it. One that ends there was not sent, and no COMMIT may follow it.
        let has_failed = query.as_mut().now_or_never().is_some();
        sent.push(query);
        if has_failed {
            break;
        }
    }

    let mut answered = Answers::default();
    for mut query in sent {
        timeout(patience, query.as_mut()).await.ok();
        match query.as_mut().take_output() {
            Some(Ok(rows)) => answered.0.push(rows),
            Some(Err(error)) => {
                let severity = error.as_db_error().and_then(|refusal| refusal.parsed_severity());
                return Err(Box::new(Failure {
                    code: error.code().cloned(),
                    is_cut_off: severity != Some(Severity::Error),
                    error: errors::failed(error),
                    answered,
                }));
            }
            None => {
                let error = errors::unavailable("PostgreSQL did not answer in time");
                return Err(Box::new(Failure { error, code: None, is_cut_off: true, answered }));
            }
        }
    }
    Ok(answered)
}
