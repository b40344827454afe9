//! The SQL for what is known of the journal as a whole: its id, its facts, and whether it is sealed.

use tokio_postgres::types::Type;

use crate::db::postgres::{Database, PostgresError};
use crate::journal::JournalId;

const SELECT: &str = "SELECT uuid_send(id), sealed FROM onceward_journal";
/// For a database that was made from a dump of the schema alone.
const INSERT: &str = "INSERT INTO onceward_journal DEFAULT VALUES ON CONFLICT DO NOTHING";
pub(super) const MARK_SEALED: &str = "UPDATE onceward_journal SET sealed = true WHERE NOT sealed";
#[cfg(feature = "encryption")]
pub(super) const UNMARK_SEALED: &str = "UPDATE onceward_journal SET sealed = false";

const FACTS: &str = "SELECT fact FROM onceward_facts ORDER BY fact COLLATE \"C\"";
const ADD_FACT: &str = "INSERT INTO onceward_facts VALUES ($1) ON CONFLICT DO NOTHING";

#[derive(Clone, Copy)]
pub(super) struct Metadata {
    pub(super) id: JournalId,
    pub(super) sealed: bool,
}

pub(super) async fn read(database: &Database) -> Result<Metadata, PostgresError> {
    let mut rows = database.read(SELECT, &[]).await?;
    if rows.is_empty() {
        database.write(INSERT, &[]).await?;
        rows = database.read(SELECT, &[]).await?;
    }
    let hidden =
        || PostgresError::Tables("this role cannot see the row of onceward_journal".into());
    let row = rows.first().ok_or_else(hidden)?;
    let id = row.try_get::<_, &[u8]>(0)?.try_into().map_err(|_| hidden())?;
    Ok(Metadata { id: JournalId::from_bytes(id), sealed: row.try_get(1)? })
}

pub(super) async fn facts(database: &Database) -> Result<Vec<String>, PostgresError> {
    let rows = database.read(FACTS, &[]).await?;
    Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}

/// A conflict writes nothing, so its commit does not wait for the disk.
pub(super) async fn add_fact(database: &Database, fact: &str) -> Result<(), PostgresError> {
    database.write(ADD_FACT, &[(&fact, Type::TEXT)]).await.map(drop)
}
