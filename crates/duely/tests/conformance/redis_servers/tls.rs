//! Which certificates are trusted.

use super::*;
use duely_testbed::{Certificates, free_port};

/// The lines that make a server speak TLS on a port.
fn tls_config(files: &Certificates, port: u16) -> String {
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|file| files.path(file));
    format!(
        "tls-port {port}\ntls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}\n\
         tls-replication yes\ntls-cluster yes\n"
    )
}

/// A server that asks its clients for no certificate, and a URL of it that trusts `ca.pem`.
fn server_with(files: &Certificates) -> (Redis, String) {
    let port = free_port();
    let server = Redis::member(&(tls_config(files, port) + "tls-auth-clients no\n"));
    (server, format!("rediss://127.0.0.1:{port}?ca={}", files.path("ca.pem")))
}

/// A server, a sentinel of it and a cluster. The last two announce the address 127.0.0.1.
struct Layouts {
    _servers: [Redis; 3],
    /// One for each, with the client's certificate and without `ca`.
    urls: [String; 3],
}

impl Layouts {
    fn start(files: &Certificates, host: &str) -> Self {
        let [single, sentinel, cluster, bus] = [(); 4].map(|()| free_port());
        let node =
            format!("cluster-enabled yes\ncluster-port {bus}\ncluster-announce-ip 127.0.0.1\n");
        let servers = [
            Redis::member(&tls_config(files, single)),
            Redis::sentinel_of(single, &tls_config(files, sentinel)),
            Redis::member(&(tls_config(files, cluster) + &node)),
        ];
        make_cluster_of_one(&servers[2]);
        let client = format!("cert={}&key={}", files.path("cert.pem"), files.path("key.pem"));
        let urls = [
            format!("rediss://{host}:{single}?{client}"),
            format!("valkeys+sentinel://{host}:{sentinel}/duely?{client}"),
            format!("rediss+cluster://{host}:{cluster}?{client}"),
        ];
        Self { _servers: servers, urls }
    }
}

#[tokio::test]
async fn tls_works_in_every_layout_and_trusts_only_the_named_authority() {
    let ours = Certificates::make();
    let foreign = Certificates::make();
    let layouts = Layouts::start(&ours, "127.0.0.1");
    for url in &layouts.urls {
        carries_a_job(&format!("{url}&ca={}", ours.path("ca.pem"))).await;
        refused(Duely::connect(url).await, ErrorKind::Store, &["unknown authority", "?ca="]);
        let result = Duely::connect(format!("{url}&ca={}", foreign.path("ca.pem"))).await;
        refused(result, ErrorKind::Store, &["certificate"]);
    }
}

#[tokio::test]
async fn a_node_that_is_announced_by_address_may_prove_the_name_in_the_url() {
    let files = Certificates::make_for("DNS:localhost");
    let layouts = Layouts::start(&files, "localhost");
    for url in &layouts.urls {
        let url = format!("{url}&ca={}", files.path("ca.pem"));
        carries_a_job(&url).await;
        let by_address = url.replace("localhost", "127.0.0.1");
        refused(Duely::connect(by_address).await, ErrorKind::Store, &["not valid for name"]);
    }
}

#[tokio::test]
async fn a_primary_with_a_certificate_for_some_other_name_is_refused() {
    let files = Certificates::make_for("DNS:other.test");
    let primary = free_port();
    let _primary = Redis::member(&(tls_config(&files, primary) + "tls-auth-clients no\n"));
    // The same authority now vouches for the sentinel under its true name.
    files.openssl(
        "req -x509 -key key.pem -subj /CN=sentinel -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    );
    let port = free_port();
    let _sentinel =
        Redis::sentinel_of(primary, &(tls_config(&files, port) + "tls-auth-clients no\n"));
    let url = format!("rediss+sentinel://localhost:{port}/duely?ca={}", files.path("ca.pem"));
    refused(Duely::connect(url).await, ErrorKind::Store, &["primary", "not valid for name"]);
}

#[tokio::test]
async fn a_self_signed_certificate_is_trusted_when_ca_names_that_very_one() {
    for arguments in [
        "",
        "-addext subjectAltName=IP:127.0.0.1",
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let files = Certificates::self_signed(arguments);
        let (_server, url) = server_with(&files);
        carries_a_job(&url).await;

        let (without_ca, _) = url.split_once('?').unwrap();
        refused(Duely::connect(without_ca).await, ErrorKind::Store, &["certificate", "?ca="]);
        let lookalike = Certificates::self_signed(arguments);
        let result = Duely::connect(format!("{without_ca}?ca={}", lookalike.path("ca.pem"))).await;
        refused(result, ErrorKind::Store, &["certificate"]);
    }
}

#[tokio::test]
async fn a_self_signed_certificate_is_refused_if_it_has_expired_or_names_another_host() {
    let elsewhere = Certificates::self_signed("-addext subjectAltName=DNS:redis.test");
    let expired = Certificates::self_signed("");
    expired.openssl("x509 -in ca.pem -signkey key.pem -days -1 -out cert.pem");
    expired.openssl("x509 -in cert.pem -out ca.pem");
    for (files, cause) in [(elsewhere, "not valid for name"), (expired, "xpired")] {
        let (_server, url) = server_with(&files);
        refused(Duely::connect(url).await, ErrorKind::Store, &[cause]);
    }
}
