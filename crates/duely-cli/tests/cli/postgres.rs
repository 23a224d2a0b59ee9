//! What the command does only on PostgreSQL.

use crate::store::Store;
use duely_testbed::Postgres;

#[test]
fn the_printed_schema_is_the_one_that_duely_makes() {
    let shell = Store::without_file();
    let printed = Postgres::start();
    printed.sql(&shell.ok("schema --name timers"));
    let made = Postgres::start();
    shell.ok(&format!("stats --store {}?schema=timers", made.url()));

    // Lines that start with a backslash hold a random word.
    let tables = |server: &Postgres| -> Vec<String> {
        server.dump().lines().filter(|line| !line.starts_with('\\')).map(String::from).collect()
    };
    assert!(tables(&made).contains(&"CREATE TABLE timers.jobs (".into()));
    assert_eq!(tables(&printed), tables(&made));
    shell.run("schema --name a.b").fails(2, &["letters, digits"]);
}

#[test]
fn the_variables_of_libpq_fill_in_the_url() {
    let server = Postgres::start();
    server.sql("CREATE USER app SUPERUSER PASSWORD 'a b'");
    let shell = Store::without_file();
    let mut send = shell.command("send q x --store postgres:///postgres");
    send.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "app"), ("PGPASSWORD", "a b")]);
    let output = send.env("PGPORT", server.port().to_string()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(server.sql("SELECT count(*) FROM duely.jobs"), "1");
}
