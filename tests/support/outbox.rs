//! An app's database with an outbox in it, and all that tests know of its tables.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use onceward::{BoxError, Journal, Outbox};

use super::clients::JournalFile;
#[cfg(feature = "postgres")]
use super::postgres::Schema;
use super::tampering::Tampering;

/// The journal is of the same kind: a file beside the app's, or more tables in its schema.
pub enum AppDatabase {
    Sqlite(JournalFile),
    #[cfg(feature = "postgres")]
    Postgres(Schema),
}

impl AppDatabase {
    pub async fn sqlite() -> Option<Self> {
        let database = Self::Sqlite(JournalFile::new());
        database.run("PRAGMA journal_mode = WAL").await;
        Some(database)
    }

    #[cfg(feature = "postgres")]
    pub async fn postgres() -> Option<Self> {
        Schema::new().await.map(Self::Postgres)
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }

    /// The paths or URLs of the outbox and the journal.
    pub fn places(&self) -> [String; 2] {
        match self {
            Self::Sqlite(file) => [app_file(file), file.path()].map(|it| it.display().to_string()),
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => [schema.url.clone(), schema.url.clone()],
        }
    }

    pub async fn outbox(&self) -> Outbox {
        open_outbox(&self.places()[0]).await
    }

    pub async fn journal(&self) -> Arc<dyn Journal> {
        open_journal(&self.places()[1]).await
    }

    pub async fn run(&self, sql: &str) {
        self.try_run(sql).await.unwrap();
    }

    /// The error is the database's own message.
    pub async fn try_run(&self, sql: &str) -> Result<(), String> {
        match self {
            Self::Sqlite(file) => connect(file).execute_batch(sql).map_err(|it| it.to_string()),
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                let done = schema.sql.batch_execute(sql).await;
                done.map_err(|it| it.as_db_error().unwrap().message().to_owned())
            }
        }
    }

    /// The values of a query's one column of text.
    pub async fn texts(&self, query: &str) -> Vec<String> {
        match self {
            Self::Sqlite(file) => {
                let connection = connect(file);
                let mut query = connection.prepare(query).unwrap();
                query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                schema.sql.query(query, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
            }
        }
    }

    pub async fn count(&self, rows: &str) -> i64 {
        match self {
            Self::Sqlite(file) => {
                let count = format!("SELECT count(*) FROM {rows}");
                connect(file).query_row(&count, [], |row| row.get(0)).unwrap()
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => schema.count(rows).await,
        }
    }

    /// Commits the rows in one transaction of the app's, and wakes nobody.
    pub async fn commit(&self, rows: impl IntoIterator<Item = String>) {
        match self {
            Self::Sqlite(file) => {
                let connection = connect(file);
                connection.execute_batch("BEGIN IMMEDIATE").unwrap();
                for row in rows {
                    connection.execute(Outbox::SQLITE_INSERT, [row]).unwrap();
                }
                connection.execute_batch("COMMIT").unwrap();
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => {
                schema.run("BEGIN").await;
                let insert = schema.sql.prepare(Outbox::POSTGRES_INSERT).await.unwrap();
                for row in rows {
                    schema.sql.execute(&insert, &[&row]).await.unwrap();
                }
                schema.run("COMMIT").await;
            }
        }
    }

    /// Moves every row of the outbox this far into the past.
    pub async fn age_rows(&self, by: Duration) {
        let unit = if self.is_sqlite() { "" } else { "* interval '1 ms'" };
        let by = format!("- {} {unit}", by.as_millis());
        let times = ["queued", "first_due", "valid_from", "due", "deadline", "leased_until"];
        let set = times.map(|time| format!("{time} = {time} {by}")).join(", ");
        self.run(&format!("UPDATE onceward_outbox_jobs SET {set}")).await;
    }

    /// The same for the journal, which must hold a record.
    pub async fn age_records(&self, by: Duration) {
        self.tamper(Tampering::Age(by)).await;
    }

    pub async fn tamper(&self, tampering: Tampering<'_>) {
        match self {
            Self::Sqlite(file) => tampering.apply_to_sqlite(file),
            #[cfg(feature = "postgres")]
            Self::Postgres(schema) => tampering.apply_to_postgres(schema).await,
        }
    }

    /// Sets the text of the rows with this name to an SQL expression over `request`.
    pub async fn rewrite(&self, name: &str, text: &str) {
        let named = format!("id IN (SELECT id FROM onceward_outbox_jobs WHERE name = '{name}')");
        self.run(&format!("UPDATE onceward_outbox_requests SET request = {text} WHERE {named}"))
            .await;
    }
}

/// A handler's transaction in the app's database at `place`: the acknowledgement, and then `sql`.
pub async fn acknowledge(place: &str, receipt: &str, sql: &str) -> Result<(), BoxError> {
    #[cfg(feature = "postgres")]
    if place.contains("://") {
        let mut app = super::postgres::connect(place).await;
        let transaction = app.transaction().await?;
        transaction.execute(Outbox::POSTGRES_ACKNOWLEDGE, &[&receipt]).await?;
        transaction.batch_execute(sql).await?;
        return Ok(transaction.commit().await?);
    }
    let mut app = rusqlite::Connection::open(place)?;
    app.busy_timeout(Duration::from_secs(120))?;
    let transaction = app.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    transaction.execute(Outbox::SQLITE_ACKNOWLEDGE, [receipt])?;
    transaction.execute_batch(sql)?;
    Ok(transaction.commit()?)
}

pub fn app_file(journal: &JournalFile) -> PathBuf {
    journal.directory().join("app.db")
}

pub fn connect(journal: &JournalFile) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(app_file(journal)).unwrap();
    connection.busy_timeout(Duration::from_secs(120)).unwrap();
    connection
}

pub async fn open_outbox(place: &str) -> Outbox {
    #[cfg(feature = "postgres")]
    if place.contains("://") {
        return Outbox::postgres(place).await.unwrap();
    }
    Outbox::sqlite(place).await.unwrap()
}

pub async fn open_journal(place: &str) -> Arc<dyn Journal> {
    #[cfg(feature = "postgres")]
    if place.contains("://") {
        return Arc::new(onceward::PostgresJournal::connect(place).await.unwrap());
    }
    Arc::new(onceward::SqliteJournal::open(place).await.unwrap())
}
