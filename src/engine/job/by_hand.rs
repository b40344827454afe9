//! What a person does to a job. An operator has neither its contract nor its credentials.

use std::sync::Arc;
use std::time::Duration;

use super::Job;
use crate::engine::Engine;
use crate::engine::stop::Stop;
use crate::journal::{Durability, SharedStore};
use crate::operation::identity::{Comparison, Wanted};
use crate::operation::rules::{self, QueuedRequest};
use crate::operation::{Author, Closure, Event, EventKind, Record, RecordId, Snapshot};
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{Class, Finding, JournalError, Outcome, Revision};

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// `NotApplied` if its name is now closed, `Applied` if this request was, else `Unknown`.
    pub(crate) async fn cancel_job(&self, job: Job) -> Result<Outcome, JournalError> {
        let (unaccounted, run) = (job.unaccounted, self.job_run(job));
        let mut claim = self.claim_for(&run, None).ok_or_else(JournalError::no_journal)?;
        match self.review(&mut claim, unaccounted, || Some(Closure::Cancelled)).await {
            Ok(()) => Ok(after_cancel(claim.handle.record(), |it| claim.recorded.is(it))),
            Err(Stop::Journal(error)) => Err(error),
            Err(_) => Ok(Outcome::Unknown),
        }
    }

    /// For a name whose rows have gone: its record, if that is their ending and this client's. A
    /// rejection is closed first if the name is being `cancelled`. It sends nothing.
    pub(crate) async fn ending_by_name(
        &self,
        id: &RecordId,
        cancelled: bool,
    ) -> Result<Option<Snapshot>, JournalError> {
        let store = self.settings.journal.as_ref().ok_or_else(JournalError::no_journal)?;
        let mut found = store.0.read(id).await?;
        if cancelled {
            store.apply(id, &mut found, Durability::Synced, rules::close_if_rejected).await?;
        }
        let Some(found) = found.filter(|it| rules::ending_by_name(it.record()) != Outcome::Unknown)
        else {
            return Ok(None);
        };
        let run = self.stored_run(id, found.record(), rules::Role::Resume, self.runtime.now());
        let Some(claim) = self.claim_for(&run, Some(found.clone())) else { return Ok(None) };
        Ok(self.introduce(&claim).await.ok().map(|()| found))
    }
}

/// `by` is who decides, for the history.
impl Job {
    /// As [`Engine::cancel_job`].
    pub(crate) async fn cancel(
        &self,
        store: &SharedStore,
        by: &Author,
    ) -> Result<Outcome, JournalError> {
        let (wanted, id) = (self.wanted(), self.id());
        let rule = |found: Option<&Snapshot>| {
            let is_stopped =
                !found.is_some_and(|it| it.record().is_open() || it.record().is_final());
            let event = is_stopped.then(|| Event::decision(EventKind::Cancelled, by));
            rules::review(found, &self.row(&wanted), Some(Closure::Cancelled)).noting(event)
        };
        let mut seen = store.0.read(&id).await?;
        store.apply(&id, &mut seen, Durability::Synced, rule).await?;
        Ok(after_cancel(seen.as_ref().map(Snapshot::record), |it| wanted.matches(it)))
    }

    /// Records what a person found: on the revision of its open record, or with none if its name
    /// is free or it is unaccounted. After this the job is accounted for.
    pub(crate) async fn resolve(
        &self,
        store: &SharedStore,
        (revision, finding): (Option<Revision>, &Finding),
        by: &Author,
    ) -> Result<(), JournalError> {
        let (wanted, event) = (self.wanted(), finding.event(by));
        let rule = |found: Option<&Snapshot>| {
            rules::resolve_row(found, &self.row(&wanted), revision, finding).noting([event.clone()])
        };
        store.change(&self.id(), rule).await
    }

    /// It needs no record yet.
    pub(crate) async fn set_paused(
        &self,
        store: &SharedStore,
        paused: bool,
        by: &Author,
    ) -> Result<(), JournalError> {
        let (wanted, kind) =
            (self.wanted(), if paused { EventKind::Paused } else { EventKind::Unpaused });
        let rule = |found: Option<&Snapshot>| {
            rules::set_row_paused(found, &self.row(&wanted), paused)
                .noting([Event::decision(kind, by)])
        };
        store.change(&self.id(), rule).await
    }

    /// Notes in its history that it was moved, and is due after `delay`. It needs no record yet.
    pub(crate) async fn note_rescheduled(
        &self,
        store: &SharedStore,
        delay: Duration,
        by: &Author,
    ) -> Result<(), JournalError> {
        let (wanted, event) = (self.wanted(), Event::decision(EventKind::Rescheduled, by));
        let rule = |found: Option<&Snapshot>| {
            let keep = delay.saturating_add(self.valid_left);
            rules::tie(found, &self.row(&wanted), keep).noting([event.clone()])
        };
        store.read_and_apply(&self.id(), rule).await
    }

    /// Whether the record that has its name is known to be of its request.
    pub(crate) fn has_record(&self, found: Option<&Snapshot>) -> bool {
        Snapshot::taken(found).is_some_and(|taken| self.wanted().matches(taken.record()))
    }

    fn wanted(&self) -> Wanted {
        let request = self.call.request.clone();
        let parts = (request.method, request.url, Arc::new(request.headers), request.body);
        let ignored = (self.call.options.ignored.clone(), Default::default());
        let mut wanted = Wanted::new(parts, ignored, Comparison::default());
        wanted.as_queued = Some(self.fingerprint());
        wanted
    }

    fn row<'a>(&'a self, wanted: &'a Wanted) -> QueuedRequest<'a> {
        let request = &self.call.request;
        QueuedRequest {
            wanted,
            caller: None,
            class: Class::of_method(&request.method),
            route: [request.method.as_str(), request.url.path()].join(" ").into(),
            own_key: self.call.options.key.as_deref(),
            keep: Duration::ZERO,
            unaccounted: self.unaccounted,
        }
    }
}

/// Nothing will ever be applied under a closed name, whichever request closed it.
fn after_cancel(record: Option<&Record>, is_own: impl Fn(&Record) -> bool) -> Outcome {
    match record.filter(|record| record.is_final()) {
        Some(record) if record.outcome() == Outcome::NotApplied || is_own(record) => {
            record.outcome()
        }
        _ => Outcome::Unknown,
    }
}
