//! Finding a set of tables, or creating it.

use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::error::{PostgresError, explain};
use super::transaction::{Begin, Commit};

/// An advisory lock, so that of many who start at once, one creates the tables.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"onceward");

/// Tables that are created together, and have one format version.
pub(crate) struct Tables {
    /// What messages call them, such as "journal".
    pub(crate) noun: &'static str,
    /// The table whose column `version` holds their format.
    pub(crate) format_table: &'static str,
    pub(crate) format: i32,
    /// The others, which the role must be able to read.
    pub(crate) data_tables: &'static [&'static str],
    /// The SQL that creates them all.
    pub(crate) schema: &'static str,
    /// The public name of that SQL, for a role that may not run it.
    pub(crate) schema_name: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfMissing {
    Create,
    Refuse,
}

impl Tables {
    /// Gives the way to begin a transaction that sees these tables. `asked` is the URL's
    /// `search_path`. After an error the connection may be in a transaction.
    pub(super) async fn ensure(
        &self,
        client: &Client,
        asked: Option<&str>,
        if_missing: IfMissing,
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
            (Some(_), _) => {}
            (None, Some(rival)) => {
                return Err(PostgresError::Tables(format!(
                    "the search_path {path} has no {noun}, but this connection also has the path \
                     {rival_path}, with one in schema {rival:?}. To use that one, name its schema \
                     in the URL. To start another, run {} in the new schema",
                    self.schema_name
                )));
            }
            (None, None) if if_missing == IfMissing::Create => self.create(client).await?,
            (None, None) => return Err(PostgresError::Tables(format!("there is no {noun} there"))),
        }
        self.check(client).await?;
        client.batch_execute("COMMIT").await?;
        Ok(begin)
    }

    async fn create(&self, client: &Client) -> Result<(), PostgresError> {
        client.batch_execute(&format!("SELECT pg_advisory_xact_lock({CREATION_LOCK})")).await?;
        let Location { on_path: None, elsewhere } = self.locate(client).await? else {
            return Ok(());
        };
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

    async fn check(&self, client: &Client) -> Result<(), PostgresError> {
        let Self { noun, format_table, format, .. } = *self;
        let found =
            format!("SELECT max(version), current_setting('fsync')::boolean FROM {format_table}");
        let found = client.query_typed_one(&found, &[]).await?;
        match found.try_get::<_, Option<i32>>(0)? {
            Some(version) if version == format => {}
            Some(version) if version > format => {
                return Err(PostgresError::Tables(format!(
                    "it has format {version}, from a newer release of onceward; \
                     this one reads {format}"
                )));
            }
            _ => {
                return Err(PostgresError::Tables(format!(
                    "the table {format_table} does not say which format the {noun} has"
                )));
            }
        }
        if !found.try_get::<_, bool>(1)? {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can lose the {noun}");
        }
        for table in self.data_tables {
            client.batch_execute(&format!("SELECT FROM {table} LIMIT 0")).await?;
        }
        Ok(())
    }

    /// Whether the tables on the current path have ever had a row. It needs no right to them.
    async fn has_been_used(&self, client: &Client) -> Result<bool, PostgresError> {
        let size = "SELECT coalesce(pg_relation_size(to_regclass($1)), 0) > 0";
        let table = self.data_tables.first();
        Ok(client.query_typed_one(size, &[(&table, Type::TEXT)]).await?.try_get(0)?)
    }

    /// `to_regclass` could answer from a cache that is older than the creation lock.
    async fn locate(&self, client: &Client) -> Result<Location, PostgresError> {
        let schemas = "SELECT min(nspname::text) FILTER (WHERE pg_table_is_visible(c.oid)),
                min(nspname::text) FILTER (WHERE NOT pg_table_is_visible(c.oid))
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = $1::name";
        let schemas = client.query_typed_one(schemas, &[(&self.format_table, Type::TEXT)]).await?;
        Ok(Location { on_path: schemas.try_get(0)?, elsewhere: schemas.try_get(1)? })
    }
}

/// The schemas that hold such tables.
struct Location {
    on_path: Option<String>,
    /// One of those that the `search_path` does not show.
    elsewhere: Option<String>,
}
