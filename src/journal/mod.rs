//! The memory of operations. The rules are written once; a store only reads and swaps records.

mod admin;
mod claim;
mod error;
mod fingerprint;
mod header_pairs;
mod listing;
mod memory;
mod operation;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod pruning;
mod record;
mod revision;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod row;
mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod store;

use std::sync::Arc;

pub use self::admin::{Admin, Finding};
pub(crate) use self::claim::{Admission, Applicant, Fresh, Pass, claim, resume};
pub use self::error::{JournalError, JournalErrorKind};
pub(crate) use self::fingerprint::Fingerprint;
pub use self::listing::Operations;
pub use self::memory::MemoryJournal;
pub(crate) use self::operation::Resumer;
pub use self::operation::{Obstacle, Operation};
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresJournal;
pub(crate) use self::pruning::Pruner;
pub(crate) use self::record::{
    Entry, LastHeard, Pending, Record, RecordId, State, StoredRequest, Token,
};
pub use self::revision::Revision;
pub(crate) use self::rules::{Parted, Parting, bind, credential_digest, part, settle};
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteJournal;
pub(crate) use self::store::{Durability, Found, SharedStore, Step, Store};

/// Where a client records its operations: [`MemoryJournal`], `SqliteJournal` or
/// `PostgresJournal`. Clones of one journal, and references to it, share its records.
///
/// The trait is sealed, since a store that is not exactly atomic would charge twice.
pub trait Journal: sealed::Sealed + Send + Sync {}

impl<J: Journal + ?Sized> Journal for &J {}
impl<J: Journal + ?Sized> Journal for Box<J> {}
impl<J: Journal + ?Sized> Journal for Arc<J> {}

pub(crate) mod sealed {
    use super::{Arc, SharedStore};

    pub trait Sealed {
        fn store(&self) -> SharedStore;
    }

    macro_rules! through_pointer {
        ($($pointer:ty),*) => {$(
            impl<J: Sealed + ?Sized> Sealed for $pointer {
                fn store(&self) -> SharedStore {
                    (**self).store()
                }
            }
        )*};
    }

    through_pointer!(&J, Box<J>, Arc<J>);
}
