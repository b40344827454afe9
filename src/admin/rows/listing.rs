//! Listing an outbox's rows.

use std::fmt;

use super::OutboxRow;
use crate::OperationState;
use crate::crypto::Keys;
use crate::outbox::Outbox;
use crate::outbox::presence::Seen;
use crate::outbox::table::Filter;
use crate::outbox::walk::Walk;
use crate::{Admin, JournalError};

impl Outbox {
    /// Every row, of every origin and scope, oldest first.
    pub fn rows(&self) -> OutboxRows {
        OutboxRows { walk: self.walk(Filter::default()), keys: Keys::default(), workers: None }
    }
}

impl Admin {
    /// The rows of its [outbox](Self::with_outbox), opened with the journal's keys. `None` if it
    /// was given no outbox.
    pub fn rows(&self) -> Option<OutboxRows> {
        Some(OutboxRows { keys: self.store.0.keys(), ..self.outbox.as_ref()?.rows() })
    }
}

/// An outbox's rows, oldest first, read a page at a time. The database does the filtering.
///
/// ```
/// # async fn list(outbox: onceward::Outbox) -> Result<(), onceward::JournalError> {
/// let mut rows = outbox.rows().needing_attention();
/// while let Some(row) = rows.next().await {
///     let row = row?;
///     println!("{} is {}: {:?}", row.name(), row.state(), row.reason());
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing is read until `next` is called"]
pub struct OutboxRows {
    walk: Walk,
    keys: Keys,
    /// Read with the first row.
    workers: Option<Vec<Seen>>,
}

impl OutboxRows {
    /// Opens encrypted rows with these keys, which are the journal's. Without them such rows are
    /// listed as [`Unreadable`](OperationState::Unreadable).
    #[cfg(feature = "encryption")]
    pub fn with_keys(self, keys: crate::KeyRing) -> Self {
        Self { keys: Keys(Some(keys)), ..self }
    }

    /// Only rows with this name.
    pub fn named(mut self, name: impl AsRef<str>) -> Self {
        self.walk.filter.name = Some(name.as_ref().into());
        self
    }

    /// Only rows for this [origin](OutboxRow::origin).
    pub fn at_origin(mut self, origin: impl AsRef<str>) -> Self {
        self.walk.filter.origin = Some(origin.as_ref().into());
        self
    }

    /// Only rows of this scope. The empty one stands for none.
    pub fn in_scope(mut self, scope: impl AsRef<str>) -> Self {
        self.walk.filter.scope = Some(scope.as_ref().into());
        self
    }

    /// Only rows that a worker left in this state.
    pub fn in_state(mut self, state: OperationState) -> Self {
        self.walk.filter.state = Some(state);
        self
    }

    /// Only rows that a worker left stuck, unheard or unreadable.
    pub fn needing_attention(mut self) -> Self {
        self.walk.filter.needs_attention = true;
        self
    }

    /// Begins after the row with this [id](OutboxRow::id), for the next page of a screen.
    pub fn after(self, id: i64) -> Self {
        Self { walk: self.walk.after(id), ..self }
    }

    /// The next row, or `None` after the last. A row that cannot be read is listed as
    /// [`Unreadable`](OperationState::Unreadable). An error is the database's.
    pub async fn next(&mut self) -> Option<Result<OutboxRow, JournalError>> {
        self.try_next().await.transpose()
    }

    async fn try_next(&mut self) -> Result<Option<OutboxRow>, JournalError> {
        let Some(listed) = self.walk.next().await? else { return Ok(None) };
        let workers = match &mut self.workers {
            Some(workers) => workers,
            unread => unread.insert(self.walk.outbox.table.workers().await?),
        };
        Ok(Some(OutboxRow::new(&self.walk.outbox, &self.keys, listed, workers)))
    }
}

impl fmt::Debug for OutboxRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboxRows").field("filter", &self.walk.filter).finish_non_exhaustive()
    }
}
