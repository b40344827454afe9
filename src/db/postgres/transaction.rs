//! A whole transaction, with its settings, in one round trip.

use std::fmt::Write;
use std::time::Duration;

use futures_util::future::{join_all, join3};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::error::{PostgresError, refusal};
use super::pool::Lease;

/// Each value with its type, as in `&[(&name, Type::TEXT)]`.
pub(crate) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub(crate) type Statement<'a> = (&'a str, Parameters<'a>);

/// It runs at `READ COMMITTED`, whatever the default. Under a stricter level, the loser of a race
/// would get an error and not the winner's row.
pub(crate) struct Transaction<'a> {
    pub(crate) commit: Commit,
    /// How long a statement may wait for each lock. `None` leaves the server's setting.
    pub(crate) lock_timeout: Option<Duration>,
    pub(crate) statements: &'a [Statement<'a>],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Commit {
    /// The statements only read.
    Nothing,
    /// Does not wait for the disk, so a crash of the server may undo it.
    Relaxed,
    /// Waits for the disk, and for any synchronous standby, whatever the default.
    Synced,
}

/// The SQL that begins a transaction in the right schemas.
pub(super) struct Begin(String);

impl Begin {
    /// `search_path` is a literal that the server has quoted.
    pub(super) fn within(search_path: &str) -> Self {
        Self(format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SELECT pg_catalog.set_config('search_path', {search_path}, true)"
        ))
    }

    pub(super) fn sql(&self, commit: Commit, lock_timeout: Option<Duration>) -> String {
        let mut sql = self.0.clone();
        sql.push_str(match commit {
            Commit::Nothing => "",
            Commit::Relaxed => "; SET LOCAL synchronous_commit = off",
            Commit::Synced => {
                ", CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
                     THEN set_config('synchronous_commit', 'on', true) END,
                 set_config('client_min_messages', 'warning', true)"
            }
        });
        if let Some(timeout) = lock_timeout {
            let _ = write!(sql, "; SET LOCAL lock_timeout = {}", timeout.as_millis());
        }
        sql
    }
}

impl Transaction<'_> {
    pub(super) async fn run(
        &self,
        begin: &Begin,
        lease: Lease<'_>,
    ) -> Result<Vec<Vec<Row>>, PostgresError> {
        let connection = lease.connection()?;
        let (client, begin) = (&connection.client, begin.sql(self.commit, self.lock_timeout));
        // The driver sends each request when it is first polled, so these go out in order. After
        // a failure the server skips the rest, and takes `COMMIT` for `ROLLBACK`.
        let statements: Vec<_> =
            self.statements.iter().map(|(sql, values)| client.query_typed(sql, values)).collect();
        let (begun, rows, ended) = join3(
            client.batch_execute(&begin),
            join_all(statements),
            client.batch_execute("COMMIT"),
        )
        .await;

        let rows: Result<Vec<_>, _> = rows.into_iter().collect();
        let is_idle = begun.is_ok() && ended.is_ok();
        let result = match (begun, rows, ended) {
            _ if connection.take_standby_skipped() => Err(PostgresError::Unacknowledged(
                "the wait for the synchronous standby was cancelled".into(),
            )),
            (Ok(()), Ok(rows), Ok(())) => Ok(rows),
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error))
                if self.commit == Commit::Nothing =>
            {
                Err(error.into())
            }
            (Ok(()), Err(error), _) if refusal(&error).is_some() => Err(error.into()),
            (Ok(()), Ok(_), Err(error)) => Err(PostgresError::of_commit(error)),
            // If `BEGIN` itself failed, each statement may have committed alone.
            (Err(error), ..) | (_, Err(error), _) => Err(PostgresError::unacknowledged(error)),
        };
        // A server that refuses to write may have become a standby.
        let refusal = result.as_ref().err().and_then(PostgresError::refusal);
        if is_idle && refusal != Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            lease.release();
        }
        result
    }
}
