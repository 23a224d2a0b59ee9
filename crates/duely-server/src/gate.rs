//! A queue's own check of where a job is going.

use crate::Server;
use crate::problem::Problem;
use std::collections::BTreeMap;

/// Checks each job that is sent to a queue, by any route, so that one that could never be
/// delivered is refused while its sender is still there.
///
/// ```
/// use duely_server::{Addressing, Auth, Gate, Server};
///
/// struct NeedsKey;
///
/// impl Gate for NeedsKey {
///     fn admit(&self, job: &mut Addressing) -> Result<(), String> {
///         if job.key.is_some() { Ok(()) } else { Err("give the customer as the key".into()) }
///     }
/// }
///
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// let server = Server::new(duely, Auth::loopback()).gate("invoices", NeedsKey);
/// # Ok(()) }
/// ```
pub trait Gate: Send + Sync + 'static {
    /// Refuses the job with a reason for its sender, or changes how it is stored.
    fn admit(&self, job: &mut Addressing) -> Result<(), String>;
}

/// The parts of a job that say where it goes.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Addressing {
    /// Its key.
    pub key: Option<String>,
    /// The `url` option of its send. It is not stored, unless the gate puts it in a header.
    pub url: Option<String>,
    /// Its headers.
    pub headers: BTreeMap<String, String>,
}

impl Server {
    pub(crate) fn admit(&self, queue: &str, job: &mut Addressing) -> Result<(), Problem> {
        let verdict = match self.gates.get(queue) {
            Some(gate) => gate.admit(job),
            None if job.url.is_some() => {
                Err("it has no `deliver` table, so no use for `url`".into())
            }
            None => Ok(()),
        };
        verdict.map_err(|reason| Problem::invalid(format!("queue `{queue}`: {reason}")))
    }
}
