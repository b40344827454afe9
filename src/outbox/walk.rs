//! Reading the rows that pass a filter, a page at a time.

use std::vec;

use super::Outbox;
use super::table::{Filter, Listed, PAGE_BYTES, PAGE_ROWS, RowId, Stored};
use crate::operation::{JournalError, RecordId};

pub(crate) struct Walk {
    pub(crate) outbox: Outbox,
    pub(crate) filter: Filter,
    /// `None` after the last page, and after an error.
    after: Option<RowId>,
    page: vec::IntoIter<Listed>,
}

impl Walk {
    pub(crate) fn after(self, row: RowId) -> Self {
        Self { after: Some(row), ..self }
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Listed>, JournalError> {
        loop {
            match self.step().await? {
                Some(listed) if !self.filter.passes(&listed.row) => {}
                next => return Ok(next),
            }
        }
    }

    /// It takes a bounded time, and so may give a row that does not pass.
    pub(crate) async fn step(&mut self) -> Result<Option<Listed>, JournalError> {
        if self.page.len() == 0
            && let Some(after) = self.after.take()
        {
            let page = self.outbox.table.list(&self.filter, after).await?;
            let size = |row: &Stored| row.size.max(row.text.as_ref().map_or(0, Vec::len));
            let bytes = page.iter().map(|it| size(&it.row)).fold(0, usize::saturating_add);
            let is_full = page.len() >= PAGE_ROWS || bytes >= PAGE_BYTES;
            self.after = page.last().filter(|_| is_full).map(|it| it.row.id);
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}

impl Outbox {
    /// Oldest first.
    pub(crate) fn walk(&self, filter: Filter) -> Walk {
        let page = vec::IntoIter::default();
        Walk { outbox: self.clone(), filter, after: Some(RowId::MIN), page }
    }

    pub(crate) fn walk_named(&self, name: &RecordId) -> Walk {
        self.walk(Filter::named(name.clone()))
    }
}
