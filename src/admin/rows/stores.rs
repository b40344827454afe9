//! An outbox together with its journal, which is the only one that knows what has been sent.

use std::sync::Arc;

use super::job_of;
use crate::crypto::Keys;
use crate::engine::Job;
use crate::journal::SharedStore;
use crate::operation::RecordId;
use crate::operation::identity::Fact;
use crate::outbox::Outbox;
use crate::outbox::row::{Row, Unreadable};
use crate::outbox::table::{Binding, Edit, Stored};
use crate::types::digest::Hasher;
use crate::{Admin, JournalError, JournalErrorKind};

#[derive(Clone)]
pub(crate) struct Stores {
    pub(crate) journal: SharedStore,
    pub(crate) outbox: Outbox,
}

impl Stores {
    pub(crate) fn new(journal: SharedStore, outbox: Outbox) -> Self {
        Self { journal, outbox }
    }

    pub(crate) fn keys(&self) -> Keys {
        self.journal.0.keys()
    }

    pub(crate) fn binding(&self, origin: &Arc<str>) -> Binding {
        let (journal, seals) = (self.journal.0.id().to_string(), self.keys().sealing().is_some());
        Binding { origin: origin.clone(), journal, seals }
    }

    /// Refuses a journal that is not the origin's, and says whether the origin has one.
    pub(crate) async fn check(&self, origin: &Arc<str>) -> Result<bool, JournalError> {
        let bound = self.outbox.table.journal_of(origin).await?;
        bound.map_or(Ok(false), |bound| self.binding(origin).check(&bound).map(|()| true))
    }

    /// As `check`, and makes this the journal of an origin that has none.
    pub(crate) async fn bind(&self, origin: &Arc<str>) -> Result<(), JournalError> {
        if self.check(origin).await? {
            return Ok(());
        }
        self.note_outbox().await?;
        let binding = self.binding(origin);
        binding.check(&self.outbox.table.bind(&binding).await?)
    }

    pub(crate) async fn note_outbox(&self) -> Result<(), JournalError> {
        if self.outbox.table.is_unused().await? {
            self.admit_unused_outbox().await?;
        }
        self.journal.0.add_fact(Fact::HasOutbox.to_string()).await
    }

    /// Opening makes a file at any path, and a worker may start before its app. So only a journal
    /// that has served another file can tell that this one is a mistake.
    async fn admit_unused_outbox(&self) -> Result<(), JournalError> {
        let (place, facts) = (&self.outbox.place, self.journal.0.facts().await?);
        let why = format!("{place:?} has none of an app's tables, and has never had a row");
        let fact = format!("outbox-at {}", Hasher::default().field(&**place).tag());
        if facts.contains(&Fact::HasOutbox.to_string()) && !facts.contains(&fact) {
            let why = format!(
                "{why}, and the journal has served another outbox. Check the path and the working \
                 directory. If they are right, first create the app's tables or queue a row"
            );
            return Err(JournalError::new(JournalErrorKind::NotConfigured, why));
        }
        tracing::warn!("{why}; is it the right file?");
        self.journal.0.add_fact(fact).await
    }

    pub(crate) async fn has_ended(&self, name: &RecordId) -> Result<bool, JournalError> {
        Ok(self.journal.0.read(name).await?.is_some_and(|found| found.record().is_final()))
    }

    pub(crate) fn read(&self, stored: &Stored) -> Result<(Job, Row), JournalError> {
        let read = stored.read(&self.keys()).and_then(|row| Ok((job_of(stored, &row)?, row)));
        read.map_err(unreadable(stored))
    }

    /// Has a worker look at the rows of this name now.
    pub(crate) async fn expedite(&self, name: &RecordId) -> Result<(), JournalError> {
        let (mut walk, mut rows) = (self.outbox.walk_named(name), Vec::new());
        while let Some(listed) = walk.next().await? {
            rows.push(listed.row.id);
        }
        if !rows.is_empty() {
            self.outbox.table.edit(Edit::Expedite(rows)).await?;
            self.outbox.wake();
        }
        Ok(())
    }

    /// After the journal has changed, so that the handler hears soon. A failure here must not
    /// hide that change from the caller.
    pub(crate) async fn announce(&self, name: &RecordId) {
        if let Err(error) = self.expedite(name).await {
            tracing::warn!(%error, "a row could not be made due, and waits for its next attempt");
        }
    }
}

pub(super) fn unreadable(row: &Stored) -> impl Fn(Unreadable) -> JournalError + Copy {
    |why| JournalError::about(&row.name, JournalErrorKind::Unreadable, why)
}

impl Admin {
    /// Gives it the outbox that its journal serves. Erasing then reaches rows and outcomes, and a
    /// row whose operation is resolved is taken up at once.
    #[must_use]
    pub fn with_outbox(self, outbox: Outbox) -> Self {
        Self { outbox: Some(outbox), ..self }
    }

    /// The one from [`with_outbox`](Self::with_outbox).
    pub fn outbox(&self) -> Option<&Outbox> {
        self.outbox.as_ref()
    }

    /// Whether the journal serves an outbox that this was not given, whose rows and outcomes
    /// erasing cannot reach.
    pub async fn lacks_outbox(&self) -> Result<bool, JournalError> {
        Ok(self.outbox.is_none()
            && self.store.0.facts().await?.contains(&Fact::HasOutbox.to_string()))
    }

    /// Makes this the journal of the outbox's rows for `origin`, because theirs is lost or was
    /// restored from a backup. Every row that was ever due may have been sent, so it becomes
    /// [stuck](crate::OperationState::Stuck) until a look-up or a person settles it. Says how many did.
    ///
    /// # Errors
    ///
    /// [`NotConfigured`](JournalErrorKind::NotConfigured) without an [outbox](Self::with_outbox),
    /// and [`NotFound`](JournalErrorKind::NotFound) for an origin that it does not know.
    pub async fn rebind(&self, origin: &str) -> Result<u64, JournalError> {
        let missing =
            || JournalError::new(JournalErrorKind::NotConfigured, "rebind needs the outbox");
        let (stores, origin) = (self.stores().ok_or_else(missing)?, Arc::from(origin));
        let outbox = &stores.outbox;
        if outbox.table.journal_of(&origin).await?.is_none()
            && outbox.rows().at_origin(&origin).next().await.transpose()?.is_none()
        {
            let why = format!(
                "the outbox knows no origin {origin:?}; write it as `onceward outbox list` does"
            );
            return Err(JournalError::new(JournalErrorKind::NotFound, why));
        }
        stores.note_outbox().await?;
        let rows = outbox.table.edit(Edit::Rebind(stores.binding(&origin))).await?;
        outbox.wake();
        Ok(rows)
    }

    /// Refuses to free a name that a row would then be sent under again.
    pub(crate) async fn check_no_row_waits(&self, name: &RecordId) -> Result<(), JournalError> {
        let (kind, why) = match self.stores() {
            None if self.lacks_outbox().await? => (
                JournalErrorKind::NotConfigured,
                "the journal serves an outbox, which is needed to see that no row waits on the name",
            ),
            Some(stores) => match stores.outbox.walk_named(name).next().await? {
                Some(_) => {
                    (JournalErrorKind::WrongState, "a row waits on it, and would be sent again")
                }
                None => return stores.check(&name.origin).await.map(drop),
            },
            None => return Ok(()),
        };
        Err(JournalError::about(name, kind, why))
    }

    pub(crate) async fn announce(&self, name: &RecordId) {
        if let Some(stores) = self.stores() {
            stores.announce(name).await;
        }
    }

    pub(crate) fn stores(&self) -> Option<Stores> {
        Some(Stores::new(self.store.clone(), self.outbox.clone()?))
    }
}
