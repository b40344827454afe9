//! An operator's work on an outbox.

mod actions;
#[cfg(feature = "metrics")]
mod gauges;
mod listing;
#[cfg(feature = "encryption")]
mod rekeying;

pub use self::listing::{OutboxRow, OutboxRows};
