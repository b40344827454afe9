//! What tests do to a journal behind its back, and so all that they know of its tables.

use std::path::Path;
use std::time::Duration;

use super::clients::JournalFile;

pub enum Tampering<'a> {
    /// Moves every record this far into the past.
    Age(Duration),
    /// As if the store's clock had been set back.
    Postdate(Duration),
    /// Cuts short the record of the operation with this name.
    Damage(&'a str),
}

impl Tampering<'_> {
    fn statement(&self, unit: &str) -> String {
        let shift = |sign, by: &Duration| {
            let by = format!("{sign} {} {unit}", by.as_millis());
            format!("UPDATE onceward_records SET created = created {by}, updated = updated {by}")
        };
        match self {
            Self::Age(by) => shift('-', by),
            Self::Postdate(by) => shift('+', by),
            Self::Damage(name) => {
                format!("UPDATE onceward_records SET record = '{{' WHERE name = '{name}'")
            }
        }
    }

    pub fn apply_to_sqlite(&self, file: &JournalFile) {
        let changed = match self {
            Self::Damage(_) => edit_sqlite_records(file.path(), &self.statement("")),
            _ => connect(&file.path()).execute(&self.statement(""), []).unwrap() as u64,
        };
        assert_ne!(changed, 0, "no row was changed");
    }

    #[cfg(feature = "postgres")]
    pub async fn apply_to_postgres(&self, schema: &super::postgres::Schema) {
        let statement = self.statement("* interval '1 ms'");
        assert_ne!(schema.sql.execute(&statement, &[]).await.unwrap(), 0, "no row was changed");
    }
}

/// Runs SQL on a SQLite journal as if `onceward_records` had the columns `record` and `payload`, as
/// it has in PostgreSQL. Says how many rows the last statement changed.
pub fn edit_sqlite_records(path: impl AsRef<Path>, sql: &str) -> u64 {
    const UNPACK: &str = "BEGIN IMMEDIATE;
        CREATE TEMP TABLE onceward_records AS
        SELECT origin, scope, name, key, stage, generation, revision, created, updated, keep,
            CAST(substr(content, 1, record_length) AS TEXT) AS record,
            coalesce(payload, substr(content, record_length + 1, payload_length)) AS payload
        FROM main.onceward_records r JOIN onceward_blocks s ON s.id = r.block
            LEFT JOIN onceward_large_payloads USING (block)
        ORDER BY r.id";
    const PACK: &str = "UPDATE onceward_records SET payload = coalesce(CAST(payload AS BLOB), x'');
        DELETE FROM main.onceward_records;
        DELETE FROM onceward_blocks;
        DELETE FROM onceward_large_payloads;
        INSERT INTO onceward_blocks SELECT n, length(content), 0, content FROM (
            SELECT rowid AS n, CAST(record || iif(length(payload) > 16384, '', payload) AS BLOB) AS content
            FROM onceward_records);
        INSERT INTO onceward_large_payloads (block, payload)
        SELECT rowid, payload FROM onceward_records WHERE length(payload) > 16384;
        INSERT INTO main.onceward_records
        SELECT rowid, origin, scope, name, key, stage, generation, revision, created, updated, keep,
            rowid, length(CAST(record AS BLOB)), length(payload)
        FROM onceward_records;
        COMMIT";
    let connection = connect(path.as_ref());
    connection.execute_batch(&format!("{UNPACK}; {sql}")).unwrap();
    let changed = connection.changes();
    connection.execute_batch(PACK).unwrap();
    changed
}

fn connect(path: &Path) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_secs(120)).unwrap();
    connection
}
