//! URLs, logins, privileges and certificates.

use crate::prelude::*;
use duely_testbed::{Certificates, Postgres, free_port};

fn url_of(server: &Postgres, login: &str) -> String {
    server.url().replace("postgres@", &format!("{login}@"))
}

/// Sends a job, and takes it out again.
async fn works(url: &str) {
    let fixture = Clocked::open(url).await;
    fixture.send("a").await;
    assert_eq!(fixture.drain().await, "a");
}

#[test]
fn a_bad_url_says_what_is_wrong_and_hides_its_password() {
    for (rest, cause) in [
        ("host/db?shema=jobs", "did you mean `schema`?"),
        ("host/db?schema=a%22b", "letters, digits"),
        ("host:port/db", "`port`"),
        ("a:1,b:2,c:3/db?port=1,2", "one for each"),
        ("host/db?sslmode=required", "did you mean `require`?"),
        ("host/db?sslmode=verify-ca", "`sslrootcert`"),
        ("host/db?sslmode=require&sslrootcert=system", "verify-full"),
        ("host/db?sslrootcert=absent.pem", "absent.pem"),
        ("host/db?sslcert=cert.pem", "`sslkey`"),
        ("host/db?target_session_attrs=standby", "the primary"),
        ("host/db?connections=0", "from 1 to 100"),
        ("host/db?connect_timeout=soon", "`connect_timeout`"),
    ] {
        let checked = Duely::check_url(format!("postgres://me:s3cret@{rest}"));
        let error = refused(checked, ErrorKind::Invalid, &["bad store URL", cause]);
        assert!(!error.to_string().contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_failed_login_names_its_cause() {
    let server = Postgres::start();
    server.sql("CREATE USER app PASSWORD 's3cret'");
    server.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let in_database = |name: &str| format!("{}?dbname={name}", server.url());
    for (url, kind, cause) in [
        (url_of(&server, "app:s3cre"), ErrorKind::Store, "password authentication failed"),
        (url_of(&server, "app"), ErrorKind::Store, "password missing"),
        (in_database("absent"), ErrorKind::Store, r#"database "absent" does not exist"#),
        (in_database("latin"), ErrorKind::Store, "needs a database in UTF8"),
        (format!("{}?sslmode=require", server.url()), ErrorKind::Store, "does not support TLS"),
        (Postgres::url_at(free_port()), ErrorKind::Unavailable, "refused"),
    ] {
        let error = refused(Duely::connect(url).await, kind, &["cannot open postgres://", cause]);
        assert!(!error.to_string().contains("s3cre"), "{error}");
    }
}

#[tokio::test]
async fn a_user_needs_only_a_schema_or_the_right_to_make_one() {
    let server = Postgres::start();
    server.sql("CREATE USER app PASSWORD 'p@ss/word'; CREATE SCHEMA mine AUTHORIZATION app");
    let url = url_of(&server, "app:p%40ss%2Fword");
    let words = ["permission denied for database", "CREATE", "`duely schema`"];
    refused(Duely::connect(&url).await, ErrorKind::Store, &words);

    works(&format!("{url}?schema=mine")).await;
    server.sql("GRANT CREATE ON DATABASE postgres TO app");
    works(&url).await;
    crate::doctor::says(&Fixture::open(&url).await.duely, "snapshots", Level::Ok, "No old").await;
}

#[tokio::test]
async fn the_printed_schema_and_its_grants_serve_a_user_who_may_create_nothing() {
    let server = Postgres::start();
    let sql = postgres_schema(Some("Shop-jobs")).expect("a good name");
    server.sql(&format!("CREATE USER app PASSWORD 'a'; {sql}"));
    let url = format!("{}?schema=Shop-jobs", url_of(&server, "app:a"));
    let grants: Vec<_> = sql.lines().filter_map(|line| line.strip_prefix("-- GRANT")).collect();
    for (grant, lacking) in grants.iter().zip(["for schema Shop-jobs", "for table"]) {
        refused(Duely::connect(&url).await, ErrorKind::Store, &["permission denied", lacking]);
        server.sql(&format!("GRANT{grant}"));
    }
    works(&url).await;
}

#[tokio::test]
async fn each_sslmode_checks_what_libpq_does() {
    let certificates = Certificates::make();
    let server = Postgres::start_with_tls(&certificates);
    server.sql("CREATE USER app SUPERUSER PASSWORD 'a'");
    let ca = certificates.path("ca.pem");
    let strangers = Certificates::make();
    let other_ca = strangers.path("ca.pem");
    let url = |options: &str| format!("{}?{options}", url_of(&server, "app:a"));
    let other_name = "host=other.test&hostaddr=127.0.0.1";

    let with_default = Fixture::open(&url("application_name=default")).await;
    let is_encrypted = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                        WHERE application_name = 'default'";
    assert_eq!(server.sql(is_encrypted), "t");
    drop(with_default);

    for options in [
        "sslmode=disable".into(),
        "sslmode=require&channel_binding=require".into(),
        format!("sslmode=verify-ca&sslrootcert={ca}&{other_name}"),
        format!("sslmode=verify-full&sslrootcert={ca}"),
    ] {
        works(&url(&options)).await;
    }
    for (options, cause) in [
        ("sslmode=verify-full".into(), "?sslrootcert="),
        (format!("sslmode=require&sslrootcert={other_ca}"), "its certificate"),
        (format!("sslmode=verify-full&sslrootcert={ca}&{other_name}"), "not valid for name"),
    ] {
        refused(Duely::connect(url(&options)).await, ErrorKind::Store, &[cause]);
    }
}
