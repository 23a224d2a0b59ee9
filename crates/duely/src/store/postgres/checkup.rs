//! What `doctor` says of the server.

use super::session::Session;
use super::statement::{Statement, get, number};
use crate::model::finding::size;
use crate::{Error, Finding, Result};
use duely_syntax::format_duration;
use std::time::Duration;
use tokio_postgres::Row;

/// A snapshot holds vacuum back once it is this old, or this many transactions behind.
const OLD_SECONDS: u64 = 300;
const OLD_TRANSACTIONS: u64 = 100_000;
/// Fewer dead rows than this are no burden, whatever their share.
const MANY_DEAD_ROWS: u64 = 100_000;

pub(super) fn examine(session: &mut Session) -> Result<Vec<Finding>> {
    // A connection that lay idle may have died, and a new one shows that the login still works.
    session.disconnect();
    let version = one_row(session, Statement::new("SHOW server_version"))?;
    Ok(vec![
        Finding::ok("version", format!("PostgreSQL {}.", get::<&str>(&version, 0)?)),
        persistence(session)?,
        replicas(session)?,
        snapshots(session)?,
        vacuum(session)?,
    ])
}

fn one_row(session: &mut Session, select: Statement) -> Result<Row> {
    session.query(&select)?.pop().ok_or_else(|| Error::damaged("catalog"))
}

fn persistence(session: &mut Session) -> Result<Finding> {
    let row = one_row(session, Statement::new("SELECT current_setting('fsync')::bool"))?;
    Ok(match get(&row, 0)? {
        true => Finding::ok("persistence", "Each send is synced to disk."),
        false => Finding::warning(
            "persistence",
            "`fsync` is off, so a power cut can lose jobs or damage the database.",
            "Set `fsync = on`.",
        ),
    })
}

fn replicas(session: &mut Session) -> Result<Finding> {
    let select = "SELECT (SELECT count(*) FROM pg_stat_replication),
                         current_setting('synchronous_standby_names') <> ''
                         AND current_setting('synchronous_commit') <> 'local'";
    let row = one_row(session, Statement::new(select))?;
    Ok(match (number(&row, 0)?, get(&row, 1)?) {
        (0, false) => Finding::ok("replicas", "None follows this server."),
        (0, true) => Finding::problem(
            "replicas",
            "Each commit waits for a replica, and none is connected.",
            "Bring the replica back, or clear `synchronous_standby_names`.",
        ),
        (count, true) => Finding::ok("replicas", format!("{count} connected, and sends wait.")),
        (count, false) => Finding::warning(
            "replicas",
            format!("{count} connected, and no send waits: a failover can lose the latest jobs."),
            "If a replica may be promoted, name it in `synchronous_standby_names`.",
        ),
    })
}

/// Sessions, replicas and slots can each keep vacuum from removing the rows of finished jobs.
fn snapshots(session: &mut Session) -> Result<Finding> {
    let select = Statement::new(
        "SELECT holder, behind, seconds FROM (
           SELECT 'The session with pid ' || pid AS holder,
                  greatest(age(backend_xmin), age(backend_xid)) AS behind,
                  coalesce(extract(epoch FROM now() - xact_start), 0)::bigint AS seconds
           FROM pg_stat_activity WHERE (datname = current_database() OR datname IS NULL)
           AND backend_type IS DISTINCT FROM 'autovacuum worker'
           UNION ALL SELECT 'The replication slot ' || slot_name, age(xmin), 0
           FROM pg_replication_slots
           UNION ALL SELECT 'The prepared transaction ' || gid, age(transaction),
                            extract(epoch FROM now() - prepared)::bigint
           FROM pg_prepared_xacts WHERE database = current_database()
         ) holders WHERE behind >= $1 OR (behind > 0 AND seconds >= $2)
         ORDER BY behind DESC LIMIT 1",
    );
    let Some(row) = session.query(&select.number(OLD_TRANSACTIONS).number(OLD_SECONDS))?.pop()
    else {
        return Ok(Finding::ok("snapshots", "No old snapshot holds vacuum back."));
    };
    let since = match number(&row, 2)?.cast_signed() {
        ..=0 => String::new(),
        seconds => format!(" for {}", format_duration(Duration::from_secs(seconds as u64))),
    };
    let holder: &str = get(&row, 0)?;
    let behind = number(&row, 1)?;
    Ok(Finding::warning(
        "snapshots",
        format!("{holder} has held vacuum back{since}, over {behind} transactions."),
        "End it. Until then the rows of finished jobs stay, and queues slow down.",
    ))
}

fn vacuum(session: &mut Session) -> Result<Finding> {
    let select = Statement::new(
        "SELECT coalesce(sum(n_live_tup), 0)::bigint, coalesce(sum(n_dead_tup), 0)::bigint,
                coalesce(sum(pg_total_relation_size(relid)), 0)::bigint,
                current_setting('autovacuum')::bool
         FROM pg_stat_user_tables WHERE schemaname = $1",
    );
    let select = select.text(&*session.target.schema);
    let row = one_row(session, select)?;
    let live = number(&row, 0)?;
    let dead = number(&row, 1)?;
    let found = format!(
        "The tables take {}, with {live} live rows and {dead} dead.",
        size(number(&row, 2)?)
    );
    Ok(if !get::<bool>(&row, 3)? {
        Finding::warning("vacuum", format!("Autovacuum is off. {found}"), "Set `autovacuum = on`.")
    } else if dead >= MANY_DEAD_ROWS && dead > live {
        let advice = "If this lasts, end any old snapshot, or lower `autovacuum_naptime`.";
        Finding::warning("vacuum", found, advice)
    } else {
        Finding::ok("vacuum", found)
    })
}
