//! Creating, finding and refusing the tables.

use std::time::{Duration, Instant, UNIX_EPOCH};

use futures_util::future::join_all;
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Admin, ErrorKind, Finding, Outcome, PostgresJournal, Url};

use super::proxy::Proxy;
use super::{client, refusal};
use crate::fixture::{assert_ends, charge, eventually, leave_open, status};
use crate::support::clients;
use crate::support::postgres::Schema;

const SESSIONS: &str = "pg_stat_activity WHERE usename = current_schema";

/// The URL of a new role that may use the schema, and has these settings.
async fn role(schema: &Schema, settings: &[&str]) -> String {
    let name = &schema.name;
    schema.run(&format!("CREATE ROLE {name} LOGIN PASSWORD 'p@ss/w?rd'")).await;
    schema.run(&format!("GRANT USAGE ON SCHEMA {name} TO {name}")).await;
    for setting in settings {
        schema.run(&format!("ALTER ROLE {name} SET {setting}")).await;
    }
    let mut url = Url::parse(&schema.url).unwrap();
    url.set_username(name).unwrap();
    url.set_password(Some("p@ss/w?rd")).unwrap();
    url.into()
}

/// Runs the published schema and the grants in its header.
async fn migrate(schema: &Schema) {
    schema.run(PostgresJournal::SCHEMA).await;
    for grant in PostgresJournal::SCHEMA.lines().filter_map(|line| line.strip_prefix("--   ")) {
        schema.run(&grant.replace("TO app", &format!("TO {}", schema.name))).await;
    }
}

async fn tables(schema: &Schema) -> i64 {
    schema.count("pg_tables WHERE schemaname = current_schema").await
}

#[tokio::test]
async fn many_may_start_at_once() {
    for isolation in ["read%5C%20committed", "serializable"] {
        let Some(schema) = Schema::new().await else { return };
        let url = format!("{}%20-cdefault_transaction_isolation%3D{isolation}", schema.url);

        for started in join_all((0..16).map(|_| PostgresJournal::connect(&url))).await {
            started.unwrap();
        }

        assert_eq!(schema.count("onceward_format").await, 1);
    }
}

#[tokio::test]
async fn connect_existing_creates_nothing() {
    let Some(schema) = Schema::new().await else { return };

    let error = PostgresJournal::connect_existing(&schema.url).await.unwrap_err();

    assert!(error.to_string().contains("no journal"), "{error}");
    assert_eq!(tables(&schema).await, 0);
    schema.open().await;
    PostgresJournal::connect_existing(format!(" {}\n", schema.url)).await.unwrap();
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let Some(schema) = Schema::new().await else { return };
    schema.run("CREATE TABLE onceward_format AS SELECT 3 AS version").await;

    assert!(refusal(&schema.url).await.contains("format 3, from a newer release"));

    assert_eq!(tables(&schema).await, 1);
    assert_eq!(schema.count("onceward_format WHERE version <> 3").await, 0);
}

#[tokio::test]
async fn it_runs_on_the_published_schema_without_ddl_rights() {
    let Some(schema) = Schema::new().await else { return };
    let (server, url) = (TestServer::start().await, role(&schema, &[]).await);
    assert!(refusal(&url).await.contains("PostgresJournal::SCHEMA"));

    migrate(&schema).await;

    let client = client(&server, &url).await;
    leave_open(&server, LoseAck, [charge(&client, "a")]).await;
    assert_eq!(client.recover().await.unwrap().applied(), 1);
    assert!(client.erase("a").await.unwrap());
    let admin = Admin::new(PostgresJournal::connect_existing(&url).await.unwrap());
    assert_eq!(admin.prune_older_than(Duration::ZERO).await.unwrap(), 1);
}

#[tokio::test]
async fn only_the_settling_of_a_keyed_success_skips_the_sync() {
    for (default, synced) in [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")] {
        assert_commits(default, synced).await;
    }
}

async fn assert_commits(default: &str, synced: &str) {
    let Some(schema) = Schema::new().await else { return };
    let url = role(&schema, &[&format!("synchronous_commit = {default}")]).await;
    migrate(&schema).await;
    // A deferred trigger runs as the commit begins.
    let spy = "CREATE TABLE commits (n serial, what text);
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
            INSERT INTO commits (what) VALUES (TG_OP || ' ' || current_setting('synchronous_commit'));
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT OR UPDATE OR DELETE ON onceward_records
            DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy()";
    schema.run(spy).await;
    let server = TestServer::start().await;
    let client = client(&server, &format!("{url}&pool_max_conns=1")).await;

    assert!(charge(&client, "a").send().await.unwrap().is_success());
    assert!(client.put("/plan").operation("b").send().await.unwrap().is_success());
    server.answer(onceward::StatusCode::UNAUTHORIZED, serde_json::Value::Null);
    assert!(!charge(&client, "c").send().await.unwrap().is_success());

    let commits = "SELECT string_agg(what, ', ' ORDER BY n) FROM commits";
    let commits: String = schema.sql.query_one(commits, &[]).await.unwrap().get(0);
    let expected = "INSERT on, UPDATE off, INSERT on, UPDATE on, INSERT on, DELETE on";
    assert_eq!(commits, expected.replace("on", synced));
}

#[tokio::test]
async fn calls_wait_for_the_connections_that_a_role_may_have() {
    let Some(schema) = Schema::new().await else { return };
    let url = role(&schema, &[]).await;
    migrate(&schema).await;
    schema.run(&format!("ALTER ROLE {} CONNECTION LIMIT 2", schema.name)).await;
    let (server, proxy) = (TestServer::start().await, Proxy::to(&url).await);
    let (client, started) = (client(&server, &proxy.url).await, Instant::now());

    // Large bodies do not share a transaction, so each asks for a connection.
    let call = |n: usize| charge(&client, &n.to_string()).body(vec![b'x'; n % 2 * 100_000]).send();
    for result in join_all((0..60).map(call)).await {
        assert!(result.unwrap().is_success());
    }

    assert_eq!(server.effects(), 60);
    assert_eq!(schema.count("onceward_records WHERE settled").await, 60);
    // Those that worked, and at most one a second that was refused.
    let logins = proxy.connections() as u64;
    assert!(logins <= 4 + started.elapsed().as_secs(), "{logins} logins");
    // Another process can then have one.
    eventually(async || schema.count(SESSIONS).await < 2).await;
}

#[tokio::test]
async fn what_psql_takes_is_taken() {
    let Some(schema) = Schema::new().await else { return };
    let server = TestServer::start().await;
    let parameters = "keepalives_count=3&gssencmode=disable&client_encoding=LATIN1&sslsni=1\
        &target_session_attrs=primary";
    let client = client(&server, &format!("{}&{parameters}", schema.url)).await;

    assert!(charge(&client, "größe/€").send().await.unwrap().is_success());

    assert_eq!(schema.count("onceward_records WHERE name = 'größe/€'").await, 1);
}

#[tokio::test]
async fn racing_callers_succeed_where_the_default_is_serializable() {
    let Some(schema) = Schema::new().await else { return };
    let url = role(&schema, &["default_transaction_isolation = serializable"]).await;
    migrate(&schema).await;
    let server = TestServer::start().await;
    let client = client(&server, &format!("{url}&pool_max_conns=6")).await;

    for result in join_all((0..120).map(|n| charge(&client, &(n / 12).to_string()).send())).await {
        assert!(result.unwrap().is_success());
    }

    assert_eq!(server.effects(), 10);
    assert!(schema.count(SESSIONS).await <= 6);
}

#[tokio::test]
async fn ages_go_by_the_databases_clock() {
    let Some(schema) = Schema::new().await else { return };
    schema.open().await;
    // With the catalog last on the path, this function is the database's clock.
    let clock = "CREATE TABLE clock AS SELECT timestamptz '2001-09-09 01:46:40Z' AS time;
        CREATE FUNCTION now() RETURNS timestamptz STABLE LANGUAGE sql AS 'SELECT time FROM clock'";
    schema.run(clock).await;
    let server = TestServer::start().await;
    let client = client(&server, &format!("{},pg_catalog", schema.url)).await;
    leave_open(&server, LoseAck, [charge(&client, "a")]).await;

    let operation = status(&client, "a").await;
    assert_eq!(operation.created_at(), UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    assert!(operation.is_resumable());

    schema.run("UPDATE clock SET time = time + interval '24 hours'").await;
    assert_ends(charge(&client, "a").send().await, ErrorKind::Expired, Outcome::Unknown);
}

#[tokio::test]
async fn a_claim_that_the_database_refuses_sends_nothing() {
    let Some(schema) = Schema::new().await else { return };
    let url = role(&schema, &["default_transaction_read_only = on"]).await;
    migrate(&schema).await;
    let server = TestServer::start().await;
    let client = client(&server, &url).await;

    assert_ends(client.post("/charges").send().await, ErrorKind::Journal, Outcome::NotApplied);
    assert_ends(charge(&client, "a").send().await, ErrorKind::Journal, Outcome::Unknown);
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn no_password_is_shown() {
    let Some(schema) = Schema::new().await else { return };
    let mut url = Url::parse(&schema.url).unwrap();
    let shown = format!("{:?}", schema.open().await);
    assert!(url.password().is_none_or(|password| !shown.contains(password)), "{shown}");

    url.set_password(Some("hunter2")).unwrap();
    let error = refusal(url.as_str()).await;
    assert!(error.contains("authentication failed") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_bad_url_is_explained_and_never_quoted() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap().to_string();
    for (url, cause) in [
        ("", "must begin with postgres://"),
        ("host=HOST password=my hunter2", "must begin with postgres://"),
        ("host=HOST password=hunter2 sslcrl=a.pem", "unknown option `sslcrl`"),
        ("mysql://app:hunter2@HOST/shop", "must begin with postgres://"),
        ("postgres://app:p@hunter2@HOST/shop", "write @ as %40"),
        ("postgres://app:p/hunter2@HOST/shop", "/ as %2F"),
        ("postgres://HOST?user=a@b&password=hunter2", "write @ as %40"),
        ("postgres://127.0.0.1:hunter2/shop", "`port`"),
        ("postgres://app:hunter2@HOST/shop?sslmode=yes", "sslmode must be"),
        ("postgres://app:hunter2@HOST/shop?sslmod=require", "unknown option `sslmod`"),
        ("postgres://app:hunter2@HOST/shop?pool_max_conns=0", "pool_max_conns must be"),
        ("postgres://app:hunter2@HOST/shop?gssencmode=require", "gssencmode must be"),
        ("postgres://app:hunter2@HOST/shop?sslsni=no", "sslsni must be"),
        ("postgres://app:hunter2@HOST/shop?sslcert=a.pem", "go together"),
        ("postgres://app:hunter2@HOST/shop?sslrootcert=no%20such.pem", "\"no such.pem\""),
    ] {
        let error = refusal(&url.replace("HOST", &host)).await;
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[tokio::test]
async fn default_privileges_give_nothing_to_an_anonymous_role() {
    let Some(schema) = Schema::new().await else { return };
    role(&schema, &[]).await;
    let name = &schema.name;
    let defaults = format!(
        "CREATE ROLE anon;
         ALTER DEFAULT PRIVILEGES IN SCHEMA {name} GRANT ALL ON TABLES TO anon, PUBLIC, {name}"
    );
    schema.run(&defaults).await;

    schema.open().await;

    let open_to = |role| {
        format!(
            "pg_tables WHERE schemaname = current_schema
             AND has_table_privilege({role}, schemaname || '.' || tablename, 'SELECT, INSERT')"
        )
    };
    assert_eq!(schema.count(&open_to("'anon'")).await, 0);
    assert_eq!(schema.count(&open_to("current_schema")).await, tables(&schema).await);
}

#[tokio::test]
async fn a_journal_and_an_outbox_work_on_one_connection() {
    for other_url in ["", "&application_name=outbox"] {
        let Some(schema) = Schema::new().await else { return };
        let (server, url, name) =
            (TestServer::start().await, role(&schema, &[]).await, &schema.name);
        let limit = format!(
            "GRANT CREATE ON SCHEMA {name} TO {name}; ALTER ROLE {name} CONNECTION LIMIT 1"
        );
        schema.run(&limit).await;
        let client = client(&server, &url).await;
        let outbox = onceward::Outbox::postgres(format!("{url}{other_url}")).await.unwrap();

        for round in 1..=3 {
            let row = charge(&client, &round.to_string()).queue().encode().unwrap();
            // A connection that has just been dropped may still fail one statement.
            eventually(async || outbox.push(row.clone()).await.is_ok()).await;
            eventually(async || {
                client.worker(outbox.clone()).without_handler().drain().await.is_ok()
            })
            .await;
            assert_eq!(server.effects(), round);
            schema.run(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {SESSIONS}")).await;
        }
    }
}

#[tokio::test]
async fn a_name_that_the_databases_encoding_lacks_is_refused_with_that_cause() {
    let Some(schema) = Schema::new().await else { return };
    let name = &schema.name;
    schema
        .run(&format!("CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"))
        .await;
    let mut url = Url::parse(&schema.url).unwrap();
    url.set_query(None);
    url.set_path(name);
    let server = TestServer::start().await;
    let client = client(&server, url.as_str()).await;

    let error = charge(&client, "gift/Łukasz").send().await.unwrap_err();

    assert!(error.to_string().contains(r#"no equivalent in encoding "LATIN1""#), "{error}");
    assert!(charge(&client, "gift/José").send().await.unwrap().is_success());
    assert_eq!(server.requests().len(), 1);

    // Only names are limited, and not what is said of them.
    let note = "Łukasz looked 🔍";
    leave_open(&server, LoseAck, [charge(&client, "a")]).await;
    let seen = status(&client, "a").await.revision();
    client.resolve("a", seen, Finding::applied(note)).await.unwrap();
    assert_eq!(status(&client, "a").await.note(), Some(note));
}

#[test]
fn it_outlives_the_runtime_that_opened_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let Some(schema) = runtime().block_on(Schema::new()) else { return };
    let journal = runtime().block_on(schema.open());

    runtime().block_on(async {
        let server = TestServer::start().await;
        let client = clients::keyed(server.url()).journal(journal).build().unwrap();
        assert!(charge(&client, "a").send().await.unwrap().is_success());
    });
}
