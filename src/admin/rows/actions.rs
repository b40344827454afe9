//! An operator's work on a row. It sends nothing, and needs no contract or credentials.

use super::OutboxRow;
use crate::crypto::Keys;
use crate::engine::Job;
use crate::operation::RecordId;
use crate::outbox::Outbox;
use crate::{Admin, Finding, JournalError, JournalErrorKind, Operation, Outcome, Revision};

/// `journal` must be **the workers' journal**. Any other knows nothing of what they have sent.
impl OutboxRow {
    /// What the journal holds under this row's name.
    pub async fn operation(&self, journal: &Admin) -> Result<Option<Operation>, JournalError> {
        journal.status(self.name.clone(), None).await
    }

    /// Makes it due now, even within its [`delay`](crate::Queued::delay), and lets a worker try
    /// again what it had given up because repeats brought the same reply. It allows no repeat
    /// that could do harm, and lifts no pause.
    pub async fn retry(&self, journal: &Admin) -> Result<(), JournalError> {
        journal.retry_id(&self.name).await?;
        self.outbox.hurry(&self.name).await
    }

    /// As [`Client::cancel`](crate::Client::cancel), but `Applied` speaks of the name: without a
    /// contract, this cannot tell whether it was this row's request that was applied.
    ///
    /// # Errors
    ///
    /// Also [`NotFound`](JournalErrorKind::NotFound), if the row has gone.
    pub async fn cancel(&self, journal: &Admin) -> Result<Outcome, JournalError> {
        let outcome =
            self.read_again(journal).await?.cancel(&journal.store, journal.by.clone()).await?;
        if outcome != Outcome::Unknown {
            self.outbox.announce(&self.name).await;
        }
        Ok(outcome)
    }

    /// Records what a person found out, and makes the row due. After "applied" the handler hears
    /// so. After "not applied" the request is sent anew if it has time left, and else the handler
    /// hears `NotApplied`.
    ///
    /// `revision` is that of its [`operation`](Self::operation), read *before* they looked. It is
    /// `None` for a row that is so old that its record may have been pruned.
    ///
    /// # Errors
    ///
    /// As [`Client::resolve`](crate::Client::resolve).
    pub async fn resolve(
        &self,
        journal: &Admin,
        revision: Option<Revision>,
        finding: Finding,
    ) -> Result<(), JournalError> {
        self.read_again(journal)
            .await?
            .resolve(&journal.store, (revision, &finding), journal.by.clone())
            .await?;
        self.outbox.announce(&self.name).await;
        Ok(())
    }

    /// Since it may have aged while a person looked.
    async fn read_again(&self, journal: &Admin) -> Result<Job, JournalError> {
        let gone =
            || JournalError::about(&self.name, JournalErrorKind::NotFound, "its row has gone");
        self.outbox.owed(&journal.store.0.keys(), &self.name).await?.ok_or_else(gone)
    }
}

impl Outbox {
    /// Of several rows with one name it is the oldest, whose record would be pruned first.
    pub(crate) async fn owed(
        &self,
        keys: &Keys,
        name: &RecordId,
    ) -> Result<Option<Job>, JournalError> {
        let Some(row) = self.table.first(name).await? else { return Ok(None) };
        let unreadable = |why| JournalError::about(name, JournalErrorKind::Unreadable, why);
        Ok(Some(row.read(keys).map_err(unreadable)?.0))
    }

    /// After the journal has changed, so that the handler hears soon. A failure here must not
    /// hide that change from the caller.
    pub(crate) async fn announce(&self, name: &RecordId) {
        if let Err(error) = self.hurry(name).await {
            tracing::warn!(%error, "a row could not be made due, and waits for its next turn");
        }
    }

    async fn hurry(&self, name: &RecordId) -> Result<(), JournalError> {
        self.table.hurry(name).await?;
        self.wake();
        Ok(())
    }
}
