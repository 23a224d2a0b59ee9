use crate::rig::Site;
use serde_json::{Value, json};

async fn declared(site: &Site) -> Value {
    let queue = site.start(&[]).get("/v1/queues/订单").await;
    let declared =
        queue["settings"].as_array().unwrap().iter().filter(|it| it["source"] == "declared");
    declared.map(|it| json!([it["name"], it["value"]])).collect()
}

#[tokio::test]
async fn a_setting_that_leaves_the_file_goes_away_at_the_next_start() {
    let site = Site::with_config("[queues.'订单']\nattempts = 3\nbackoff = ['1s', '${LATER}']");
    let site = site.variable("LATER", "1m");
    assert_eq!(declared(&site).await, json!([["attempts", "3"], ["backoff", "1s,1m"]]));
    site.write("duely.toml", "[queues.'订单']\nattempts = 4");
    assert_eq!(declared(&site).await, json!([["attempts", "4"]]));
}

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    let text = "\u{feff}# Orders\r\n\r\n[queues.'订单']\r\nattempts = 3\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(declared(&Site::with_config(bytes)).await, json!([["attempts", "3"]]));
    }
    let (code, printed) = Site::with_config(b"# caf\xe9").check(&[]);
    assert!(code == 2 && printed.contains("save it as UTF-8"), "{printed}");
}

#[tokio::test]
async fn a_variable_is_only_ever_text() {
    let site = Site::with_config("[[tokens]]\ntoken = '$1-$${X}-${X}'\nroles = ['read']");
    let site = site.variable("X", "'\"${Y}");
    let server = site.start(&[]);
    let request = server.request("GET", "/v1/me").bearer_auth("$1-${X}-'\"${Y}");
    assert_eq!(crate::rig::answer(request).await.0, 200);
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_any_secret() {
    let hook = "[queues.q.deliver]\nkind = 'webhook'\n";
    let robot = "kind = 'slack'\nurl = 'http://127.0.0.1/services/hush/hush/hush'";
    let relay = "[[relay]]\nurl = 'amqp://u:hush@127.0.0.1'\nfrom = 'a'\nto = 'b'\n";
    for (config, cause) in [
        ("\nstroe = 'redis://:hush@h'", "line 2: unknown key `stroe`; did you mean `store`?"),
        ("[queue.q]", "did you mean `queues`?"),
        ("store = redis://:hush@h", "line 1: "),
        ("store = 'redis://:hush@h", "line 1: "),
        ("\n\nstore = '${UNSET}hush'", "line 3: the variable UNSET is not set"),
        ("store = '${hush'", "write a variable as"),
        ("store = 'mysql://:hush@h'", "unknown scheme"),
        ("store = 'sqlite://a.db?namespce=a'", "did you mean `namespace`?"),
        ("store = 'redis://:hush@h:port'", "write each host as"),
        ("store = 'amqp://u:hush@h?heartbeat=soon'", "is not in seconds"),
        ("listen = 'hush'", "`listen` is not an address"),
        ("tokens = ['hush']", "line 1: this value is not allowed; expected a table"),
        ("[[tokens]]\ntoken = 4815162342", "line 2: this value is not allowed; expected a string"),
        ("[[tokens]]\ntoken = 'hush'", "missing field `roles`"),
        ("[[tokens]]\ntoken = 'hush'\nroles = ['sned']", "line 3: unknown variant `sned`; did you"),
        ("[[tokens]]\ntoken = 'a'\nroles = ['hush-hush']", "expected one of `send`"),
        ("[[tokens]]\ntoken = 'hush'\nroles = ['send']\nqueues = []", "list of queues is empty"),
        (&"[[tokens]]\ntoken = 'hush'\nroles = ['send']\n".repeat(2), "the same secret"),
        ("[queues.q]\nlease = '5s'\natempts = 3", "line 3: unknown setting \"atempts\"; did you"),
        ("[queues.q]\nlease = 5", "line 2: setting `lease`"),
        ("[queues.q]\nurl = 'http://127.0.0.1/hush'", "line 2: unknown setting \"url\""),
        ("[queues.'a b']", "line 1: invalid queue name"),
        ("[queues.orders.paid]\nattempts = 3", "needs quotes"),
        ("[queues.q.delivr]\nurl = 'hush'", "did you mean `deliver`?"),
        (&format!("{hook}ulr = 'hush'"), "line 3: unknown key `ulr`; did you mean `url`?"),
        (&format!("{hook}allow = 'http://127.0.0.1/hush'"), "line 3: this value is not allowed"),
        (&format!("{hook}url = 'hush'"), "line 1: delivery of queue `q`"),
        (&format!("{hook}url = 'http://127.0.0.1/hush'\ntemplate = 'no.j2'"), "no.j2"),
        (&format!("[queues.a.deliver]\n{robot}\n[queues.b.deliver]\n{robot}"), "the same robot"),
        (&format!("store = 'amqp://h'\n[queues.a.deliver]\n{robot}"), "queue `a`: a robot, or"),
        ("store = 'amqp://u:hush@h'\n[queues.q]\nrate = '1/1s'", "the setting `rate`"),
        (&format!("store = 'amqps://u:hush@h'\n{relay}"), "`store` is RabbitMQ"),
        (&format!("{hook}url = 'http://127.0.0.1/'\nheaders.'x-key: hush' = ''"), "not valid"),
        (&relay.repeat(2), "line 5: `from` names the queue of another relay"),
    ] {
        let (code, printed) = Site::with_config(config).check(&[]);
        assert!(code == 2 && printed.contains(cause), "{config}\n{printed}");
        assert!(!printed.contains("hush") && !printed.contains("4815162342"), "{printed}");
    }
    let (code, printed) = Site::new().check(&["--config", "absent.toml"]);
    assert!(code == 2 && printed.contains("cannot read absent.toml"), "{printed}");
}

#[test]
fn checking_opens_no_store() {
    let site = Site::new();
    assert_eq!(site.check(&[]).0, 0);
    assert_eq!(site.folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn on_rabbitmq_a_webhook_passes_the_check_unless_it_needs_keys() {
    let hook = "[queues.q.deliver]\nkind = 'webhook'\nurl = 'http://127.0.0.1/a'\n";
    let store = ["--store", "amqp://127.0.0.1"];
    assert_eq!(Site::with_config(hook).check(&store).0, 0);
    let keyed = format!("{hook}to.b.url = 'http://127.0.0.1/b'");
    let (code, printed) = Site::with_config(keyed).check(&store);
    assert!(code == 2 && printed.contains("use a SQLite, PostgreSQL or Redis store"), "{printed}");
}

#[tokio::test]
async fn on_rabbitmq_the_check_refuses_each_setting_that_would_stop_the_start() {
    let broker = duely_testbed::RabbitMq::start();
    let store = ["--store", &broker.url()];
    let queue = duely::Duely::connect(broker.url()).await.unwrap().queue::<()>("q");
    let examples = duely_syntax::settings::ALL.iter().map(|it| (it.name, it.example));
    let mut refused = Vec::new();
    for (name, value) in examples.chain([("timeout", "1h"), ("rate", "off")]) {
        let declared = queue.declare(duely::Settings::new().setting(name, value)).await;
        let (code, printed) =
            Site::with_config(format!("queues.q.{name} = '{value}'")).check(&store);
        match declared {
            Ok(()) => assert_eq!(code, 0, "{printed}"),
            Err(error) => {
                assert!(code == 2 && printed.contains(&format!("queue `q`: {error}")), "{printed}");
                refused.push(name);
            }
        }
    }
    assert!(["rate", "capacity", "paused", "timeout"].iter().all(|name| refused.contains(name)));
}

#[test]
fn a_template_with_an_unknown_filter_fails_the_check() {
    let table = "kind = 'slack', url = 'http://127.0.0.1/a', template = 'x.j2'";
    let site = Site::with_config(format!("queues.q.deliver = {{ {table} }}"));
    site.write("x.j2", "{% for alert in alerts %}\n{{ alert.at | date }}{% endfor %}");
    let (code, printed) = site.check(&[]);
    assert!(code == 2 && printed.contains("unknown filter `date` (in x.j2:2)"), "{printed}");
}
