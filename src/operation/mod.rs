//! An operation's record, and every rule for changing it. Nothing here does I/O.

mod error;
pub(crate) mod identity;
mod record;
pub(crate) mod rules;
mod snapshot;
mod state;
mod view;

pub use self::error::{JournalError, JournalErrorKind};
pub(crate) use self::identity::Fingerprint;
pub(crate) use self::record::Author;
pub(crate) use self::record::{
    Closure, Entry, FirstKey, Generation, Holder, HolderId, LastHeard, Open, Record, RecordId,
    Replay, Settled, State, StoredBody, StoredRequest, Stuck,
};
pub use self::record::{Event, EventKind, Revision};
pub use self::rules::{Finding, Obstacle};
pub(crate) use self::snapshot::{Snapshot, Step, Times, Timestamp, millis};
pub use self::state::OperationState;
pub use self::view::Operation;
