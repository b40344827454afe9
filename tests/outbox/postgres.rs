//! What is particular to PostgreSQL: roles, poolers, restarts, and the work that a statement does.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use onceward::testing::ServerFault;
use onceward::{JournalErrorKind, Outbox, Outcome, PostgresJournal, Worker};
use tokio::sync::Barrier;

use crate::fixture::{Fixture, HOUR, MOMENT, charge, eventually, in_time, row, while_running};
use crate::order::ordered;
use crate::support::clients::{DAY, JournalFile};
use crate::support::outbox::AppDatabase;
use crate::support::postgres::{Cluster, Pooler, Schema, connect};

on_store! { postgres:
    tokio_postgres_queues_in_a_transaction_that_commits_and_not_in_one_that_rolls_back,
    a_row_that_commits_late_is_not_passed_over,
    a_row_that_has_begun_keeps_its_key_when_a_lower_id_commits_later,
    queuing_waits_for_no_transaction_that_has_the_same_name_and_key,
    row_level_security_stops_a_worker_and_hides_no_row,
    a_row_that_another_transaction_has_locked_stops_no_other,
    it_works_through_pgbouncer_in_transaction_mode,
    no_attempt_rewrites_a_body,
    a_batch_of_triggers_gives_way_before_it_can_deadlock_the_app,
    a_wait_for_a_job_is_not_blamed_on_its_outcome,
    other_rows_are_recorded_between_triggers_that_hang,
    twins_in_different_lanes_are_not_leased_together,
    an_ending_is_synced_before_its_row_goes,
    a_worker_ends_when_its_password_has_changed,
    rows_move_when_journal_and_outbox_have_one_connection_between_them,
    nobody_may_queue_from_sql_until_granted_and_then_needs_nothing_else,
    one_statement_leases_renews_or_acknowledges_many_rows,
    waiting_rows_are_never_read_whatever_the_statistics_say
}

fn schema(fixture: &Fixture) -> &Schema {
    let AppDatabase::Postgres(schema) = &fixture.database else { unreachable!() };
    schema
}

async fn tokio_postgres_queues_in_a_transaction_that_commits_and_not_in_one_that_rolls_back(
    fixture: Fixture,
) {
    let (client, mut app) = (fixture.client(), connect(&schema(&fixture).url).await);
    app.batch_execute("CREATE TABLE orders (name text)").await.unwrap();
    for (name, commit) in [("abandoned", false), ("placed", true)] {
        let transaction = app.transaction().await.unwrap();
        transaction.execute("INSERT INTO orders VALUES ($1)", &[&name]).await.unwrap();
        let queued = transaction.execute(Outbox::POSTGRES_INSERT, &[&row(&client, name)]).await;
        assert_eq!(queued.unwrap(), 1);
        fixture.drain(&client).await;
        assert_eq!(fixture.requests(), 0);
        if commit { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.only().name(), fixture.server.effects()), ("placed", 1));
    assert_eq!(fixture.database.count("orders").await, 1);
}

async fn a_row_that_commits_late_is_not_passed_over(fixture: Fixture) {
    let (client, mut app) = (fixture.client(), connect(&schema(&fixture).url).await);
    let slow = app.transaction().await.unwrap();
    slow.execute(Outbox::POSTGRES_INSERT, &[&row(&client, "first")]).await.unwrap();
    while_running(fixture.worker(&client).poll_every(MOMENT), async {
        fixture.queue(&client, "second").await;
        fixture.heard.at_least(1).await;
        slow.commit().await.unwrap();
        fixture.heard.at_least(2).await;
    })
    .await;
    assert_eq!(fixture.server.effects(), 2);
}

async fn a_row_that_has_begun_keeps_its_key_when_a_lower_id_commits_later(fixture: Fixture) {
    let (client, mut app) = (fixture.client(), connect(&schema(&fixture).url).await);
    let slow = app.transaction().await.unwrap();
    slow.execute(Outbox::POSTGRES_INSERT, &[&ordered(&client, "slow", "line")]).await.unwrap();
    fixture.server.script([ServerFault::LoseRequest]);
    fixture.database.commit([ordered(&client, "quick", "line")]).await;
    fixture.drain(&client).await;
    slow.commit().await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.row_named("slow").await.waits_behind(), Some("quick"));
    fixture.drain_later(&client).await;
    assert_eq!(fixture.sent(), ["quick", "quick", "slow"]);
}

async fn queuing_waits_for_no_transaction_that_has_the_same_name_and_key(fixture: Fixture) {
    let (client, mut app) = (fixture.client(), connect(&schema(&fixture).url).await);
    let open = app.transaction().await.unwrap();
    open.execute(Outbox::POSTGRES_INSERT, &[&ordered(&client, "a", "line")]).await.unwrap();
    fixture.database.commit([ordered(&client, "a", "line")]).await;
    fixture.drain(&client).await;
    open.commit().await.unwrap();
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.len(), fixture.requests()), (1, 1));
    fixture.assert_empty().await;
}

/// A role of the schema's name that may log in, and its URL.
async fn new_role(schema: &Schema, limits: &str) -> String {
    let role = &schema.name;
    let grant = format!("GRANT USAGE ON SCHEMA {role} TO {role}");
    schema.run(&format!("CREATE ROLE {role} LOGIN PASSWORD 'p' {limits}; {grant}")).await;
    format!("postgres://{role}:p@{}", schema.url.split_once('@').unwrap().1)
}

async fn grant_all(schema: &Schema) {
    schema.run(&format!("GRANT ALL ON ALL TABLES IN SCHEMA {0} TO {0}", schema.name)).await;
}

async fn row_level_security_stops_a_worker_and_hides_no_row(fixture: Fixture) {
    let (client, url) = (fixture.client(), new_role(schema(&fixture), "").await);
    grant_all(schema(&fixture)).await;
    fixture.queue(&client, "a").await;
    fixture.database.run("ALTER TABLE onceward_outbox_jobs ENABLE ROW LEVEL SECURITY").await;
    let outbox = Outbox::postgres(url).await.unwrap();
    let errors =
        [outbox.backlog().await.map(drop), client.worker(outbox).without_handler().drain().await];
    assert!(errors.iter().all(|it| format!("{it:?}").contains("row-level security")), "{errors:?}");
}

async fn a_row_that_another_transaction_has_locked_stops_no_other(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 2).await;
    fixture
        .database
        .run("BEGIN; SELECT FROM onceward_outbox_jobs WHERE name = 'order/0' FOR UPDATE")
        .await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.only().name(), "order/1");
}

async fn it_works_through_pgbouncer_in_transaction_mode(mut fixture: Fixture) {
    let pooler = Pooler::before(&schema(&fixture).url);
    fixture.outbox = Outbox::postgres_existing(&pooler.url).await.unwrap();
    let journal = PostgresJournal::connect_existing(&pooler.url).await.unwrap();
    let client = fixture.builder().journal(journal).build().unwrap();
    fixture.server.script([ServerFault::LoseAck; 5]);
    for n in 0..40 {
        fixture.outbox.push(row(&client, &format!("order/{n}"))).await.unwrap();
    }
    assert_eq!(client.cancel(&fixture.outbox, "order/0").await.unwrap(), Outcome::NotApplied);
    let worker = fixture.worker(&client).concurrency(8).schedule([MOMENT]);
    while_running(worker, fixture.heard.at_least(40)).await;
    assert_eq!(fixture.server.effects(), 39);
    fixture.assert_empty().await;
}

async fn drop_sessions(schema: &Schema) {
    let sessions = format!("pg_stat_activity WHERE usename = '{}'", schema.name);
    schema.run(&format!("SELECT pg_terminate_backend(pid) FROM {sessions}")).await;
}

async fn a_worker_ends_when_its_password_has_changed(fixture: Fixture) {
    let schema = schema(&fixture);
    let url = new_role(schema, "").await;
    grant_all(schema).await;
    let outbox = Outbox::postgres(url).await.unwrap();
    schema.run(&format!("ALTER ROLE {} PASSWORD 'new'", schema.name)).await;
    drop_sessions(schema).await;
    let error = fixture.client().worker(outbox).without_handler().drain().await.unwrap_err();
    assert!(error.to_string().contains("password"), "{error}");
}

async fn rows_move_when_journal_and_outbox_have_one_connection_between_them(fixture: Fixture) {
    let schema = schema(&fixture);
    let url = new_role(schema, "CONNECTION LIMIT 1").await;
    grant_all(schema).await;
    let client =
        fixture.builder().journal(PostgresJournal::connect(&url).await.unwrap()).build().unwrap();
    fixture.queue_many(&client, 40).await;
    let worker = client.worker(Outbox::postgres(&url).await.unwrap()).without_handler();
    while_running(
        worker.concurrency(8).schedule([MOMENT]).poll_every(MOMENT).lease(50 * MOMENT),
        async {
            for requests in [5, 15, 25] {
                fixture.server.wait_for_requests(requests).await;
                drop_sessions(schema).await;
            }
            eventually(async || fixture.database.count("onceward_outbox_jobs").await == 0).await;
        },
    )
    .await;
    assert_eq!((fixture.server.effects(), fixture.outcomes().await.len()), (40, 40));
}

async fn nobody_may_queue_from_sql_until_granted_and_then_needs_nothing_else(fixture: Fixture) {
    let schema = schema(&fixture);
    let app = connect(&new_role(schema, "").await).await;
    let queue =
        format!("SELECT onceward_queue(name => 'a', url => '{}/charges')", fixture.server.url());
    assert!(format!("{:?}", app.batch_execute(&queue).await).contains("permission denied"));
    schema.run(&format!("GRANT EXECUTE ON FUNCTION onceward_queue TO {}", schema.name)).await;
    app.batch_execute(&queue).await.unwrap();
    app.batch_execute("SELECT FROM onceward_outbox_requests").await.unwrap_err();
    app.execute(Outbox::POSTGRES_INSERT, &[&row(&fixture.client(), "b")]).await.unwrap_err();
    fixture.drain(&fixture.client()).await;
    assert_eq!(fixture.outcomes().await, ["a applied"]);
}

/// Runs this for each outcome.
async fn on_each_outcome(fixture: &Fixture, body: &str) {
    let trigger = format!(
        "CREATE FUNCTION hear() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NULL; END $$;
         CREATE TRIGGER hear AFTER INSERT ON onceward_outcomes FOR EACH ROW EXECUTE FUNCTION hear()"
    );
    fixture.database.run(&trigger).await;
}

/// A worker whose handlers all return at once, so that their receipts share a batch.
fn in_one_batch(fixture: &Fixture, rows: usize) -> Worker {
    let (barrier, calls) = (Arc::new(Barrier::new(rows)), Arc::new(AtomicUsize::new(0)));
    fixture.worker(&fixture.client()).on_outcome(async move |_| {
        if calls.fetch_add(1, Ordering::Relaxed) < rows {
            barrier.wait().await;
        }
        Ok(())
    })
}

async fn a_batch_of_triggers_gives_way_before_it_can_deadlock_the_app(fixture: Fixture) {
    fixture.database.run("CREATE TABLE limits (of_trigger boolean, locks interval)").await;
    let note = "INSERT INTO limits VALUES (true, current_setting('lock_timeout')::interval)";
    on_each_outcome(&fixture, note).await;
    fixture.queue_many(&fixture.client(), 5).await;
    in_one_batch(&fixture, 5).drain().await.unwrap();
    assert!(fixture.database.count("limits WHERE locks = '50 ms'").await >= 2);
    fixture.queue(&fixture.client(), "alone").await;
    fixture.drain(&fixture.client()).await;
    let in_time =
        "limits WHERE locks > '0' AND locks < current_setting('deadlock_timeout')::interval";
    assert_eq!(fixture.database.count(in_time).await, 6);
}

async fn a_wait_for_a_job_is_not_blamed_on_its_outcome(fixture: Fixture) {
    let (client, app) = (fixture.client(), Arc::new(connect(&schema(&fixture).url).await));
    let holder: i32 = app.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0);
    fixture.queue(&client, "a").await;
    let in_handler = Arc::clone(&app);
    let worker = fixture.worker(&client).on_outcome(async move |_| {
        Ok(in_handler.batch_execute("BEGIN; SELECT FROM onceward_outbox_jobs FOR UPDATE").await?)
    });
    let waits = format!(
        "pg_stat_activity WHERE {holder} = ANY(pg_blocking_pids(pid)) AND query_start < now() - interval '1.2 s'"
    );
    let let_go = async {
        eventually(async || fixture.database.count(&waits).await > 0).await;
        app.batch_execute("COMMIT").await.unwrap();
    };
    tokio::join!(worker.drain(), let_go).0.unwrap();
    assert_eq!(fixture.outcomes().await, ["a applied"]);
}

async fn other_rows_are_recorded_between_triggers_that_hang(fixture: Fixture) {
    const HUNG: usize = 40;
    let (client, app) = (fixture.client(), connect(&schema(&fixture).url).await);
    fixture.database.run("CREATE TABLE orders ()").await;
    on_each_outcome(&fixture, "IF NEW.name <> 'healthy' THEN LOCK orders; END IF").await;
    app.batch_execute("BEGIN; LOCK orders").await.unwrap();
    fixture.queue_many(&client, HUNG).await;
    let unheard =
        async || fixture.database.count("onceward_outbox_jobs WHERE state = 'unheard'").await;
    while_running(in_one_batch(&fixture, HUNG), async {
        eventually(async || unheard().await > 0).await;
        fixture.outbox.push(row(&client, "healthy")).await.unwrap();
        eventually(async || fixture.outcomes().await == ["healthy applied"]).await;
        assert!(unheard().await < HUNG as i64 / 2);
        app.batch_execute("COMMIT").await.unwrap();
    })
    .await;
}

async fn twins_in_different_lanes_are_not_leased_together(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([row(&client, "a"), row(&client, "a")]).await;
    fixture.database.run("UPDATE onceward_outbox_jobs SET stage = 'urgent' WHERE id = 1").await;
    let (url, leased) = (schema(&fixture).url.clone(), Arc::new(AtomicUsize::new(0)));
    let most = Arc::clone(&leased);
    let worker = fixture.worker(&client).on_outcome(async move |_| {
        let rows = "SELECT FROM onceward_outbox_jobs WHERE leased_until > now()";
        most.fetch_max(connect(&url).await.query(rows, &[]).await?.len(), Ordering::Relaxed);
        Ok(())
    });
    worker.drain().await.unwrap();
    assert_eq!((leased.load(Ordering::Relaxed), fixture.requests()), (1, 1));
    fixture.assert_empty().await;
}

async fn an_ending_is_synced_before_its_row_goes(fixture: Fixture) {
    let log = "CREATE TABLE log (id serial, entry text);
        CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO log (entry) VALUES (CASE WHEN TG_OP = 'DELETE' THEN 'removed'
                WHEN current_setting('synchronous_commit') = 'off' THEN 'relaxed' ELSE 'synced' END);
            RETURN NULL;
        END $$;
        CREATE TRIGGER log AFTER INSERT OR UPDATE ON onceward_records FOR EACH ROW EXECUTE FUNCTION log();
        CREATE TRIGGER log AFTER DELETE ON onceward_outbox_jobs FOR EACH ROW EXECUTE FUNCTION log()";
    fixture.database.run(log).await;
    fixture.queue(&fixture.client(), "a").await;
    fixture.drain(&fixture.client()).await;
    let log = fixture.database.texts("SELECT entry FROM log ORDER BY id").await;
    assert_eq!(log, ["synced", "synced", "removed"]);
}

async fn no_attempt_rewrites_a_body(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::LoseRequest]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert_eq!(fixture.only_row().await.attempts(), 1);
    assert_eq!(fixture.database.count("onceward_outbox_requests WHERE ctid = '(0,1)'").await, 1);
}

async fn one_statement_leases_renews_or_acknowledges_many_rows(fixture: Fixture) {
    let log = "CREATE TABLE log (kind text, rows bigint);
        CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO log SELECT TG_OP, count(*) FROM changed HAVING count(*) > 0; RETURN NULL;
        END $$;
        CREATE TRIGGER updates AFTER UPDATE ON onceward_outbox_jobs REFERENCING OLD TABLE AS changed
            EXECUTE FUNCTION log();
        CREATE TRIGGER deletes AFTER DELETE ON onceward_outbox_jobs REFERENCING OLD TABLE AS changed
            EXECUTE FUNCTION log()";
    fixture.database.run(log).await;
    let client = fixture.client();
    fixture.queue_many(&client, 50).await;
    let all_heard = Arc::new(Barrier::new(51));
    let barrier = Arc::clone(&all_heard);
    let worker = fixture.worker(&client).lease(50 * MOMENT).on_outcome(async move |_| {
        barrier.wait().await;
        Ok(())
    });
    while_running(worker, async {
        eventually(async || fixture.database.count("log").await >= 2).await;
        all_heard.wait().await;
    })
    .await;

    assert!(fixture.database.count("log WHERE kind = 'UPDATE' AND rows = 50").await >= 2);
    assert!((1..=5).contains(&fixture.database.count("log WHERE kind = 'DELETE'").await));
}

/// Rows of `onceward_outbox_jobs` and its indexes that the closed connections have read.
async fn rows_read(schema: &Schema, application: &str) -> i64 {
    let open = format!("pg_stat_activity WHERE application_name = '{application}'");
    eventually(async || schema.count(&open).await == 0).await;
    let read = "SELECT (seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes
                                        WHERE relid = t.relid))::bigint
                FROM pg_stat_user_tables t WHERE relid = 'onceward_outbox_jobs'::regclass";
    schema.sql.query_one(read, &[]).await.unwrap().get(0)
}

async fn waiting_rows_are_never_read_whatever_the_statistics_say(mut fixture: Fixture) {
    const EACH: i64 = 20_000;
    const COPIED: &str =
        "queued, first_due, valid_from, due, deadline, size, origin, scope, order_key, stage";
    let (client, name) = (fixture.client(), schema(&fixture).name.clone());
    fixture.database.run("ALTER TABLE onceward_outbox_jobs SET (autovacuum_enabled = off)").await;
    let later = charge(&client, "a").queue().delay(DAY).encode().unwrap();
    fixture
        .database
        .commit([later, row(&client.scoped("idle"), "a"), ordered(&client, "b", "line")])
        .await;
    fixture.database.run("UPDATE onceward_outbox_jobs SET stage = 'behind' WHERE name = 'b'").await;
    // In a session that ends, so that its own reads are counted before ours.
    let copies = format!(
        "INSERT INTO onceward_outbox_jobs (id, name, {COPIED})
         SELECT -3 * n - id, n::text, {COPIED} FROM onceward_outbox_jobs, generate_series(1, {EACH}) n"
    );
    let url = format!("{}&application_name={name}", schema(&fixture).url);
    connect(&url).await.batch_execute(&copies).await.unwrap();

    let idle = fixture.outbox.clone();
    for (round, statistics) in ["", "ANALYZE onceward_outbox_jobs"].into_iter().enumerate() {
        connect(&url).await.batch_execute(statistics).await.unwrap();
        let before = rows_read(schema(&fixture), &name).await;
        fixture.outbox = Outbox::postgres(&url).await.unwrap();
        fixture.server.script([ServerFault::LoseAck; 3]);
        fixture.database.commit((0..50).map(|n| row(&client, &format!("{round}/{n}")))).await;
        client.cancel(&fixture.outbox, format!("{round}/49")).await.unwrap();
        let worker = fixture.worker(&client).concurrency(4).schedule([MOMENT]).lease(HOUR);
        while_running(worker, fixture.heard.at_least(50 * (round + 1))).await;
        assert!(fixture.outbox.rows().needing_attention().next().await.is_none());
        fixture.outbox = idle.clone();

        let read = rows_read(schema(&fixture), &name).await - before;
        assert!(0 < read && read < EACH, "{read} rows were read in round {round}");
    }
}

#[tokio::test]
async fn a_role_with_the_published_grants_can_do_all_and_no_more() {
    let Some(schema) = Schema::new().await else { return };
    let (role, url) = (&schema.name, new_role(&schema, "").await);
    let error = Outbox::postgres(&url).await.unwrap_err().to_string();
    assert!(error.contains("Outbox::POSTGRES_SCHEMA"), "{error}");

    schema.run(Outbox::POSTGRES_SCHEMA).await;
    schema.run(&format!("REVOKE ALL ON ALL FUNCTIONS IN SCHEMA {role} FROM PUBLIC")).await;
    for grant in Outbox::POSTGRES_SCHEMA.lines().filter_map(|line| line.strip_prefix("--   ")) {
        schema.run(&grant.replace("TO app", &format!("TO {role}"))).await;
    }
    let revoke = format!("REVOKE UPDATE ON onceward_outbox_jobs FROM {role}");
    let mut fixture = Fixture::new(AppDatabase::Postgres(schema)).await;
    fixture.outbox = Outbox::postgres(&url).await.unwrap();
    let client = fixture.client();
    fixture.outbox.push(row(&client, "a")).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);

    fixture.database.run(&revoke).await;
    fixture.queue(&client, "b").await;
    let error = fixture.worker(&client).drain().await.unwrap_err();
    assert!(error.to_string().contains("permission denied"), "{error}");
}

#[tokio::test]
async fn migrating_gives_each_role_what_it_had_and_no_content_besides() {
    let Some(schema) = Schema::new().await else { return };
    let (owner, url) = (&schema.name, new_role(&schema, "").await);
    let roles = format!(
        "GRANT CREATE ON SCHEMA {owner} TO {owner}; CREATE ROLE {owner}_app; CREATE ROLE {owner}_monitor"
    );
    schema.run(&roles).await;
    let old = format!(
        "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; {};
         GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_outbox, onceward_outbox_requests TO {owner}_app;
         GRANT SELECT ON onceward_outbox TO {owner}_monitor",
        include_str!("../stored/fixtures/outbox_postgres_1.sql")
    );
    connect(&url).await.batch_execute(&old).await.unwrap();
    Outbox::postgres(&url).await.unwrap();

    let readable = async |role| {
        let tables = "unnest('{onceward_outbox_jobs, onceward_outcomes}'::text[]) AS name";
        schema
            .count(&format!("{tables} WHERE has_table_privilege('{owner}_{role}', name, 'SELECT')"))
            .await
    };
    assert_eq!((readable("app").await, readable("monitor").await), (2, 1));
    let callable = format!(
        "pg_proc WHERE pronamespace = '{owner}'::regnamespace AND has_function_privilege('{owner}_app', oid, 'EXECUTE')"
    );
    assert_eq!(schema.count(&callable).await, 3);
}

#[tokio::test]
async fn a_worker_waits_out_a_crash_of_the_database_and_loses_nothing() {
    let Some(cluster) = Cluster::new() else { return };
    let url = cluster.url();
    let schema = Schema { name: "public".into(), sql: connect(&url).await, url };
    let fixture = Fixture::new(AppDatabase::Postgres(schema)).await;
    let client = fixture.client();
    fixture.queue_many(&client, 100).await;

    let worker = fixture.worker(&client).concurrency(4).schedule([MOMENT]).poll_every(MOMENT);
    in_time(while_running(worker.lease(100 * MOMENT), async {
        fixture.server.wait_for_requests(10).await;
        cluster.crash();
        let error = fixture.outbox.push(row(&client, "late")).await.unwrap_err();
        assert_eq!(error.kind(), JournalErrorKind::Unavailable, "{error}");
        tokio::time::sleep(10 * MOMENT).await;
        cluster.start();
        eventually(async || fixture.outbox.backlog().await.is_ok_and(|it| it.is_empty())).await;
    }))
    .await;

    let heard = fixture.heard.take();
    assert!(heard.iter().all(|delivery| delivery.outcome() == Outcome::Applied));
    let names: HashSet<_> = heard.iter().map(|it| it.name()).collect();
    assert_eq!((names.len(), fixture.server.effects()), (100, 100));
}

#[tokio::test]
async fn default_privileges_give_the_tables_to_no_public_role() {
    let Some(schema) = Schema::new().await else { return };
    schema.run("DO $$ BEGIN CREATE ROLE anon; EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$").await;
    for objects in ["TABLES", "SEQUENCES", "FUNCTIONS"] {
        let defaults = format!("ALTER DEFAULT PRIVILEGES IN SCHEMA {}", schema.name);
        schema.run(&format!("{defaults} GRANT ALL ON {objects} TO anon, PUBLIC")).await;
    }
    Outbox::postgres(&schema.url).await.unwrap();
    let tables =
        format!("pg_class WHERE relnamespace = '{}'::regnamespace AND relkind = 'r'", schema.name);
    let open =
        format!("{tables} AND has_table_privilege('anon', oid, 'SELECT, INSERT, UPDATE, DELETE')");
    assert_eq!((schema.count(&tables).await, schema.count(&open).await), (8, 0));
    let may_queue =
        "(SELECT WHERE has_function_privilege('anon', 'onceward_queue'::regproc, 'EXECUTE')) AS it";
    assert_eq!(schema.count(may_queue).await, 0);
}

#[tokio::test]
async fn a_database_in_latin1_takes_any_name() {
    let Some(shared) = Schema::new().await else { return };
    let name = shared.name.clone();
    shared
        .run(&format!("CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"))
        .await;
    let mut url = onceward::Url::parse(&shared.url).unwrap();
    url.set_path(&name);
    let schema = Schema { sql: connect(url.as_str()).await, url: url.into(), name };
    schema.run(&format!("CREATE SCHEMA {}", schema.name)).await;
    let (fixture, journal) =
        (Fixture::new(AppDatabase::Postgres(schema)).await, JournalFile::new());

    let client = fixture.builder().journal(journal.open().await).build().unwrap();
    let queued = charge(&client, "gift/Łukasz").queue().context("Łódź").in_order("Ł");
    fixture.database.commit([queued.encode().unwrap()]).await;
    let url = fixture.server.url();
    fixture
        .database
        .run(&format!("SELECT onceward_queue('café', '{url}/charges', 'pay for café')"))
        .await;
    fixture.worker(&client).concurrency(1).drain().await.unwrap();
    let mut sent = fixture.sent();
    sent.sort();
    assert_eq!(
        (sent, fixture.outcomes().await.len()),
        (vec!["café".into(), "gift/Łukasz".into()], 2)
    );
    fixture.assert_empty().await;
}
