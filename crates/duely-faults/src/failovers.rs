//! Notices each failover in a cluster, whether or not a fault was meant to cause it.

use crate::history::{Event, Log};
use crate::servers::{Servers, primary};
use crate::time::{Micros, SECOND, now};
use crate::workload::QueueKind;
use duely_testbed::Redis;

/// How far a replica can lag, when its link is silenced and then cut.
const LAG: Micros = 3 * SECOND;

/// Which node was each queue's primary at the last look. Only a cluster has any.
pub(crate) struct Failovers<'a> {
    servers: &'a Servers,
    primaries: Vec<(QueueKind, &'a Redis)>,
    looked: Micros,
}

impl<'a> Failovers<'a> {
    /// Waits until a cluster could survive another fault, and then looks.
    pub(crate) fn watch(servers: &'a Servers) -> Self {
        let mut primaries = Vec::new();
        if let Some(cluster) = servers.cluster() {
            cluster.wait_until_whole();
            for &kind in QueueKind::all(false) {
                primaries.push((kind, primary(cluster, kind)));
            }
        }
        Self { servers, primaries, looked: now() }
    }

    /// Looks again, and writes down each queue whose primary has been replaced since the last look.
    pub(crate) fn note(&mut self, log: &Log) {
        let before = std::mem::replace(self, Self::watch(self.servers));
        for (kind, node) in before.primaries {
            if !node.is_primary() {
                log.write([Event::Failover { kind, from: before.looked - LAG, to: self.looked }]);
            }
        }
    }
}
