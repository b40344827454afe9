//! An operator's work on a row. It sends nothing, and needs no contract or credentials.

use std::time::Duration;

use super::{OutboxRow, Stores};
use crate::OperationState;
use crate::engine::Job;
use crate::operation::{Event, EventKind, Snapshot, rules};
use crate::outbox::table::{Edit, Listed, Stored};
use crate::{
    Admin, Finding, JournalError, JournalErrorKind, Obstacle, Operation, Outcome, Revision,
};

/// Each of these fails with [`NotConfigured`](JournalErrorKind::NotConfigured) unless `journal` is
/// the workers' journal. Those that need the row fail with
/// [`NotFound`](JournalErrorKind::NotFound) once it has gone.
impl OutboxRow {
    /// What the journal holds under this row's name.
    pub async fn operation(&self, journal: &Admin) -> Result<Option<Operation>, JournalError> {
        self.checked(journal).await?;
        let found = journal.status(self.stored.name.clone(), None).await?;
        Ok(found.filter(|it| it.record.is_pending() || !it.record.is_free()))
    }

    /// Ends its wait between attempts, and lets a worker try again what it had given up because
    /// repeats brought the same reply. It allows no repeat that could do harm, lifts no pause, and
    /// skips neither a [`delay`](crate::Queued::delay) nor the rows [ahead](Self::waits_behind).
    pub async fn retry(&self, journal: &Admin) -> Result<(), JournalError> {
        let stores = self.checked(journal).await?;
        journal.retry_id(&self.stored.name).await?;
        stores.expedite(&self.stored.name).await
    }

    /// Makes it due this long from now, in place of its [`delay`](crate::Queued::delay). Its
    /// `valid_for` counts from then.
    ///
    /// # Errors
    ///
    /// [`WrongState`](JournalErrorKind::WrongState) if it has ended or may have been applied, and
    /// [`Changed`](JournalErrorKind::Changed) if a worker has it.
    pub async fn reschedule(&self, journal: &Admin, delay: Duration) -> Result<(), JournalError> {
        let stores = self.checked(journal).await?;
        let row = self.read_again().await?;
        let found = stores.journal.0.read(&row.name).await?;
        let is_taken = |it: &Snapshot| it.record().is_open() || it.record().is_final();
        if row.progress.unaccounted || found.as_ref().is_some_and(is_taken) {
            return Err(
                self.error(JournalErrorKind::WrongState, "it has ended, or may have been applied")
            );
        }
        let edit = Edit::Reschedule { row: row.id, attempts: row.progress.attempts, delay };
        if self.outbox.table.edit(edit).await? == 0 {
            return Err(self.error(JournalErrorKind::Changed, "a worker has taken it; look again"));
        }
        let noted = async {
            let (job, _) = stores.read(&row)?;
            stores.bind(&row.name.origin).await?;
            job.note_rescheduled(&journal.store, delay, &journal.by).await
        };
        warn_if_unnoted(noted.await);
        self.outbox.wake();
        Ok(())
    }

    /// As [`Client::cancel`](crate::Client::cancel).
    pub async fn cancel(&self, journal: &Admin) -> Result<Outcome, JournalError> {
        let (stores, job) = self.job(journal).await?;
        let outcome = job.cancel(&journal.store, &journal.by).await?;
        if outcome != Outcome::Unknown {
            stores.announce(&self.stored.name).await;
        }
        Ok(outcome)
    }

    /// Records what a person found out, and makes the row due. After "applied" the handler hears
    /// so. After "not applied" the request is sent anew if it has time left, and else the handler
    /// hears `NotApplied`.
    ///
    /// `revision` is that of its [`operation`](Self::operation), read *before* they looked, or
    /// `None` if it had none.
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
        let (stores, job) = self.job(journal).await?;
        job.resolve(&journal.store, (revision, &finding), &journal.by).await?;
        if job.unaccounted {
            self.outbox.table.edit(Edit::Account(self.id())).await?;
        }
        stores.announce(&self.stored.name).await;
        Ok(())
    }

    /// It need not have been tried yet.
    pub(in crate::admin) async fn set_paused(
        &self,
        journal: &Admin,
        paused: bool,
    ) -> Result<(), JournalError> {
        let (stores, job) = self.job(journal).await?;
        job.set_paused(&journal.store, paused, &journal.by).await?;
        if !paused {
            stores.announce(&self.stored.name).await;
        }
        Ok(())
    }

    pub(in crate::admin) async fn discard(&self, journal: &Admin) -> Result<(), JournalError> {
        let stores = self.checked(journal).await?;
        let listed = Listed { row: self.read_again().await?, behind: None, followers: 0 };
        let job = stores.read(&listed.row).ok();
        let workers = self.outbox.table.workers().await?;
        let row = journal.open_row(&self.outbox, listed, &workers);
        let found = match stores.journal.0.read(&row.stored.name).await {
            // The key that is lost has sealed both.
            Err(error) if error.kind() == JournalErrorKind::Unreadable && job.is_none() => None,
            found => found?,
        };
        let has_ended = found.as_ref().is_some_and(|it| it.record().is_final());
        // Its state is that of its last attempt. Only these two are expected to match the record.
        let may_match = row.state() == OperationState::Unheard
            || row.obstacle() == Some(Obstacle::OtherAccount);
        let is_own = !may_match && job.is_some_and(|(job, _)| job.has_record(found.as_ref()));
        let stale = is_own.then_some("it has been sent since; a worker will end it");
        if let Some(why) = row.why_not_discard(has_ended).or(stale) {
            return Err(self.error(JournalErrorKind::WrongState, why));
        }
        let edit = Edit::Discard { row: row.id(), attempts: row.stored.progress.attempts };
        if self.outbox.table.edit(edit).await? == 0 {
            return Err(self.error(JournalErrorKind::Changed, "a worker has taken it; look again"));
        }
        if found.is_some() {
            let event = Event::decision(EventKind::Discarded, &journal.by);
            let noted = journal.decide(&row.stored.name, event, |it| rules::touch(it).map(Ok));
            warn_if_unnoted(noted.await);
        }
        self.outbox.wake();
        self.outbox.table.scrub().await
    }

    /// `has_ended` speaks of the record under its name.
    pub(crate) fn why_not_discard(&self, has_ended: bool) -> Option<&'static str> {
        use OperationState::*;
        match (self.stored.progress.state, self.obstacle()) {
            (Unreadable | Unheard, _) => None,
            _ if self.needs_other_reader => Some(
                "it is sealed with a key that was not given, or is of a newer release, and a worker may be able to read it. If that key is lost, and no running worker has it, name it with --lost-key",
            ),
            _ if self.state() == Unreadable => None,
            (Stuck, Some(Obstacle::Mismatch)) => None,
            (Stuck, Some(Obstacle::OtherAccount)) if has_ended => None,
            (Stuck, _) => Some("its outcome is still to be found; resolve or cancel it"),
            _ => Some("a worker may have read it already; cancel it instead"),
        }
    }

    async fn checked(&self, journal: &Admin) -> Result<Stores, JournalError> {
        let stores = Stores::new(journal.store.clone(), self.outbox.clone());
        stores.check(&self.stored.name.origin).await?;
        Ok(stores)
    }

    /// For what is about to be written to the journal.
    async fn job(&self, journal: &Admin) -> Result<(Stores, Job), JournalError> {
        let stores = Stores::new(journal.store.clone(), self.outbox.clone());
        let (job, _) = stores.read(&self.read_again().await?)?;
        stores.bind(&self.stored.name.origin).await?;
        Ok((stores, job))
    }

    /// Since it may have changed while a person looked.
    async fn read_again(&self) -> Result<Stored, JournalError> {
        let mut walk = self.outbox.walk_named(&self.stored.name).after(self.id().saturating_sub(1));
        let row = walk.next().await?.map(|it| it.row).filter(|it| it.id == self.id());
        row.ok_or_else(|| self.error(JournalErrorKind::NotFound, "its row has gone"))
    }

    fn error(&self, kind: JournalErrorKind, why: &str) -> JournalError {
        JournalError::about(&self.stored.name, kind, why)
    }
}

/// The row has changed by then, which an error would hide.
fn warn_if_unnoted(noted: Result<(), JournalError>) {
    if let Err(error) = noted {
        tracing::warn!(%error, "a decision could not be added to its operation's history");
    }
}
