//! Finding Duely's tables, and making them if there are none.

use super::session::Session;
use super::statement::{Round, Statement, get, number};
use super::transaction::{Transaction, hash};
use super::url::{DEFAULT_SCHEMA, check_schema};
use crate::{Error, ErrorKind, Result};

const OLDEST_SERVER: u64 = 14;

/// The SQL that makes Duely's tables on PostgreSQL, for a program that may not make them itself.
///
/// `schema` is the URL's `?schema=`, if it has one.
///
/// ```
/// let sql = duely::postgres_schema(Some("timers"))?;
/// assert!(sql.contains(r#"CREATE TABLE "timers".jobs"#));
/// # Ok::<(), duely::Error>(())
/// ```
pub fn postgres_schema(schema: Option<&str>) -> Result<String> {
    let schema = schema.unwrap_or(DEFAULT_SCHEMA);
    check_schema(schema)?;
    Ok(format!(
        "CREATE SCHEMA IF NOT EXISTS \"{schema}\";

{}
-- A user who does not own the tables needs these:
-- GRANT USAGE ON SCHEMA \"{schema}\" TO app;
-- GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA \"{schema}\" TO app;
",
        tables_in(schema)
    ))
}

fn tables_in(schema: &str) -> String {
    include_str!("schema.sql").replace(" duely.", &format!(" \"{schema}\"."))
}

/// Checks the server and the format, after making the tables if they are not there.
pub(super) fn prepare(session: &mut Session) -> Result<()> {
    let schema = session.target.schema.clone();
    let look = Statement::new(
        "SELECT current_setting('server_version_num')::int / 10000,
                current_setting('server_encoding'),
                EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'duely_format')",
    );
    let rows = session.query(&look.text(&*schema))?;
    let row = rows.first().ok_or_else(|| Error::damaged("catalog"))?;
    check_server(number(row, 0)?, get(row, 1)?)?;
    if !get::<bool>(row, 2)? {
        create(session, &schema)?;
    }
    Transaction::new(session).begin(&Round::default(), None).map(drop)
}

fn check_server(version: u64, encoding: &str) -> Result<()> {
    let message = if version < OLDEST_SERVER {
        format!("it is PostgreSQL {version}, and Duely needs {OLDEST_SERVER} or later")
    } else if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        format!("its encoding is {encoding}, and Duely needs a database in UTF8")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Store, message))
}

/// Of several processes that start together, one makes the tables and the others wait for it.
fn create(session: &mut Session, schema: &str) -> Result<()> {
    // `CREATE SCHEMA IF NOT EXISTS` would ask for a privilege even when there is nothing to create.
    let create = format!(
        "DO $create$ BEGIN
           IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
             CREATE SCHEMA \"{schema}\";
           END IF;
           IF NOT EXISTS (SELECT FROM pg_tables
                          WHERE schemaname = '{schema}' AND tablename = 'duely_format') THEN
             {}
           END IF;
         END $create$",
        tables_in(schema)
    );
    let statements = [
        Statement::new("BEGIN ISOLATION LEVEL READ COMMITTED"),
        Statement::new("SELECT FROM pg_advisory_xact_lock($1)")
            .number(hash(&format!("duely {schema}"))),
        Statement::new(create),
        Statement::new("COMMIT"),
    ];
    session.round(&statements).map(drop).map_err(|failure| failure.error)
}
