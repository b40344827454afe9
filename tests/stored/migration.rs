//! A journal of release 0.2 migrates whole, once, or not at all.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use onceward::testing::TestServer;
use onceward::{Admin, Client, ErrorKind, Journal, Migration, Obstacle, Outcome, SqliteJournal};

use crate::release_0_2::{self, BILLING, SHOP, databases, post};
use crate::support::child::{self, Child};
use crate::support::outbox::AppDatabase;

/// The call that made the record of this name.
fn call(shop: &Client, billing: &Client, name: &str) -> onceward::RequestBuilder {
    let charge = post(shop, "/charges", name);
    match name.split_once('-').unwrap_or_default().1 {
        "vendor-token" => charge.header("X-Auth-Token", "vendor-secret-1"),
        "api-key" => charge.query(&[("api_key", "query-secret-1")]),
        "tenant" => charge.header("X-Tenant-Id", "a"),
        "base-path" => post(billing, "charges", name),
        _ => charge,
    }
}

async fn assert_whole(journal: Arc<dyn Journal>) {
    let server = TestServer::start().await;
    let client = |base| release_0_2::client(base, &server).journal(&journal).build().unwrap();
    let (shop, billing) = (client(SHOP), client(BILLING));
    let status = async |name: &str| shop.status(name).await.unwrap().unwrap();
    let kinds = ["", "-vendor-token", "-api-key", "-tenant", "-base-path"];
    assert_eq!(Admin::new(&journal).stats().await.unwrap().open(), 17);

    let applied = kinds.map(|kind| (format!("applied{kind}"), 201));
    let others = [("rejected", 402), ("closed-rejected", 402), ("closed-refused", 400)];
    for (name, code) in applied.into_iter().chain(others.map(|(name, code)| (name.into(), code))) {
        assert_eq!(call(&shop, &billing, &name).send().await.unwrap().status(), code, "{name}");
    }
    for (name, kind) in
        [("closed-cancelled", ErrorKind::Cancelled), ("closed-expired", ErrorKind::Expired)]
    {
        let error = post(&shop, "/charges", name).send().await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (kind, Outcome::NotApplied));
    }
    for (name, obstacle) in [
        ("paused", Obstacle::Paused),
        ("stuck-refused", Obstacle::Refused),
        ("stuck-key-mismatch", Obstacle::KeyMismatch),
        ("stuck-stored-failure", Obstacle::StoredFailure),
    ] {
        assert_eq!(status(name).await.obstacle(), Some(obstacle));
    }
    assert_eq!(server.requests().len(), 0);

    let last_key = || server.requests().pop().unwrap().key().map(String::from);
    for name in kinds.map(|kind| format!("open{kind}")) {
        let key = status(&name).await.key().map(String::from);
        assert!(call(&shop, &billing, &name).send().await.unwrap().is_success(), "{name}");
        assert_eq!(last_key(), key, "{name}");
    }
    for name in ["backing-off", "open-long-quiet"] {
        let key = status(name).await.key().map(String::from);
        assert!(shop.resume(name).await.unwrap().is_success(), "{name}");
        assert_eq!(last_key(), key, "{name}");
    }
    assert_eq!(server.effects(), 7);
}

fn migration(database: &AppDatabase) -> Migration {
    Migration::of_journal(&database.places()[1])
}

async fn open_as_is(database: &AppDatabase) -> Result<(), String> {
    let [_, place] = database.places();
    #[cfg(feature = "postgres")]
    if !database.is_sqlite() {
        let opened = onceward::PostgresJournal::connect_as_is(place).await;
        return opened.map(drop).map_err(|error| error.to_string());
    }
    SqliteJournal::open_as_is(place).await.map(drop).map_err(|error| error.to_string())
}

#[tokio::test]
async fn opening_migrates_but_looking_does_not() {
    for database in databases("plain").await {
        for _ in 0..2 {
            assert!(open_as_is(&database).await.unwrap_err().contains("run `onceward migrate`"));
        }
        assert_whole(database.journal().await).await;
        open_as_is(&database).await.unwrap();
    }
}

#[cfg(feature = "encryption")]
#[tokio::test]
async fn a_sealed_journal_migrates_without_keys_and_then_needs_them() {
    use crate::support::keys::{K1, open_with_keys};

    for database in databases("sealed").await {
        assert!(migration(&database).run(|_| ()).await.unwrap());

        let server = TestServer::start().await;
        let keyless = release_0_2::client(SHOP, &server).journal(database.journal().await);
        let error = post(&keyless.build().unwrap(), "/charges", "new").send().await.unwrap_err();
        assert!(error.to_string().contains("this process has no keys"), "{error}");
        assert_eq!(server.requests().len(), 0);
        assert_whole(open_with_keys(&database.places()[1], &[K1]).await).await;
    }
}

#[tokio::test]
async fn of_many_that_start_at_once_one_migrates() {
    for database in databases("plain").await {
        let migration = migration(&database);
        let migrated = join_all((0..6).map(|_| migration.run(|_| ()))).await;
        assert_eq!(migrated.into_iter().filter(|it| *it.as_ref().unwrap()).count(), 1);
        assert_whole(database.journal().await).await;
    }
}

#[tokio::test]
#[ignore = "a child process"]
async fn migrator_that_stalls() {
    let Some((is_outbox, place, step, sign)) = child::job::<(bool, String, usize, String)>() else {
        return;
    };
    let steps = AtomicUsize::new(0);
    let stall = move |_: &_| {
        if steps.fetch_add(1, SeqCst) == step {
            std::fs::write(&sign, "").unwrap();
            std::thread::sleep(std::time::Duration::MAX);
        }
    };
    let migration = if is_outbox { Migration::of_outbox } else { Migration::of_journal };
    migration(place).run(stall).await.unwrap();
}

/// Kills a migration as it begins the step that has so many before it.
pub async fn kill_migration(is_outbox: bool, place: &str, step: usize) {
    let signs = tempfile::tempdir().unwrap();
    let sign = signs.path().join("stalled");
    let stalled = async {
        while !sign.exists() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    let job = (is_outbox, place, step, &sign);
    Child::spawn("migration::migrator_that_stalls", &job).kill_when(stalled).await;
}

#[tokio::test]
async fn a_migration_that_is_killed_changes_nothing() {
    for database in databases("plain").await {
        for step in [1, 4] {
            kill_migration(false, &database.places()[1], step).await;
            assert!(open_as_is(&database).await.unwrap_err().contains("it has format 1"));
        }
        assert_whole(database.journal().await).await;
    }
}

#[tokio::test]
async fn a_migrated_file_has_the_tables_of_a_new_one() {
    let tables = async |database: AppDatabase| {
        drop(database.journal().await);
        let connection = rusqlite::Connection::open(&database.places()[1]).unwrap();
        let all = "SELECT group_concat(sql, ';') FROM (
            SELECT sql FROM sqlite_master WHERE name <> 'sqlite_sequence' ORDER BY name)";
        connection.query_row(all, [], |row| row.get::<_, String>(0)).unwrap()
    };
    let (old, new) = (databases("plain").await.remove(0), AppDatabase::sqlite().await.unwrap());
    assert_eq!(tables(old).await, tables(new).await);
}

#[tokio::test]
async fn of_a_name_that_was_recorded_twice_the_record_in_use_is_kept() {
    let database = databases("plain").await.remove(0);
    let repeat = "INSERT INTO settled
        SELECT NULL, hash, 1, 1, created, updated, keep, origin, scope, name, key, '{', x''
        FROM (SELECT * FROM settled UNION ALL SELECT * FROM pending)";
    rusqlite::Connection::open(&database.places()[1]).unwrap().execute_batch(repeat).unwrap();

    assert_whole(database.journal().await).await;
}

#[tokio::test]
async fn a_file_without_a_log_that_was_made_from_a_dump_of_either_format_opens() {
    let database = databases("plain").await.remove(0);
    let change = |sql: &str| {
        let file = rusqlite::Connection::open(&database.places()[1]).unwrap();
        let as_dumped = "PRAGMA application_id = 0; PRAGMA user_version = 0";
        file.execute_batch(&format!("{as_dumped}; PRAGMA journal_mode = DELETE; {sql}")).unwrap();
    };
    change("");
    drop(database.journal().await);
    change("");
    assert_whole(database.journal().await).await;

    change(
        "DELETE FROM onceward_records; DELETE FROM onceward_blocks; DELETE FROM onceward_journal",
    );
    let server = TestServer::start().await;
    let client = release_0_2::client(SHOP, &server).journal(database.journal().await);
    assert!(post(&client.build().unwrap(), "/charges", "a").send().await.unwrap().is_success());
}

#[cfg(feature = "postgres")]
mod postgres {
    use onceward::{PostgresJournal, Url};

    use super::*;
    use crate::support::postgres::Schema;

    async fn old_schema() -> Option<Schema> {
        match databases("plain").await.pop() {
            Some(AppDatabase::Postgres(schema)) => Some(schema),
            _ => None,
        }
    }

    #[tokio::test]
    async fn a_migrated_schema_has_the_tables_of_a_new_one() {
        let describe = "WITH ours AS (SELECT oid, relname FROM pg_class
                WHERE relnamespace = current_schema::regnamespace AND relname !~ 'outbox')
            SELECT string_agg(replace(line, current_schema, ''), E'\\n' ORDER BY line) FROM (
                SELECT concat_ws(' ', relname, attnum, attname, atttypid, attnotnull, attstattarget,
                    (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                     WHERE (adrelid, adnum) = (attrelid, attnum)))
                FROM ours JOIN pg_attribute ON attrelid = oid
                UNION ALL SELECT pg_get_indexdef(oid) FROM ours
                UNION ALL SELECT conname || pg_get_constraintdef(c.oid)
                FROM ours JOIN pg_constraint c ON conrelid = ours.oid
            ) AS lines (line)";
        let tables = async |schema: Schema| -> String {
            schema.open().await;
            schema.sql.query_one(describe, &[]).await.unwrap().get(0)
        };
        let Some((old, new)) = old_schema().await.zip(Schema::new().await) else { return };
        assert_eq!(tables(old).await, tables(new).await);
    }

    #[tokio::test]
    async fn a_role_without_ddl_rights_is_told_of_the_script_and_keeps_its_grants() {
        let Some(schema) = old_schema().await else { return };
        let name = &schema.name;
        let role = format!(
            "CREATE ROLE {name} LOGIN PASSWORD 'p'; GRANT USAGE ON SCHEMA {name} TO {name};
             GRANT SELECT ON onceward_format TO {name};
             GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_operations TO {name}, PUBLIC"
        );
        schema.run(&role).await;
        let mut url = Url::parse(&schema.url).unwrap();
        url.set_username(name).and(url.set_password(Some("p"))).unwrap();

        let error = PostgresJournal::connect_existing(&url).await.unwrap_err();
        assert!(error.to_string().contains("onceward migrate --print"), "{error}");
        schema.run(&Migration::of_journal(url.as_str()).script().unwrap()).await;

        assert_whole(Arc::new(PostgresJournal::connect_existing(&url).await.unwrap())).await;
        let public = "information_schema.table_privileges
            WHERE table_schema = current_schema AND grantee = 'PUBLIC'";
        assert_eq!(schema.count(public).await, 0);
    }

    #[tokio::test]
    async fn a_dump_of_either_formats_schema_alone_makes_a_journal() {
        let Some(schema) = old_schema().await else { return };
        for tables in ["onceward_operations", "onceward_records, onceward_journal"] {
            schema.run(&format!("TRUNCATE onceward_format, {tables}")).await;
            let server = TestServer::start().await;
            let journal = PostgresJournal::connect_existing(&schema.url).await.unwrap();
            let client = release_0_2::client(SHOP, &server).journal(journal).build().unwrap();
            assert!(post(&client, "/charges", "applied").send().await.unwrap().is_success());
            assert_eq!(server.effects(), 1);
        }
    }
}
