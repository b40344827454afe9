//! Charges and keys in one database, so that neither is ever stored without the other.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};
use serde::{Deserialize, Serialize};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS charges (
        id INTEGER PRIMARY KEY,
        order_id TEXT NOT NULL,
        amount INTEGER NOT NULL,
        key TEXT NOT NULL       -- for people to look up, long after it has expired
    );
    -- A server with several customers makes the customer part of this primary key.
    CREATE TABLE IF NOT EXISTS keys (
        key TEXT PRIMARY KEY,
        request TEXT NOT NULL,
        answer TEXT NOT NULL,
        expires REAL NOT NULL   -- seconds since 1970
    );
    CREATE INDEX IF NOT EXISTS keys_by_expiry ON keys (expires);";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewCharge {
    order: String,
    amount: NonZeroU32,
}

#[derive(Serialize)]
pub struct Charge {
    id: String,
    order: String,
    amount: u32,
    key: String,
}

pub enum Answer {
    First(String),
    Replay(String),
    OtherRequest,
}

pub struct Books {
    connection: Connection,
    retention: Duration,
}

impl Books {
    pub fn open(path: &Path, retention: Duration) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self { connection, retention })
    }

    /// The answer for a key that is known.
    pub fn recall(&self, key: &str, request: &NewCharge) -> Result<Option<Answer>> {
        recall(&self.connection, key, request)
    }

    /// Looks for the key, makes the charge and stores the key, all or nothing. Were the key kept
    /// elsewhere, a crash between the two writes would let a repeat charge again.
    pub fn charge(&mut self, key: &str, request: &NewCharge) -> Result<Answer> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if let Some(answer) = recall(&transaction, key, request)? {
            return Ok(answer);
        }
        transaction.execute("DELETE FROM keys WHERE expires <= unixepoch('subsec')", [])?;
        let charge = transaction.query_row(
            "INSERT INTO charges (order_id, amount, key) VALUES (?, ?, ?) RETURNING *",
            params![request.order, request.amount.get(), key],
            Charge::from_row,
        )?;
        let answer = serde_json::to_string(&charge)?;
        transaction.execute(
            "INSERT INTO keys VALUES (?, ?, ?, unixepoch('subsec') + ?)",
            params![key, serde_json::to_string(request)?, answer, self.retention.as_secs_f64()],
        )?;
        transaction.commit()?;
        Ok(Answer::First(answer))
    }

    pub fn charges(&self) -> Result<Vec<Charge>> {
        let mut all = self.connection.prepare("SELECT * FROM charges ORDER BY id")?;
        Ok(all.query_map([], Charge::from_row)?.collect::<Result<_, _>>()?)
    }
}

/// Requests are compared as parsed, so spacing and the order of members do not matter.
fn recall(connection: &Connection, key: &str, request: &NewCharge) -> Result<Option<Answer>> {
    let known = connection.query_row(
        "SELECT request = ?, answer FROM keys WHERE key = ? AND expires > unixepoch('subsec')",
        params![serde_json::to_string(request)?, key],
        |row| Ok(if row.get(0)? { Answer::Replay(row.get(1)?) } else { Answer::OtherRequest }),
    );
    Ok(known.optional()?)
}

impl Charge {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: format!("ch_{}", row.get::<_, i64>("id")?),
            order: row.get("order_id")?,
            amount: row.get("amount")?,
            key: row.get("key")?,
        })
    }
}
