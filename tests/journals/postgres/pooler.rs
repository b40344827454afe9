//! Behind PgBouncer in transaction mode, where each transaction may get another session.

use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Admin, PostgresJournal, Url};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{client, refusal};
use crate::fixture::{charge, leave_open, send_all};
use crate::support::child::{self, Child};
use crate::support::postgres::{self, Cluster, Pooler, Schema};
use crate::support::trace::Recorder;

const DROPS_OPTIONS: &str = "ignore_startup_parameters = options";
const ONE_SESSION: &str = "default_pool_size = 1";

/// A new database with an empty schema `billing`. Its URL names no `search_path`.
async fn database() -> Option<(String, tokio_postgres::Client)> {
    let schema = Schema::new().await?;
    schema.run(&format!("CREATE DATABASE {}", schema.name)).await;
    let url = format!("{}/{}", schema.url.rsplit_once('/').unwrap().0, schema.name);
    let sql = postgres::connect(&url).await;
    sql.batch_execute("CREATE SCHEMA billing").await.unwrap();
    Some((url, sql))
}

fn in_billing(url: &str) -> String {
    format!("{url}?options=-csearch_path%3Dbilling")
}

async fn schemas_with_a_journal(sql: &tokio_postgres::Client) -> Vec<String> {
    let schemas = "SELECT schemaname::text FROM pg_tables WHERE tablename = 'onceward_format'";
    sql.query(schemas, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

#[tokio::test]
async fn everything_works_whether_the_pooler_drops_options_or_refuses_them() {
    for settings in [&[DROPS_OPTIONS][..], &[]] {
        let Some(schema) = Schema::new().await else { return };
        let (server, pooler) = (TestServer::start().await, Pooler::with(&schema.url, settings));
        let client = client(&server, &pooler.url).await;
        let charges = |count: u32| (0..count).map(|n| charge(&client, &n.to_string()));

        leave_open(&server, LoseAck, charges(20)).await;
        assert_eq!(client.recover().await.unwrap().applied(), 20);
        for result in send_all(charges(100).chain(charges(100))).await {
            assert!(result.unwrap().is_success());
        }

        assert_eq!(server.effects(), 100);
        assert_eq!(schema.count("onceward_records WHERE settled").await, 100);
        assert!(client.erase("7").await.unwrap());
        let admin = Admin::new(PostgresJournal::connect_existing(&pooler.url).await.unwrap());
        assert_eq!(admin.prune_older_than(Duration::ZERO).await.unwrap(), 100);
    }
}

#[tokio::test]
async fn options_that_a_pooler_refuses_are_not_left_out_in_silence() {
    let Some(schema) = Schema::new().await else { return };
    let pooler = Pooler::with(&schema.url, &[]);

    let error = refusal(&format!("{}%20-crole%3Dother", pooler.url)).await;

    assert!(error.contains("unsupported startup parameter"), "{error}");
}

#[tokio::test]
async fn it_neither_changes_a_shared_session_nor_minds_what_others_set() {
    let Some(schema) = Schema::new().await else { return };
    let pooler = Pooler::with(&schema.url, &[DROPS_OPTIONS, ONE_SESSION]);
    let (server, other) = (TestServer::start().await, postgres::connect(&pooler.url).await);
    let client = client(&server, &pooler.url).await;
    let settings = "SET search_path = nowhere; SET synchronous_commit = local;
        SET default_transaction_isolation = serializable";
    other.batch_execute(settings).await.unwrap();
    let session = async || -> String {
        let state = "SELECT concat_ws(' ', (SELECT count(*) FROM pg_prepared_statements),
            string_agg(name || '=' || setting, ' ' ORDER BY name)) FROM pg_settings";
        other.query_typed_one(state, &[]).await.unwrap().get(0)
    };
    let before = session().await;

    assert!(charge(&client, "a").send().await.unwrap().is_success());

    assert_eq!(schema.count("onceward_records WHERE settled").await, 1);
    assert_eq!(session().await, before);
}

#[tokio::test]
async fn a_journal_made_under_a_dropped_path_is_not_forgotten() {
    let Some((url, sql)) = database().await else { return };
    PostgresJournal::connect(&url).await.unwrap();
    let pooler = Pooler::before(&url);

    let error = refusal(&in_billing(&pooler.url)).await;

    assert!(error.contains(r#"schema "public""#), "{error}");
    assert_eq!(schemas_with_a_journal(&sql).await, ["public"]);
}

#[tokio::test]
async fn an_unused_journal_does_not_take_the_place_of_one_made_under_a_dropped_path() {
    let Some((url, _sql)) = database().await else { return };
    let (server, pooler) = (TestServer::start().await, Pooler::before(&url));
    PostgresJournal::connect(in_billing(&url)).await.unwrap();
    assert!(charge(&client(&server, &url).await, "a").send().await.unwrap().is_success());

    let error = refusal(&in_billing(&pooler.url)).await;

    assert!(error.contains(r#"one in use in schema "public""#), "{error}");
}

#[tokio::test]
async fn a_path_that_another_client_left_behind_starts_no_journal() {
    let Some((url, sql)) = database().await else { return };
    PostgresJournal::connect(&url).await.unwrap();
    let pooler = Pooler::with(&url, &[ONE_SESSION]);
    let other = postgres::connect(&pooler.url).await;
    other.batch_execute("SET search_path = billing").await.unwrap();

    assert!(refusal(&pooler.url).await.contains(r#"schema "public""#));

    assert_eq!(schemas_with_a_journal(&sql).await, ["public"]);
}

#[tokio::test]
async fn a_second_journal_in_a_database_is_created_with_a_warning() {
    let Some((url, _)) = database().await else { return };
    assert_eq!(warnings(&in_billing(&url)).await, [""; 0]);

    let warnings = warnings(&url).await;

    assert!(matches!(&warnings[..], [only] if only.contains(r#""billing""#)), "{warnings:?}");
}

#[tokio::test]
async fn fsync_off_brings_a_warning_except_on_neon() {
    let Some(cluster) = Cluster::new() else { return };
    let sql = postgres::connect(&cluster.url()).await;
    sql.batch_execute("ALTER SYSTEM SET fsync = off").await.unwrap();
    cluster.crash();
    cluster.start();
    let as_neon = format!("{}?options=-cneon.timeline_id%3D1", cluster.url());

    assert_eq!(warnings(&as_neon).await, [""; 0]);
    let warnings = warnings(&cluster.url()).await;
    assert!(matches!(&warnings[..], [only] if only.contains("fsync off")), "{warnings:?}");
}

#[tokio::test]
async fn options_are_left_out_for_a_proxy_that_refuses_them_as_rds_proxy_does() {
    const REFUSAL: &str = "SFATAL\0C0A000\0MFeature not supported: RDS Proxy currently doesn’t \
        support command-line options.\0\0";
    async fn relay(mut client: TcpStream, port: u16) -> io::Result<()> {
        let length = client.read_u32().await?;
        let mut startup = vec![0; length as usize - 4];
        client.read_exact(&mut startup).await?;
        if String::from_utf8_lossy(&startup).contains("\0options\0") {
            let length = (REFUSAL.len() as u32 + 4).to_be_bytes();
            return client.write_all(&[b"E", &length[..], REFUSAL.as_bytes()].concat()).await;
        }
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        server.write_all(&[&length.to_be_bytes(), &startup[..]].concat()).await?;
        io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
    let Some(schema) = Schema::new().await else { return };
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut url = Url::parse(&format!("{}&sslmode=disable", schema.url)).unwrap();
    let port = url.port().unwrap();
    url.set_port(Some(proxy.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = proxy.accept().await {
            tokio::spawn(relay(client, port));
        }
    });
    let server = TestServer::start().await;

    assert!(charge(&client(&server, url.as_str()).await, "a").send().await.unwrap().is_success());

    assert_eq!(schema.count("onceward_records WHERE settled").await, 1);
}

/// What a process logs as it connects.
async fn warnings(url: &str) -> Vec<String> {
    Child::spawn("postgres::pooler::connect_as_child", &url).report().await
}

#[tokio::test]
#[ignore = "a child process"]
async fn connect_as_child() {
    let Some(url) = child::job::<String>() else { return };
    let recorder = Recorder::install();
    PostgresJournal::connect(url).await.unwrap();
    let entries = recorder.entries();
    let ours = entries.iter().filter(|entry| entry.target.starts_with("onceward"));
    child::report(&ours.map(|entry| entry.field("message")).collect::<Vec<_>>());
}
