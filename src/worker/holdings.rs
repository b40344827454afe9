//! The rows that a worker has in memory, which bound how many more it leases.

use std::collections::HashMap;

use crate::outbox::table::{Amount, RowId};

const MAX_BYTES: usize = 16 << 20;
const MAX_ROWS_IN_A_LEASE: usize = 1000;

#[derive(Default)]
pub(super) struct Holdings {
    /// The sizes of the rows that are having their turn, or waiting for it.
    working: HashMap<RowId, usize>,
    bytes: usize,
    /// How many have had their turn, and are not yet written back.
    unrecorded: usize,
}

impl Holdings {
    /// False if it is here already, because its lease ran out and we took it again.
    pub(super) fn take(&mut self, row: RowId, size: usize) -> bool {
        let is_new = !self.working.contains_key(&row);
        if is_new {
            self.working.insert(row, size);
            self.bytes += size;
        }
        is_new
    }

    pub(super) fn finish(&mut self, row: RowId) {
        self.bytes -= self.working.remove(&row).unwrap_or(0);
        self.unrecorded += 1;
    }

    pub(super) fn recorded(&mut self, rows: usize) {
        self.unrecorded -= rows;
    }

    pub(super) fn working(&self) -> Vec<RowId> {
        self.working.keys().copied().collect()
    }

    pub(super) fn is_working(&self) -> bool {
        !self.working.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_working() && self.unrecorded == 0
    }

    /// How much to lease now. Nothing until half of the rows leased ahead have started, so that
    /// one statement takes many, and nothing while the database takes no writes.
    pub(super) fn room(&self, concurrency: usize) -> Option<Amount> {
        let rows = (2 * concurrency).saturating_sub(self.working.len());
        let bytes = MAX_BYTES.saturating_sub(self.bytes);
        (rows >= concurrency.div_ceil(2) && bytes > 0 && self.unrecorded <= 4 * concurrency)
            .then_some(Amount { rows: rows.min(MAX_ROWS_IN_A_LEASE), bytes })
    }
}
