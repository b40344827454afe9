//! A client's own operations in the journal: those of its origin and scope.

use std::sync::Arc;

use super::{Client, Recovery};
use crate::operation::{Event, EventKind, RecordId, rules};
use crate::types::response::CallReport;
use crate::{
    Admin, Error, ErrorKind, Finding, JournalError, JournalErrorKind, Operation, Operations,
    Outcome, Response, Revision,
};

/// The part of a journal that is one client's.
pub(crate) struct Own {
    pub(super) admin: Admin,
    pub(crate) origin: Arc<str>,
    pub(crate) scope: Arc<str>,
}

impl Own {
    pub(crate) fn id(&self, name: impl AsRef<str>) -> RecordId {
        RecordId {
            origin: self.origin.clone(),
            scope: self.scope.clone(),
            name: name.as_ref().into(),
        }
    }
}

impl Client {
    /// What the journal knows of the operation with this name, or of an unnamed one with this
    /// key. Nothing is sent.
    ///
    /// `None` says only that the name is free in this client's origin and scope: the operation has
    /// not been sent yet, or provably did nothing. [`Admin::find`] looks in all of them.
    pub async fn status(&self, name: impl AsRef<str>) -> Result<Option<Operation>, JournalError> {
        let own = self.own()?;
        let found = own.admin.status(own.id(name), Some(&self.engine.settings.resumer())).await?;
        Ok(found.filter(|it| it.record.is_pending() || !it.record.is_free()))
    }

    /// Finishes an open operation by sending its stored request again, with this client's
    /// credentials. For a settled one, it gives the stored answer. It never starts an operation.
    ///
    /// Unlike [`recover`](Self::recover), it also resumes an unnamed call, by its key, and a PUT
    /// without a precondition. You then vouch that nothing has taken their place.
    ///
    /// # Errors
    ///
    /// As [`send`](crate::RequestBuilder::send), and [`NotFound`](ErrorKind::NotFound).
    pub async fn resume(&self, name: impl AsRef<str>) -> Result<Response, Error> {
        let own = self.own().map_err(|error| {
            let error = Error::new(ErrorKind::Journal, Outcome::Unknown, CallReport::default())
                .because(error);
            self.engine.watch(crate::Trigger::Resume, None).end(Err(&error));
            error
        })?;
        Box::pin(self.engine.resume(&own.admin.store, &own.id(name))).await
    }

    /// The open operations, each with why it is open and whether it can be resumed.
    pub fn pending(&self) -> Operations {
        match self.own() {
            Ok(Own { admin, origin, scope }) => {
                admin.pending_in(origin, scope, self.engine.settings.resumer())
            }
            Err(error) => Operations::failed(error),
        }
    }

    /// Finishes what crashed or doubting calls have left open. See [`Recovery`].
    pub fn recover<'a>(&self) -> Recovery<'a> {
        Recovery::new(self.clone())
    }

    /// Records what a person found out about an open operation. `revision` is the one that they
    /// [read](Operation::revision) *before* they looked.
    ///
    /// # Errors
    ///
    /// [`Changed`](JournalErrorKind::Changed) if any call has worked on the operation since. For
    /// "not applied", [`TooEarly`](JournalErrorKind::TooEarly) until the
    /// [quiet period](crate::ClientBuilder::quiet_period) after the last call is over, since a request may still be on its way. The revision changes at that
    /// moment, so read it again and look again.
    pub async fn resolve(
        &self,
        name: impl AsRef<str>,
        revision: Revision,
        finding: Finding,
    ) -> Result<(), JournalError> {
        let own = self.own()?;
        let keep = self.engine.settings.keep_settled;
        own.admin
            .resolve_id(
                &own.id(name),
                revision,
                finding.without_secrets(&self.engine.settings.contract),
                keep,
            )
            .await
    }

    /// Keeps recovery, outbox workers and look-ups away from an open operation, so that its
    /// revision stays put while a person looks into it. A call or [`resume`](Self::resume) can
    /// still send it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](JournalErrorKind::NotFound), or [`WrongState`](JournalErrorKind::WrongState)
    /// for one that is settled.
    pub async fn pause(&self, name: impl AsRef<str>) -> Result<(), JournalError> {
        let own = self.own()?;
        own.admin.set_paused(&own.id(name), true).await
    }

    /// Undoes [`pause`](Self::pause), and has the same errors.
    pub async fn unpause(&self, name: impl AsRef<str>) -> Result<(), JournalError> {
        let own = self.own()?;
        own.admin.set_paused(&own.id(name), false).await
    }

    /// Frees the name of a rejected operation, so that the same request can be tried anew under
    /// a new key. Says whether there was one.
    ///
    /// # Errors
    ///
    /// [`WrongState`](JournalErrorKind::WrongState) for one that is applied, open or closed.
    pub async fn forget(&self, name: impl AsRef<str>) -> Result<bool, JournalError> {
        let own = self.own()?;
        own.admin
            .decide(&own.id(name), Event::decision(EventKind::Freed, &own.admin.by), rules::forget)
            .await
    }

    /// Wipes an operation's request, answer and note. Its name, key, fingerprint and outcome
    /// stay, so it still cannot be applied twice; if it is open, it can no longer be sent. Says
    /// whether there was one.
    ///
    /// # Errors
    ///
    /// [`NotConfigured`](JournalErrorKind::NotConfigured) if the journal serves an outbox, which may
    /// hold a row or an outcome of this name. The journal's part is erased all the same. An
    /// [`Admin`] that has the outbox erases the rest.
    pub async fn erase(&self, name: impl AsRef<str>) -> Result<bool, JournalError> {
        let own = self.own()?;
        own.admin.erase_id(&own.id(name)).await
    }

    /// [Erases](Self::erase) every operation of this client's [scope](Self::scoped), and says
    /// how many there were. It has the same errors.
    pub async fn erase_scope(&self) -> Result<u64, JournalError> {
        let Own { admin, origin, scope } = self.own()?;
        admin.erase_all(Some(origin), scope).await
    }

    /// For work on an outbox, whose rows outlive the process.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn own_durable(&self) -> Result<Own, JournalError> {
        let why = "a MemoryJournal cannot serve an outbox: a restart would send its rows again";
        Some(self.own()?)
            .filter(|own| own.admin.store.0.is_durable())
            .ok_or_else(|| JournalError::new(JournalErrorKind::NotConfigured, why))
    }

    pub(super) fn own(&self) -> Result<Own, JournalError> {
        let settings = &self.engine.settings;
        let missing = |why: &str| JournalError::new(JournalErrorKind::NotConfigured, why);
        let store = settings.journal.clone().ok_or_else(JournalError::no_journal)?;
        let origin = settings.home.clone().ok_or_else(|| {
            missing("names live within an origin, and this client has no base URL")
        })?;
        let scope = self.scope.clone().map_err(|bad| missing(&bad.to_string()))?;
        Ok(Own { admin: Admin::of(store), origin, scope })
    }
}
