//! What a database must do for an outbox. Each method is one transaction, for any number of rows.
//!
//! A row is kept in two tables. Its text is written once. Beside it is a narrow job that says when
//! it is due and who has it, so that no lease rewrites a body. A job's stage moves so:
//!
//! | From | To | By |
//! |---|---|---|
//! | | `first`; with a delay or an order key, `scheduled` | the app's insert |
//! | `scheduled`, and due | `behind`, if another row is ahead under its key; else `first` or `retry` | [`admit`](Table::admit) |
//! | `behind` | `first` | [`update`](Table::update), when it removes the row ahead |
//! | `first`, `retry` | `urgent`, at its deadline | `admit` |
//! | any | `urgent` | [`Edit::Expedite`] |
//! | any | `scheduled`, or gone | `update` |

mod lane;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

pub(crate) use self::lane::{Bulk, Lane, Priority};
pub(crate) use self::stored::{Listed, Progress, Stored};
use super::Backlog;
use super::presence::{Presence, Seen};
use super::receipt::{Mark, Receipt};
use crate::operation::{JournalError, OperationState, RecordId};
use crate::types::runtime::FOREVER;

/// A page of a listing ends at this many rows, or with the row that passes this many bytes.
pub(super) const PAGE_ROWS: usize = 500;
pub(crate) const PAGE_BYTES: usize = 4 << 20;

/// An error of kind `Unavailable` may pass. Any other is for a person to mend.
pub(crate) type TableFuture<'a, T> = BoxFuture<'a, Result<T, JournalError>>;

pub(crate) trait Table: Send + Sync {
    fn insert(&self, text: String) -> TableFuture<'_, ()>;

    /// What there is to do at an origin, in one scope or in all. It writes nothing.
    fn poll(&self, origin: &str, scope: Option<&str>) -> TableFuture<'_, Polled>;

    /// Moves a batch of the rows whose time has come to their next stage, and says how many.
    fn admit(&self, origin: &str) -> TableFuture<'_, u64>;

    /// Takes from each lane at most so many of the rows that have been due longest, but none whose
    /// name another row has that is leased, or older and in that lane. It takes nothing unless the
    /// origin is bound to the journal.
    fn lease(
        &self,
        binding: &Binding,
        picks: &[(Lane, usize)],
        lease: Lease,
    ) -> TableFuture<'_, Vec<Stored>>;

    /// Takes this row, unless it or another row of its name is leased.
    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, Option<Stored>>;

    /// Starts the lease again, on those of the rows that still have its token.
    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()>;

    /// Records each receipt that [is news](super::receipt::Hearing::is_news), and makes each change
    /// to a row that still has this token. It does all of that or nothing.
    fn update(&self, updates: &[Update], token: Token) -> TableFuture<'_, Result<(), Refused>>;

    fn mark(&self, mark: &str) -> TableFuture<'_, Option<Mark>>;

    /// Binds the origin unless it is bound, and gives the journal that it is bound to.
    fn bind(&self, binding: &Binding) -> TableFuture<'_, String>;

    /// Notes that a worker was seen, binds its origin likewise, and clears a batch of the outcomes
    /// whose time is up. It says whether more are left to clear, and does not wait for a busy file.
    fn heartbeat(&self, binding: &Binding, presence: &Presence) -> TableFuture<'_, bool>;

    /// Durably, whoever has the rows. Says how many it changed.
    fn edit(&self, edit: Edit) -> TableFuture<'_, u64>;

    /// A page of rows in order. Only the last is short of both limits. Where no index serves the
    /// filter, one in 256 of the other rows comes too, so that a page ends even if none passes.
    fn list(&self, filter: &Filter, after: RowId) -> TableFuture<'_, Vec<Listed>>;

    fn backlog(&self, by_scope: bool) -> TableFuture<'_, Vec<Backlog>>;

    fn workers(&self) -> TableFuture<'_, Vec<Seen>>;

    /// The journal that the origin is bound to.
    fn journal_of(&self, origin: &str) -> TableFuture<'_, Option<String>>;

    /// Whether it is a file that has none of an app's tables, and has never had a row.
    fn is_unused(&self) -> TableFuture<'_, bool> {
        Box::pin(async { Ok(false) })
    }

    /// Clears the files of what has been deleted, as far as the app's readers allow.
    fn scrub(&self) -> TableFuture<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Whether its text columns can hold any character.
    fn holds_unicode(&self) -> bool {
        true
    }
}

/// Rises in the order of queuing.
pub(crate) type RowId = i64;

pub(crate) struct Polled {
    /// The one that the origin is bound to.
    pub(crate) journal: Option<String>,
    /// How long until there is something to [admit](Table::admit).
    pub(crate) admit_in: Option<Duration>,
    /// In order. All the rows of one may be leased already.
    pub(crate) lanes: Vec<Lane>,
}

/// An origin, and the journal of whoever works on it.
#[derive(Clone)]
pub(crate) struct Binding {
    pub(crate) origin: Arc<str>,
    pub(crate) journal: String,
    /// The journal seals, so binding marks the outbox as sealed too.
    pub(crate) seals: bool,
}

/// Marks the rows of one worker. A row that nobody has is marked zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Token(pub(crate) i64);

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
}

/// The end of a lease.
#[derive(Clone)]
pub(crate) struct Update {
    pub(crate) id: RowId,
    pub(crate) receipt: Option<Receipt>,
    /// Its route, if the table does not have it yet.
    pub(crate) route: Option<Arc<str>>,
    pub(crate) change: Change,
}

impl Update {
    pub(crate) fn of(id: RowId, change: Change) -> Self {
        Self { id, receipt: None, route: None, change }
    }
}

#[derive(Clone)]
pub(crate) enum Change {
    /// With `has_key`, the next row under its order key takes its place.
    Remove { has_key: bool },
    /// It is ready for the next worker as it was, but for an audience that is given.
    Release { audience: Option<String> },
    /// It waits, unless it was [expedited](Edit::Expedite) meanwhile, and at least until it is
    /// first due. It is urgent from `deadline` on. If it is not `unaccounted`, then no row of its
    /// name is any longer. If it is, their flags stay as they are.
    PutBack { wait: Duration, deadline: Option<Duration>, progress: Progress },
}

/// Why the database did not take a receipt, such as the error of the app's trigger.
pub(crate) struct Refused(pub(crate) String);

pub(crate) enum Edit {
    /// Has a worker look at these rows now. One that may not be sent yet still is not.
    Expedite(Vec<RowId>),
    /// Only if nobody has taken the row since it was read with so many attempts.
    Reschedule { row: RowId, attempts: i32, delay: Duration },
    /// A person has said whether the row was applied, so no row of its name is `unaccounted`.
    Account(RowId),
    /// Only if it is not leased, and still has so many attempts.
    Discard { row: RowId, attempts: i32 },
    /// The same row with another text, unless that has lost the size `if_size`, as it does when it
    /// is erased. A reason that has taken the place of the old one stays.
    Rewrite {
        row: RowId,
        text: String,
        if_size: Option<i64>,
        audience: String,
        reason: String,
        old_reason: String,
    },
    /// Binds the origin whatever it was bound to, and has every row of it that a worker could have
    /// sent be `unaccounted`, stuck, unleased and expedited.
    Rebind(Binding),
    /// Clears the content of the outcomes that pass the filter's origin, scope and name.
    ClearOutcomes(Filter),
    #[cfg(feature = "encryption")]
    Seal(bool),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub(crate) origin: Option<Arc<str>>,
    pub(crate) scope: Option<Arc<str>>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) state: Option<OperationState>,
    pub(crate) needs_attention: bool,
}

impl Filter {
    pub(crate) fn named(RecordId { origin, scope, name }: RecordId) -> Self {
        Self { origin: Some(origin), scope: Some(scope), name: Some(name), ..Self::default() }
    }

    pub(crate) fn passes(&self, row: &Stored) -> bool {
        let RecordId { origin, scope, name } = &row.name;
        [(&self.origin, origin), (&self.scope, scope), (&self.name, name)]
            .iter()
            .all(|(only, own)| only.as_ref().is_none_or(|only| only == *own))
            && self.state.is_none_or(|state| state == row.progress.state)
            && (!self.needs_attention || row.progress.state.needs_attention())
    }

    /// The condition that lets the best index be used. A statement checks all the rest as well.
    fn indexed(&self) -> Index {
        let moves_by_itself =
            |state| matches!(state, OperationState::Queued | OperationState::Waiting);
        match self {
            Self { name: Some(_), .. } => Index::Name,
            _ if self.needs_attention || !self.state.is_none_or(moves_by_itself) => {
                Index::Attention
            }
            _ => Index::Id,
        }
    }
}

enum Index {
    Name,
    Attention,
    Id,
}

/// Rounded up, so that no wait is cut short.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.min(FOREVER).as_nanos().div_ceil(1_000_000) as i64
}
