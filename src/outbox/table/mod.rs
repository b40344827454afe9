//! What a database must do for an outbox. Each method is one statement, for any number of rows.
//!
//! A row is kept in two tables. Its text is written once. Beside it is a narrow entry that says
//! when it is due and who has it, so that no lease rewrites a body.

mod backlog;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

pub use self::backlog::Backlog;
pub use self::stored::RowState;
pub(crate) use self::stored::{Progress, Stored};
use crate::JournalError;
use crate::operation::RecordId;
use crate::types::runtime::FOREVER;

/// A page of a listing ends at this many rows, or with the row that passes this many bytes.
const PAGE: Amount = Amount { rows: 500, bytes: 4 << 20 };

/// An error of kind `Unavailable` may pass. Any other is for a person to mend.
pub(crate) type TableFuture<'a, T> = BoxFuture<'a, Result<T, JournalError>>;

pub(crate) trait Table: Send + Sync {
    fn insert(&self, text: String) -> TableFuture<'_, ()>;

    /// Takes the rows that have been due longest, but none of a newer format. If there are none,
    /// it writes nothing.
    fn lease(&self, lane: &Lane, amount: Amount, lease: Lease) -> TableFuture<'_, Vec<Stored>>;

    /// Takes this row unless another has it, and says whether it did.
    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, bool>;

    /// Starts the lease again, on those of the rows that still have its token.
    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()>;

    /// Deletes those of the rows that still have this token.
    fn acknowledge(&self, rows: &[RowId], token: Token) -> TableFuture<'_, ()>;

    /// Ends the lease on those of the rows that still have this token, and has them wait, unless
    /// they were [hurried](Self::hurry) meanwhile.
    fn put_back(&self, rows: &[PutBack], token: Token) -> TableFuture<'_, ()>;

    /// Makes the rows with this name due now.
    fn hurry(&self, name: &RecordId) -> TableFuture<'_, ()>;

    /// Durably, whoever has the row. Says whether it is still there.
    #[cfg(feature = "encryption")]
    fn rewrite(&self, row: Rewrite) -> TableFuture<'_, bool>;

    /// The oldest row with this name.
    fn first(&self, name: &RecordId) -> TableFuture<'_, Option<Stored>>;

    /// A [`PAGE`] of rows in order, which is empty only after the last.
    fn list(&self, name: Option<&str>, after: RowId) -> TableFuture<'_, Vec<Stored>>;

    fn backlog(&self) -> TableFuture<'_, Vec<Backlog>>;
}

/// Rises in the order of queuing.
pub(crate) type RowId = i64;

/// The rows that one worker takes.
#[derive(Clone)]
pub(crate) struct Lane {
    pub(crate) origin: Arc<str>,
    /// `None` is every scope.
    pub(crate) scope: Option<Arc<str>>,
}

/// At most so many rows, and none after the one that passes so many bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Amount {
    pub(crate) rows: usize,
    pub(crate) bytes: usize,
}

/// Marks the rows of one worker. A row that nobody has is marked zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Token(i64);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Lease {
    pub(crate) token: Token,
    pub(crate) length: Duration,
}

impl Lease {
    pub(crate) const DEFAULT_LENGTH: Duration = Duration::from_secs(30);

    pub(crate) fn new(length: Duration) -> Self {
        Self { token: Token(rand::random_range(1..=i64::MAX)), length }
    }

    /// Renewing with this gives rows back.
    pub(crate) fn ended(self) -> Self {
        Self { length: Duration::ZERO, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct PutBack {
    pub(crate) id: RowId,
    pub(crate) wait: Duration,
    pub(crate) progress: Progress,
}

/// The same row under another key.
#[cfg(feature = "encryption")]
pub(crate) struct Rewrite {
    pub(crate) id: RowId,
    pub(crate) text: String,
    pub(crate) reason: String,
    /// A reason that a turn has written in its place stays.
    pub(crate) old_reason: String,
}

/// Rounded up, so that no wait is cut short.
fn millis(duration: Duration) -> i64 {
    duration.min(FOREVER).as_nanos().div_ceil(1_000_000) as i64
}
