//! Finding a store's tables, and creating or migrating them.

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::error::{PostgresError, explain};
use super::transaction::{Begin, Commit};
use crate::db::{Format, Opening, Plan};

/// An advisory lock, so that of many who start at once, one creates or migrates the tables.
const LOCK: i64 = i64::from_be_bytes(*b"onceward");
/// Whoever uses a table waits behind a migration that waits for it, so that gives up soon.
const TABLE_LOCK_TIMEOUT: &str = "10s";

impl Format {
    /// Gives the way to begin a transaction that sees these tables. `asked` is the URL's
    /// `search_path`. After an error the connection may be in a transaction.
    pub(super) async fn ensure(
        &self,
        client: &Client,
        asked: Option<&str>,
        opening: &Opening,
    ) -> Result<Begin, PostgresError> {
        // A pooler may drop the URL's path, or hand over a session whose path another client set.
        // The rival is the path that would then have been meant, or have been used before.
        let paths = "SELECT quote_literal(coalesce($1, setting)),
                quote_literal(CASE WHEN $1 IS NULL THEN reset_val ELSE setting END)
            FROM pg_settings WHERE name = 'search_path'";
        let paths = client.query_typed_one(paths, &[(&asked, Type::TEXT)]).await?;
        let (path, rival_path): (&str, &str) = (paths.try_get(0)?, paths.try_get(1)?);
        let (mut rival, mut rival_is_used) = (None, false);
        if rival_path != path {
            client.batch_execute(&Begin::within(rival_path).sql(Commit::Nothing, None)).await?;
            rival = self.locate(client).await?.on_path;
            rival_is_used = self.has_been_used(client).await?;
            client.batch_execute("COMMIT").await?;
        }

        let (begin, noun) = (Begin::within(path), self.noun);
        client.batch_execute(&begin.sql(Commit::Synced, None)).await?;
        match (self.locate(client).await?.on_path, rival) {
            (Some(schema), Some(rival))
                if schema != rival && rival_is_used && !self.has_been_used(client).await? =>
            {
                return Err(PostgresError::Tables(format!(
                    "the {noun} in schema {schema:?} is empty, but this connection also has the \
                     path {rival_path}, with one in use in schema {rival:?}. To use that one, name \
                     its schema in the URL. To start afresh, set the role's own search_path to {path}"
                )));
            }
            (Some(schema), Some(rival)) if schema != rival => tracing::warn!(
                "using the {noun} in schema {schema:?}; a program that loses its search_path \
                 would use the one in {rival:?}"
            ),
            (None, Some(rival)) => {
                return Err(PostgresError::Tables(format!(
                    "the search_path {path} has no {noun}, but this connection also has the path \
                     {rival_path}, with one in schema {rival:?}. To use that one, name its schema \
                     in the URL. To start another, run {} in the new schema",
                    self.schema_name
                )));
            }
            _ => {}
        }
        if self.plan(self.version_on_path(client).await?, opening)? != Plan::Nothing {
            self.change(client, opening).await?;
        }
        self.check(client).await?;
        client.batch_execute("COMMIT").await?;
        Ok(begin)
    }

    async fn change(&self, client: &Client, opening: &Opening) -> Result<(), PostgresError> {
        let lock = format!(
            "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
             SELECT pg_advisory_xact_lock({LOCK}); SET LOCAL lock_timeout = '{TABLE_LOCK_TIMEOUT}'"
        );
        client.batch_execute(&lock).await?;
        match self.plan(self.version_on_path(client).await?, opening)? {
            Plan::Nothing => Ok(()),
            Plan::Create => self.create(client).await,
            Plan::Migrate { from } => {
                for sql in self.steps(from, opening) {
                    client.batch_execute(sql).await.map_err(|error| not_migrated(&error, from))?;
                }
                Ok(())
            }
        }
    }

    async fn create(&self, client: &Client) -> Result<(), PostgresError> {
        let elsewhere = self.locate(client).await?.elsewhere;
        client.batch_execute(self.schema).await.map_err(|error| {
            let (why, name) = (explain(&error), self.schema_name);
            PostgresError::Tables(format!(
                "its tables cannot be created: {why}. Have an owner run {name}"
            ))
        })?;
        if let Some(other) = elsewhere {
            tracing::warn!(
                "created an empty {}, though schema {other:?} has one. If that one was meant, \
                 the search_path has been lost",
                self.noun
            );
        }
        Ok(())
    }

    /// It keeps no lock on the version table, which another's migration may be about to change.
    async fn version_on_path(&self, client: &Client) -> Result<Option<i32>, PostgresError> {
        if self.locate(client).await?.on_path.is_none() {
            return Ok(None);
        }
        let table = self.version_table;
        let select = format!(
            "SELECT coalesce(max(version), (SELECT min(pg_get_expr(adbin, adrelid))::integer
                FROM pg_attrdef WHERE adrelid = '{table}'::regclass), 1) FROM {table}"
        );
        client.batch_execute("SAVEPOINT look").await?;
        let version = client.query_typed_one(&select, &[]).await?.try_get(0)?;
        client.batch_execute("ROLLBACK TO look; RELEASE look").await?;
        Ok(Some(version))
    }

    async fn check(&self, client: &Client) -> Result<(), PostgresError> {
        // Neon runs without fsync, and is durable through its own storage.
        let at_risk = "SELECT NOT current_setting('fsync')::boolean
            AND current_setting('neon.timeline_id', true) IS NULL";
        if client.query_typed_one(at_risk, &[]).await?.try_get(0)? {
            let noun = self.noun;
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can lose the {noun}");
        }
        let tables = self.data_tables.join(", ");
        Ok(client.batch_execute(&format!("SELECT FROM {tables} LIMIT 0")).await?)
    }

    /// Whether the tables on the current path have ever had a row. It needs no right to them.
    async fn has_been_used(&self, client: &Client) -> Result<bool, PostgresError> {
        let size = "SELECT coalesce(max(pg_relation_size(to_regclass(name))), 0) > 0
            FROM unnest($1) AS name";
        let tables = [&self.data_tables[..1], self.former_tables].concat();
        Ok(client.query_typed_one(size, &[(&tables, Type::TEXT_ARRAY)]).await?.try_get(0)?)
    }

    /// `to_regclass` could answer from a cache that is older than the advisory lock.
    async fn locate(&self, client: &Client) -> Result<Location, PostgresError> {
        let schemas = "SELECT min(nspname::text) FILTER (WHERE pg_table_is_visible(c.oid)),
                min(nspname::text) FILTER (WHERE NOT pg_table_is_visible(c.oid))
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = $1::name";
        let schemas = client.query_typed_one(schemas, &[(&self.version_table, Type::TEXT)]).await?;
        Ok(Location { on_path: schemas.try_get(0)?, elsewhere: schemas.try_get(1)? })
    }
}

fn not_migrated(error: &tokio_postgres::Error, from: usize) -> PostgresError {
    let cure = match error.code() {
        Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
            ". Have its owner run `onceward migrate`, or the script from `onceward migrate --print`"
        }
        Some(&SqlState::LOCK_NOT_AVAILABLE) => ". An open transaction holds its tables; try again",
        _ => "",
    };
    PostgresError::Tables(format!(
        "it cannot be migrated from format {from}: {}{cure}",
        explain(error)
    ))
}

/// The schemas that hold such tables.
struct Location {
    on_path: Option<String>,
    /// One of those that the `search_path` does not show.
    elsewhere: Option<String>,
}
