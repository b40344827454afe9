//! The stores that hold records: in memory, in SQLite and in PostgreSQL. They know no rules.

mod id;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod row;
mod shared;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use self::id::JournalId;
pub use self::memory::MemoryJournal;
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresJournal;
pub(crate) use self::shared::SharedStore;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteJournal;
pub(crate) use self::store::{Durability, Store};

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
