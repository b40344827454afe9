//! The consumer's own state: which messages are paid.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS payments (
    message_id TEXT PRIMARY KEY,
    order_id TEXT NOT NULL,
    charge_id TEXT              -- null if the charge was made but its answer is lost
)";

/// Any number of deliveries, in any order, leave the same row.
const UPSERT: &str = "INSERT INTO payments VALUES (?, ?, ?)
    ON CONFLICT (message_id) DO UPDATE SET charge_id = excluded.charge_id WHERE charge_id IS NULL";

pub struct Payments(Arc<Mutex<Connection>>);

impl Payments {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    pub async fn upsert(&self, id: String, order: String, charge: Option<String>) -> Result<()> {
        let connection = Arc::clone(&self.0);
        let write = move || connection.lock().unwrap().execute(UPSERT, (id, order, charge));
        tokio::task::spawn_blocking(write).await??;
        Ok(())
    }
}
