//! Walking through records a page at a time.

use std::{fmt, vec};

use crate::journal::SharedStore;
use crate::journal::store::{Cursor, Filter, Listed};
use crate::operation::rules::Resumer;
use crate::operation::{JournalError, Operation};

pub(super) struct Walk {
    store: SharedStore,
    filter: Filter,
    page: vec::IntoIter<Listed>,
    next: Option<Cursor>,
}

impl Walk {
    pub(super) fn new(store: &SharedStore, filter: Filter) -> Self {
        let page = vec::IntoIter::default();
        Self { store: store.clone(), filter, page, next: Some(Cursor::default()) }
    }

    pub(super) fn after(self, cursor: Cursor) -> Self {
        Self { next: Some(cursor), ..self }
    }

    /// A failure of the store ends the walk.
    pub(super) async fn next(&mut self) -> Result<Option<Listed>, JournalError> {
        while let (0, Some(after)) = (self.page.len(), self.next) {
            let page = self.store.0.list(&self.filter, after).await;
            self.next = page.as_ref().ok().and_then(|page| page.next);
            self.page = page?.records.into_iter();
        }
        Ok(self.page.next())
    }
}

/// Open operations, oldest first, read from the journal a page at a time.
///
/// ```
/// # async fn list(client: onceward::Client) -> Result<(), onceward::JournalError> {
/// let mut open = client.pending();
/// while let Some(operation) = open.next().await {
///     let operation = operation?;
///     println!("{}: {:?}", operation.name(), operation.obstacle());
/// }
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing is read until `next` is called"]
pub struct Operations {
    walk: Result<Walk, Option<JournalError>>,
    resumer: Option<Resumer>,
}

impl Operations {
    pub(super) fn new(walk: Walk, resumer: Option<Resumer>) -> Self {
        Self { walk: Ok(walk), resumer }
    }

    pub(crate) fn failed(error: JournalError) -> Self {
        Self { walk: Err(Some(error)), resumer: None }
    }

    /// The next operation, or `None` after the last. A damaged record gives an error of kind
    /// [`Unreadable`](crate::JournalErrorKind::Unreadable), and the list goes on; any other
    /// error ends it.
    pub async fn next(&mut self) -> Option<Result<Operation, JournalError>> {
        if let (Ok(walk), Some(resumer)) = (&self.walk, &self.resumer)
            && walk.next == Some(Cursor::default())
            && let Ok(facts) = walk.store.0.facts().await
        {
            resumer.caller.learn(&facts);
        }
        let listed = match &mut self.walk {
            Ok(walk) => walk.next().await.transpose()?,
            Err(error) => Err(error.take()?),
        };
        Some(listed.and_then(|Listed { id, record, times, .. }| {
            Ok(Operation::listed(id, record?, times, self.resumer.as_ref()))
        }))
    }
}

impl fmt::Debug for Operations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operations").finish_non_exhaustive()
    }
}
