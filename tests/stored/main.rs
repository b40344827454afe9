//! Stores that a release wrote must open, whole, in every later release. So the files in `fixtures`
//! are never changed or written again. A new format gets new ones, as in `release_0_3`.

#[path = "../support/mod.rs"]
mod support;

mod migration;
#[cfg(feature = "postgres")]
mod old_app;
mod outbox;
mod outbox_0_2;
mod records;
mod release_0_2;
#[cfg(all(feature = "encryption", feature = "postgres"))]
mod release_0_3;
#[cfg(feature = "encryption")]
mod sealed;

use std::fs;
use std::path::PathBuf;

use support::clients::JournalFile;
use support::outbox::AppDatabase;

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/stored/fixtures", name].iter().collect()
}

/// Copies of a release's journal and outbox, on each database. `kind` is `plain`, or `sealed` with
/// `K1`.
async fn databases_of(release: &str, kind: &str) -> Vec<AppDatabase> {
    let sqlite = AppDatabase::Sqlite(JournalFile::new());
    for (store, place) in ["outbox", "journal"].into_iter().zip(sqlite.places()) {
        fs::copy(fixture(&format!("{release}/{kind}_{store}.db")), place).unwrap();
    }
    #[cfg(feature = "postgres")]
    if let Some(postgres) = AppDatabase::postgres().await {
        let dump = fixture(&format!("{release}/{kind}_postgres.sql"));
        postgres.run(&fs::read_to_string(dump).unwrap()).await;
        return vec![sqlite, postgres];
    }
    vec![sqlite]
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

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_postgres_journal_of_format_1_opens_whole() {
    let Some(schema) = support::postgres::Schema::new().await else { return };
    schema.run(&fs::read_to_string(fixture("postgres_1.sql")).unwrap()).await;
    records::check(onceward::PostgresJournal::connect_existing(&schema.url).await.unwrap()).await;
}
