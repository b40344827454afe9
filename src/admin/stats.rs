//! A journal's figures for a dashboard.

use std::time::Duration;

use super::Admin;
use crate::operation::JournalError;

/// How much is open in a journal, over all origins and scopes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stats {
    open: u64,
    oldest: Option<Duration>,
}

impl Stats {
    /// How many operations are open: those of running calls, and those left in doubt.
    pub fn open(&self) -> u64 {
        self.open
    }

    /// The [age](crate::Operation::age) of the oldest of them. `None` if nothing is open.
    pub fn oldest_open(&self) -> Option<Duration> {
        self.oldest
    }
}

impl Admin {
    /// How much is open. It reads no record, so those that are damaged or encrypted count too,
    /// and settled operations do not slow it.
    pub async fn stats(&self) -> Result<Stats, JournalError> {
        let tally = self.store.0.tally().await?;
        Ok(Stats { open: tally.open, oldest: tally.oldest })
    }
}
