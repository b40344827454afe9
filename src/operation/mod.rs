//! An operation's record, and every rule for changing it. Nothing here does I/O.

mod error;
mod record;
pub(crate) mod rules;
mod snapshot;

pub use self::error::{JournalError, JournalErrorKind};
pub use self::record::Revision;
pub(crate) use self::record::{
    Closure, Entry, Fingerprint, Generation, Holder, HolderId, LastHeard, Lenient, Open, Record,
    RecordId, Settled, State, StoredBody, StoredRequest, Stuck,
};
pub use self::rules::{Finding, Obstacle};
pub(crate) use self::snapshot::{Snapshot, Step, Times, Timestamp, millis};
