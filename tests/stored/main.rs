//! Journals that a release wrote must open, whole, in every later release. So the files in
//! `fixtures` are never changed or written again. A new format gets new ones, from
//! `scripts/test --test stored -- --ignored`, and tests of its own here.

#[path = "../support/mod.rs"]
mod support;

mod migration;
#[cfg(feature = "postgres")]
mod old_app;
mod outbox;
mod outbox_0_2;
mod records;
mod release_0_2;
#[cfg(feature = "encryption")]
mod sealed;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use support::clients::JournalFile;

const CURRENT_FORMAT: u32 = 2;
/// Fixtures are dated this far back, so that they also hold where the clock is behind.
const BACKDATED_DAYS: u64 = 3650;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/stored/fixtures", name].iter().collect()
}

fn keep(name: &str, contents: &[u8]) {
    let mut file = File::create_new(fixture(name)).expect("a fixture is never written again");
    file.write_all(contents).unwrap();
}

#[tokio::test]
async fn a_sqlite_journal_of_format_1_opens_whole() {
    let file = JournalFile::new();
    fs::copy(fixture("sqlite_1.db"), file.path()).unwrap();
    records::check(onceward::SqliteJournal::open_existing(file.path()).await.unwrap()).await;
}

#[cfg(not(feature = "encryption"))]
#[tokio::test]
async fn a_build_without_encryption_refuses_a_sealed_record() {
    let file = JournalFile::new();
    fs::copy(fixture("sealed_sqlite_1.db"), file.path()).unwrap();
    let mut open = onceward::Admin::new(file.open().await).list(Default::default());
    let error = open.next().await.unwrap().unwrap().reason().unwrap();
    assert!(error.contains("built without onceward's feature `encryption`"), "{error}");
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn write_the_sqlite_fixture() {
    let file = JournalFile::new();
    records::write(file.open().await).await;
    let by = BACKDATED_DAYS * 24 * 60 * 60 * 1000;
    let sql =
        format!("UPDATE onceward_records SET created = created - {by}, updated = updated - {by}");
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(&sql).unwrap();
    keep(&format!("sqlite_{CURRENT_FORMAT}.db"), &fs::read(file.path()).unwrap());
}

#[cfg(feature = "postgres")]
mod postgres {
    use onceward::PostgresJournal;

    use super::*;
    use crate::support::postgres::Schema;

    #[tokio::test]
    async fn a_journal_of_format_1_opens_whole() {
        let Some(schema) = Schema::new().await else { return };
        schema.run(&fs::read_to_string(fixture("postgres_1.sql")).unwrap()).await;
        records::check(PostgresJournal::connect_existing(&schema.url).await.unwrap()).await;
    }

    #[tokio::test]
    #[ignore = "writes a fixture"]
    async fn write_the_fixture() {
        let schema = Schema::new().await.expect("this needs PostgreSQL");
        records::write(schema.open().await).await;
        let by = format!("interval '{BACKDATED_DAYS} days'");
        let set = format!("created = created - {by}, updated = updated - {by}");
        schema.run(&format!("UPDATE onceward_records SET {set}")).await;

        let dump = "SELECT string_agg(format(
                        E'INSERT INTO onceward_records SELECT (%L::onceward_records).*;\\n',
                        operation), '' ORDER BY created)
                    FROM onceward_records operation";
        let rows: String = schema.sql.query_one(dump, &[]).await.unwrap().get(0);
        let sql = [PostgresJournal::SCHEMA, &rows].join("\n");
        keep(&format!("postgres_{CURRENT_FORMAT}.sql"), sql.as_bytes());
    }
}
