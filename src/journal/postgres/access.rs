//! Reading and swapping one row, and trying again while it is locked.

use std::slice;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_postgres::error::SqlState;

use super::batch::Batcher;
use super::metadata;
use super::table::{self, RowId, Stored, Write};
use crate::crypto::Keys;
use crate::db::postgres::{Database, PostgresError};
use crate::journal::store::{Swap, Swapped};
use crate::journal::{Durability, row};
use crate::operation::{JournalError, RecordId, Snapshot, Times};

/// How many large or blocked rows may hold a connection at once: half of the default pool.
const ALONE_AT_ONCE: usize = 8;
/// Before a locked row is tried again. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The ways to the database. Each kind of work has its own, so that only a synced write waits for
/// the disk.
pub(super) struct Batchers {
    pub(super) database: Database,
    reads: Batcher<RowId>,
    synced: Batcher<Arc<Write>>,
    relaxed: Batcher<Arc<Write>>,
    alone: Semaphore,
}

impl Batchers {
    pub(super) fn start(database: &Database) -> Self {
        Self {
            database: database.clone(),
            reads: Batcher::start(database),
            synced: Batcher::start(database),
            relaxed: Batcher::start(database),
            alone: Semaphore::new(ALONE_AT_ONCE),
        }
    }

    async fn read(&self, row: RowId) -> Result<Option<Stored>, PostgresError> {
        match self.reads.submit(row).await {
            Some(Ok(found)) if !found.as_ref().is_some_and(Stored::is_left_out) => Ok(found),
            Some(Err(error)) => Err(error),
            _ => Ok(self
                .alone(|| table::read(&self.database, slice::from_ref(&row), usize::MAX))
                .await?
                .pop()
                .flatten()),
        }
    }

    /// Rare, and so boxed: each row's task would otherwise carry room for it.
    async fn alone<F: Future>(&self, transaction: impl FnOnce() -> F) -> F::Output {
        let _permit = self.alone.acquire().await;
        Box::pin(transaction()).await
    }

    async fn write(&self, write: &Arc<Write>, alone: bool) -> Result<Written, JournalError> {
        let written = if alone {
            let written = self.alone(|| table::write(&self.database, slice::from_ref(write))).await;
            written.map(|mut times| times.pop().flatten())
        } else {
            let batcher = match write.swap.durability {
                Durability::Synced => &self.synced,
                Durability::Relaxed => &self.relaxed,
            };
            batcher.submit(write.clone()).await.ok_or_else(stopped)?
        };
        match written {
            Ok(Some(times)) => Ok(Written::Yes(times)),
            Ok(None) => Ok(Written::Skipped),
            Err(error) if error.refusal().is_some_and(is_about_a_lock) => Ok(Written::Blocked),
            Err(error) => Err(error.into()),
        }
    }
}

enum Written {
    Yes(Times),
    /// The row was locked, or not as expected.
    Skipped,
    /// It waited for a lock, and was rolled back.
    Blocked,
}

fn is_about_a_lock(state: &SqlState) -> bool {
    [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED].contains(state)
}

pub(super) fn stopped() -> JournalError {
    JournalError::unacknowledged("the journal's thread has stopped")
}

/// Serves the tasks that were waiting for one row when it was made. So what one of them learns of
/// the row was true while the others waited, and may answer them too.
pub(super) struct RowAccess<'a> {
    batchers: &'a Batchers,
    keys: &'a Keys,
    id: &'a RecordId,
    row: RowId,
    /// The record or its absence, unless a write may have changed it since.
    known: Option<Option<Snapshot>>,
}

impl<'a> RowAccess<'a> {
    pub(super) fn new(
        batchers: &'a Batchers,
        keys: &'a Keys,
        id: &'a RecordId,
        row: RowId,
    ) -> Self {
        Self { batchers, keys, id, row, known: None }
    }

    pub(super) async fn read(&mut self) -> Result<Option<Snapshot>, JournalError> {
        if let Some(known) = &self.known {
            return Ok(known.clone());
        }
        let found = self.batchers.read(self.row).await?;
        let found = found.map(|row| row.decode(self.keys, self.id)).transpose()?;
        Ok(self.known.insert(found).clone())
    }

    async fn lacks_keys(&self) -> Result<bool, PostgresError> {
        Ok(!self.keys.has_ring() && Box::pin(metadata::read(&self.batchers.database)).await?.sealed)
    }

    /// A write is sent again only when the server has said that it wrote nothing. One whose
    /// connection broke may still be on its way, and could put back a claim that its repeat had
    /// made and its run has since released.
    pub(super) async fn swap(&mut self, write: &Arc<Write>) -> Result<Swapped, JournalError> {
        let Swap { expected, new, .. } = &write.swap;
        if expected.is_none() && new.is_none() {
            let found = self.read().await?;
            return Ok(if found.is_none() { Swapped::Done(None) } else { Swapped::Lost(found) });
        }
        let is_unexpected = |found: &Option<Snapshot>| {
            found.as_ref().map(|found| found.record().revision) != *expected
        };
        let (mut alone, mut pause) = (write.is_large(), Duration::ZERO);
        loop {
            if self.known.as_ref().is_some_and(is_unexpected) {
                return self.read().await.map(Swapped::Lost);
            }
            self.known = None;
            if !pause.is_zero() {
                sleep(pause).await;
            }
            match self.batchers.write(write, alone).await? {
                Written::Yes(times) => {
                    let written = new.clone().map(|entry| Snapshot { entry, times });
                    return Ok(Swapped::Done(self.known.insert(written).clone()));
                }
                // If it is as expected, then the journal needs keys, or else the row was locked.
                Written::Skipped => {
                    if !is_unexpected(&self.read().await?) && self.lacks_keys().await? {
                        return Err(row::needs_keys());
                    }
                }
                Written::Blocked => alone = true,
            }
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }
}
