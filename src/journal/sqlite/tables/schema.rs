//! The tables of format 1.
//!
//! `secure_delete` wipes a deleted row, but not the copies that SQLite may leave in a page's unused
//! space when it moves rows between pages. So there are two tables. `pending` changes all the time,
//! but is small enough to be written anew. `settled` is large, but appending to it moves no row.

use rusqlite::{Connection, Result};

/// Those after `id`.
const COLUMNS: &str = "
    hash INTEGER NOT NULL,       -- of origin, scope and name
    generation INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    created INTEGER NOT NULL,    -- milliseconds since 1970
    updated INTEGER NOT NULL,
    keep INTEGER NOT NULL,       -- milliseconds
    origin TEXT NOT NULL,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    key TEXT,
    record TEXT NOT NULL,        -- JSON
    payload BLOB NOT NULL
";

const INDEX: &str = "
    CREATE TABLE settled_index (
        hash INTEGER NOT NULL,
        id INTEGER NOT NULL,
        PRIMARY KEY (hash, id)
    ) WITHOUT ROWID;
    CREATE TRIGGER unindex AFTER DELETE ON settled BEGIN
        DELETE FROM settled_index WHERE hash = old.hash AND id = old.id;
    END;
    -- Every row of `settled` up to this id is in `settled_index`.
    CREATE TABLE indexed (up_to INTEGER NOT NULL);
    INSERT INTO indexed VALUES (0);";

pub(crate) fn create(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE pending (id INTEGER PRIMARY KEY, {COLUMNS});
         CREATE INDEX pending_by_hash ON pending (hash);
         CREATE TABLE settled (id INTEGER PRIMARY KEY AUTOINCREMENT, {COLUMNS});
         {INDEX}"
    ))
}

/// Copies `pending` to clean pages. `secure_delete` zeroes the old ones whole.
pub(crate) fn rewrite_pending(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE rewritten (id INTEGER PRIMARY KEY, {COLUMNS});
         INSERT INTO rewritten SELECT * FROM pending;
         DROP TABLE pending;
         ALTER TABLE rewritten RENAME TO pending;
         CREATE INDEX pending_by_hash ON pending (hash);"
    ))
}
