//! The outbox in the app's PostgreSQL database.
//!
//! Only an insert and a rewrite wait for the disk. If a crash of the server undoes any other write, a turn is
//! repeated.

mod statements;

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

pub(crate) use self::statements::INSERT;
use super::{
    Amount, Backlog, Lane, Lease, PutBack, RowId, Stored, Table, TableFuture, Token, millis,
};
use crate::db::postgres::{Commit, Content, Database, Parameters, PostgresError, Transaction};
use crate::db::{Format, Opening};
use crate::operation::RecordId;
use crate::outbox::row::escape;
use crate::types::runtime::{Runtime, Tokio};
use crate::{ConfigError, JournalError, JournalErrorKind};

pub(crate) const SCHEMA: &str = include_str!("schema.sql");

pub(crate) const FORMAT: Format = Format {
    noun: "outbox",
    version_table: "onceward_outbox_format",
    data_tables: &["onceward_outbox", "onceward_outbox_requests"],
    former_tables: &[],
    schema: SCHEMA,
    schema_name: "Outbox::POSTGRES_SCHEMA",
    migrations: &[],
};

pub(crate) struct PostgresTable(Database);

type Value = (Box<dyn ToSql + Send + Sync>, Type);

/// The table, and where it is.
pub(crate) async fn connect(
    url: &str,
    opening: Opening,
) -> Result<(PostgresTable, String), ConfigError> {
    let database = Database::connect(url, &FORMAT, &opening).await?;
    let place = database.place().to_owned();
    Ok((PostgresTable(database), place))
}

impl PostgresTable {
    async fn run(
        &self,
        commit: Commit,
        sql: &str,
        values: &[Value],
    ) -> Result<Vec<Row>, JournalError> {
        let values: Vec<(&(dyn ToSql + Sync), Type)> =
            values.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        let statements = &[(statements::BY_INDEX, &[][..]), (sql, &values)];
        let ran = self.0.run(Transaction { commit, lock_timeout: None, statements }).await;
        Ok(ran.map_err(failure)?.pop().unwrap_or_default())
    }

    fn write(&self, sql: &'static str, values: Vec<Value>) -> TableFuture<'_, ()> {
        Box::pin(async move { self.run(Commit::Relaxed, sql, &values).await.map(drop) })
    }

    fn fetch(
        &self,
        commit: Commit,
        sql: String,
        values: Vec<Value>,
    ) -> TableFuture<'_, Vec<Stored>> {
        Box::pin(async move {
            let as_of = Tokio.now();
            let rows = self.run(commit, &sql, &values).await?;
            let rows = rows.into_iter().map(|row| statements::read(&row, as_of));
            rows.collect::<Result<_, _>>().map_err(misshapen)
        })
    }
}

impl Table for PostgresTable {
    fn insert(&self, text: String) -> TableFuture<'_, ()> {
        Box::pin(async move {
            let text = Content(text.as_bytes());
            self.0.write(INSERT, &[(&text, Type::TEXT)]).await.map(drop).map_err(failure)
        })
    }

    fn lease(&self, lane: &Lane, amount: Amount, lease: Lease) -> TableFuture<'_, Vec<Stored>> {
        let rows = match &lane.scope {
            Some(scope) => text(&format!("{} {scope}", lane.origin)),
            None => text(&lane.origin),
        };
        let numbers =
            [amount.rows as i64, amount.bytes as i64, lease.token.0, millis(lease.length)];
        let values = [rows].into_iter().chain(numbers.map(number)).collect();
        self.fetch(Commit::Relaxed, statements::lease(lane.scope.is_some()), values)
    }

    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, bool> {
        let values = [row, lease.token.0, millis(lease.length)].map(number);
        Box::pin(async move {
            Ok(!self.run(Commit::Relaxed, statements::LEASE_ONE, &values).await?.is_empty())
        })
    }

    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()> {
        let values = vec![ids(rows), number(lease.token.0), number(millis(lease.length))];
        self.write(statements::RENEW, values)
    }

    fn acknowledge(&self, rows: &[RowId], token: Token) -> TableFuture<'_, ()> {
        self.write(statements::ACKNOWLEDGE, vec![ids(rows), number(token.0)])
    }

    fn put_back(&self, rows: &[PutBack], token: Token) -> TableFuture<'_, ()> {
        let values = vec![
            column(rows, Type::INT8_ARRAY, |row| row.id),
            number(token.0),
            column(rows, Type::INT8_ARRAY, |row| millis(row.wait)),
            column(rows, Type::TEXT_ARRAY, |row| row.progress.state.label()),
            column(rows, Type::TEXT_ARRAY, |row| escape(&row.progress.reason).into_owned()),
            column(rows, Type::INT4_ARRAY, |row| row.progress.turns),
            column(rows, Type::INT4_ARRAY, |row| row.progress.step),
            column(rows, Type::BOOL_ARRAY, |row| row.progress.told),
        ];
        self.write(statements::PUT_BACK, values)
    }

    fn hurry(&self, name: &RecordId) -> TableFuture<'_, ()> {
        let values = named(name);
        Box::pin(
            async move { self.run(Commit::Relaxed, &statements::hurry(), &values).await.map(drop) },
        )
    }

    #[cfg(feature = "encryption")]
    fn rewrite(&self, row: super::Rewrite) -> TableFuture<'_, bool> {
        Box::pin(async move {
            let (reason, old_reason) = (escape(&row.reason), escape(&row.old_reason));
            let [text, reason, old_reason] =
                [&*row.text, &reason, &old_reason].map(|it| Content(it.as_bytes()));
            let values: Parameters<'_> = &[
                (&row.id, Type::INT8),
                (&text, Type::TEXT),
                (&reason, Type::TEXT),
                (&old_reason, Type::TEXT),
            ];
            let statements = &[(statements::BY_INDEX, &[][..]), (statements::REWRITE, values)];
            let write = Transaction { commit: Commit::Synced, lock_timeout: None, statements };
            Ok(self.0.run(write).await.map_err(failure)?.pop().is_some_and(|it| !it.is_empty()))
        })
    }

    fn first(&self, name: &RecordId) -> TableFuture<'_, Option<Stored>> {
        let rows = self.fetch(Commit::Nothing, statements::first(), named(name));
        Box::pin(async { Ok(rows.await?.pop()) })
    }

    fn list(&self, name: Option<&str>, after: RowId) -> TableFuture<'_, Vec<Stored>> {
        let sql = statements::list(name.is_some());
        let name = name.map(|name| escape(name).into_owned());
        self.fetch(Commit::Nothing, sql, vec![(Box::new(name), Type::TEXT), number(after)])
    }

    fn backlog(&self) -> TableFuture<'_, Vec<Backlog>> {
        Box::pin(async {
            let rows = self.0.read(statements::BACKLOG, &[]).await.map_err(failure)?;
            rows.iter().map(statements::read_backlog).collect::<Result<_, _>>().map_err(misshapen)
        })
    }
}

fn text(text: &str) -> Value {
    (Box::new(escape(text).into_owned()), Type::TEXT)
}

fn number(number: i64) -> Value {
    (Box::new(number), Type::INT8)
}

fn ids(rows: &[RowId]) -> Value {
    (Box::new(rows.to_vec()), Type::INT8_ARRAY)
}

fn column<T>(rows: &[PutBack], kind: Type, field: impl Fn(&PutBack) -> T) -> Value
where
    T: ToSql + Send + Sync + 'static,
{
    (Box::new(rows.iter().map(field).collect::<Vec<_>>()), kind)
}

fn named(id: &RecordId) -> Vec<Value> {
    vec![text(&id.name), text(&id.origin), text(&id.scope)]
}

fn failure(error: PostgresError) -> JournalError {
    // Class 42 is a missing table or column, or a missing right.
    let lasting = |state: &SqlState| state.code().starts_with("42");
    let kind = match error.refusal().is_some_and(lasting) {
        true => JournalErrorKind::NotConfigured,
        false => JournalErrorKind::Unavailable,
    };
    JournalError::new(kind, format_args!("the outbox in PostgreSQL: {error}"))
}

fn misshapen(error: tokio_postgres::Error) -> JournalError {
    let why = format!("the outbox in PostgreSQL has a column of another type: {error}");
    JournalError::new(JournalErrorKind::NotConfigured, why)
}
