//! An operator's work on an outbox, and what workers and clients share with it.

mod actions;
mod erasing;
mod job;
mod listing;
#[cfg(feature = "encryption")]
mod rekeying;
mod row;
mod stores;
mod workers;

pub(crate) use self::job::{content_of, job_of};
pub use self::listing::OutboxRows;
pub use self::row::OutboxRow;
pub(crate) use self::stores::Stores;
pub use self::workers::{OpenBreaker, WorkerStatus};
