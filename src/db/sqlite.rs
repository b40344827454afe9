//! Finding a store's tables in a SQLite file, and creating or migrating them.

use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::{Format, FormatError, Opening, Plan};

/// How long to wait for another process that may be migrating a large store.
pub(crate) const MIGRATION_WAIT: Duration = Duration::from_secs(30 * 60);

/// Leaves the file with the tables of today's format, or as it was. Many processes may do so at
/// once.
pub(crate) fn prepare<E: From<rusqlite::Error> + From<FormatError>>(
    connection: &Connection,
    format: &Format,
    opening: &Opening,
) -> Result<(), E> {
    let version = |connection: &Connection| Ok::<_, E>(version_in(connection, format)?);
    prepare_with(connection, format, opening, version)
}

/// As [`prepare`], for a store that has its version elsewhere than in a table.
pub(crate) fn prepare_with<E: From<rusqlite::Error> + From<FormatError>>(
    connection: &Connection,
    format: &Format,
    opening: &Opening,
    version: impl Fn(&Connection) -> Result<Option<i32>, E>,
) -> Result<(), E> {
    let timeout: u32 = connection.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
    let snapshot = connection.unchecked_transaction()?;
    let plan = format.plan(version(&snapshot)?, opening)?;
    drop(snapshot);
    if plan != Plan::Nothing {
        if plan != Plan::Create {
            connection.busy_timeout(MIGRATION_WAIT)?;
        }
        let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
        // Another process may have done it while this one waited.
        match format.plan(version(&transaction)?, opening)? {
            Plan::Nothing => {}
            Plan::Create => transaction.execute_batch(format.schema)?,
            Plan::Migrate { from } => {
                format.steps(from, opening).try_for_each(|sql| transaction.execute_batch(sql))?
            }
        }
        transaction.commit()?;
        connection.busy_timeout(Duration::from_millis(timeout.into()))?;
    }
    connection.prepare(&format!("SELECT 1 FROM {}", format.data_tables.join(", ")))?;
    Ok(())
}

fn version_in(connection: &Connection, format: &Format) -> rusqlite::Result<Option<i32>> {
    let table = format.version_table;
    if !connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?")?.exists([table])? {
        return Ok(None);
    }
    let select = format!(
        "SELECT coalesce(max(version), (SELECT CAST(dflt_value AS INTEGER)
            FROM pragma_table_info('{table}') WHERE name = 'version'), 1) FROM {table}"
    );
    connection.query_row(&select, [], |row| row.get(0))
}
