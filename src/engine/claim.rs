//! A run's dealings with its record: taking a claim on it, and then settling or releasing that.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::lifecycle::Lifecycle;
use super::run::{Run, Subject};
use super::slot::{MOST_GRACE, Slot, grace, write_too_slow};
use super::stop::Stop;
use crate::journal::store::{Swap, Swapped};
use crate::journal::{Durability, SharedStore};
use crate::operation::rules::{
    self, Admission, Claimant, Identity, OwnToken, Release, Released, Role, Settlement,
};
use crate::operation::{Generation, HolderId, JournalError, RecordId, Revision, Snapshot, Step};
use crate::types::headers::replace_trace_context;
use crate::types::request::SharedRequest;
use crate::types::response::Answer;
use crate::types::runtime::Runtime;
use crate::{ErrorKind, Outcome};

/// How often a worker asks a journal that is away to record the end of its run.
const WORKER_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Claim<'a, R: Runtime> {
    pub(super) slot: Slot<'a, R>,
    pub(super) subject: &'a Subject,
    run: &'a Run<'a>,
    lifecycle: &'a Arc<Lifecycle>,
    /// The generation that it last held, even if it holds it no more.
    pub(super) claimed: Option<Generation>,
    state: State,
    /// Whether a request may be out, so that dropping the run must leave its holder in place.
    in_doubt: bool,
}

enum State {
    NotHeld,
    /// The write was not acknowledged. If it created the record, that has this revision.
    Unconfirmed(HolderId, Revision),
    Held(Held),
}

pub(super) struct Held {
    holder: HolderId,
    generation: Generation,
    /// The stored request, if the run joined an open record.
    pub(super) joined: Option<SharedRequest>,
    /// How long after the run's start attempts may begin.
    pub(super) window: Duration,
}

impl<'a, R: Runtime> Claim<'a, R> {
    /// If the slot has been read, that was since the run began.
    pub(super) fn new(
        slot: Slot<'a, R>,
        run: &'a Run<'a>,
        subject: &'a Subject,
        lifecycle: &'a Arc<Lifecycle>,
    ) -> Self {
        Self {
            slot,
            subject,
            run,
            lifecycle,
            claimed: None,
            state: State::NotHeld,
            in_doubt: false,
        }
    }

    pub(super) fn held(&self) -> Option<&Held> {
        if let State::Held(held) = &self.state { Some(held) } else { None }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.held().is_some_and(|held| held.joined.is_some())
    }

    pub(super) fn set_known(&mut self, known: Outcome) {
        self.in_doubt = known != Outcome::NotApplied;
    }

    /// Has the record on disk, with this run among its holders.
    pub(super) async fn take(&mut self, quiet_period: Duration) -> Result<(), Stop> {
        let (run, now) = (self.run, self.slot.runtime.now());
        let elapsed = now.since(run.started);
        // The window counts from before the store read its clock, and so errs towards expiry.
        let read_at = match self.subject {
            Subject::Stored(_) => Duration::ZERO,
            Subject::Request(_) => {
                self.slot.seen = None;
                elapsed
            }
        };
        let claimant = Claimant {
            holder: HolderId::random(),
            first_revision: Revision::first(),
            role: run.role,
            contract: run.contract,
            secrets: &run.secrets,
            policy: run.policy,
            time_left: run.time_left(now),
            valid_for: run.valid_for,
            valid_left: run.send_within.map(|limit| limit.saturating_sub(elapsed)),
            store_answer: run.store_answer,
            keep: run.keep,
            quiet_period,
        };
        let subject = self.subject;
        let rule = |found: Option<&Snapshot>| match subject {
            Subject::Request(new) => rules::claim(found, &claimant, new),
            Subject::Stored(generation) => rules::resume(found, &claimant, *generation),
        };
        self.state = State::Unconfirmed(claimant.holder, claimant.first_revision);
        let admission = self.slot.apply(claimant.time_left, Durability::Synced, rule).await;
        if !admission.as_ref().is_err_and(JournalError::may_have_written) {
            self.state = State::NotHeld;
        }
        match (admission?, &self.slot.seen) {
            (Admission::Send(grant), Some(found)) => {
                let generation = found.record().revision.generation;
                let joined = grant.joined.map(|stored| self.as_own(stored));
                let window = read_at + grant.window;
                self.state =
                    State::Held(Held { holder: claimant.holder, generation, joined, window });
                self.claimed = Some(generation);
                Ok(())
            }
            (Admission::Settled, Some(_)) => Err(Stop::Settled),
            (Admission::Denied(kind, outcome), _) => Err(Stop::Denied(kind, outcome)),
            (_, None) => Err(Stop::Denied(ErrorKind::NotFound, Outcome::Unknown)),
        }
    }

    /// A call that sends a stored request does so within its own trace.
    fn as_own(&self, mut stored: SharedRequest) -> SharedRequest {
        if let Subject::Request(_) = self.subject {
            let headers = &mut Arc::make_mut(&mut stored.head).headers;
            replace_trace_context(headers, &self.run.request.head.headers);
        }
        stored
    }

    /// Fails unless the request may be sent with these credentials.
    pub(super) async fn bind(
        &mut self,
        (secrets, query): (&HeaderMap, &[(String, String)]),
        (own_token, all_from_callback): (Option<OwnToken>, bool),
        known: Outcome,
    ) -> Result<(), Stop> {
        let Some(&Held { holder, generation, .. }) = self.held() else { return Ok(()) };
        let is_bound = self.run.scheme.as_ref().is_some_and(|scheme| scheme.bound_to_credential);
        if !is_bound && own_token.is_none() {
            return Ok(());
        }
        let bound_to = is_bound.then(|| rules::credential_digest(generation, secrets, query));
        let identity = Identity { bound_to, own_token, all_from_callback };
        let bind = |found: Option<&Snapshot>| rules::bind(found, holder, identity, known);
        Ok(self.slot.apply(self.time_left(), Durability::Synced, bind).await??)
    }

    /// If this fails the record stays open, which is safe.
    pub(super) async fn settle(
        &mut self,
        settlement: Settlement,
        durability: Durability,
        answer: impl Fn() -> Option<Answer> + Send + Sync,
    ) -> Result<(), JournalError> {
        let Some(&Held { generation, .. }) = self.held() else { return Ok(()) };
        self.state = State::NotHeld;
        let settle =
            |found: Option<&Snapshot>| rules::settle(found, generation, settlement, &answer);
        loop {
            let Err(error) = self.slot.apply(self.grace(), durability, settle).await else {
                return Ok(());
            };
            tracing::warn!(%error, "could not record the outcome of an operation");
            if !self.wait_for_journal().await {
                return Err(error);
            }
        }
    }

    /// Ends a claim that did not settle.
    pub(super) async fn release(&mut self, ending: Release) -> Result<Released, JournalError> {
        loop {
            let (limit, Slot { runtime, store, id, seen }) = (self.grace(), &mut self.slot);
            let released = runtime.within(limit, release(store, id, seen, &ending)).await;
            let released = released.unwrap_or_else(|| Err(write_too_slow()));
            if released.is_ok() || !self.wait_for_journal().await {
                self.state = State::NotHeld;
                return released;
            }
        }
    }

    /// Says whether to try the journal again. Only a worker does, since no caller waits for it.
    async fn wait_for_journal(&mut self) -> bool {
        let again = self.run.role == Role::Worker
            && !self.lifecycle.is_stopping()
            && self.time_left() > WORKER_PATIENCE;
        if again {
            Box::pin(self.slot.runtime.sleep(WORKER_PATIENCE)).await;
        }
        again
    }

    /// How the claim would end if the run had sent nothing. `None` if it has none.
    pub(super) fn as_release(&self) -> Option<Release> {
        match &self.state {
            State::NotHeld => None,
            State::Unconfirmed(holder, _) => Some(Release::unsent(*holder, None)),
            State::Held(held) => Some(Release::unsent(held.holder, Some(held.generation))),
        }
    }

    fn time_left(&self) -> Duration {
        self.run.time_left(self.slot.runtime.now())
    }

    /// The time for a write that ends the run.
    pub(super) fn grace(&self) -> Duration {
        grace(self.time_left())
    }
}

/// A run that is dropped with no request out frees its name.
impl<R: Runtime> Drop for Claim<'_, R> {
    fn drop(&mut self) {
        let Some(unsent) = self.as_release().filter(|_| !self.in_doubt) else { return };
        // If the record is this run's alone, its deletion is handed to the store at once: when
        // `main` has returned, no task will run.
        let own_revision = match (&self.state, &self.slot.seen) {
            (State::Unconfirmed(_, first), _) => Some(*first),
            (_, seen) => match rules::release(seen.as_ref(), &unsent) {
                Step::Delete(_) => seen.as_ref().map(|found| found.record().revision),
                Step::Leave(_) | Step::Write(..) => None,
            },
        };
        let deletion = own_revision.map(|revision| {
            let (id, expected) = (self.slot.id.clone(), Some(revision));
            self.slot.store.0.swap(Swap { id, expected, new: None, durability: Durability::Synced })
        });
        let (runtime, store, id) =
            (self.slot.runtime.clone(), self.slot.store.clone(), self.slot.id.clone());
        let (mut seen, busy) = (self.slot.seen.take(), self.lifecycle.busy_regardless());
        self.slot.runtime.spawn(async move {
            let released = async {
                if let Some(deletion) = deletion
                    && let Ok(Swapped::Done(_)) = deletion.await
                {
                    return;
                }
                drop(release(&store, &id, &mut seen, &unsent).await);
            };
            runtime.within(MOST_GRACE, released).await;
            drop(busy);
        });
    }
}

/// Tries twice, since a name that is not released may need a person.
async fn release(
    store: &SharedStore,
    id: &RecordId,
    seen: &mut Option<Snapshot>,
    run: &Release,
) -> Result<Released, JournalError> {
    let first_failure = match release_once(store, id, seen, run).await {
        Ok(released) => return Ok(released),
        Err(error) => error,
    };
    match release_once(store, id, seen, run).await? {
        // The write that failed may have been the one that deleted the record.
        Released::Unproven if seen.is_none() => Err(first_failure),
        released => Ok(released),
    }
}

async fn release_once(
    store: &SharedStore,
    id: &RecordId,
    seen: &mut Option<Snapshot>,
    run: &Release,
) -> Result<Released, JournalError> {
    let released = async {
        // Without an acknowledgement, `seen` does not show whether the holder is in the record.
        if run.claimed.is_none() {
            *seen = store.0.read(id).await?;
        }
        store.apply(id, seen, Durability::Synced, |found| rules::release(found, run)).await
    };
    released.await.inspect_err(|error| tracing::warn!(%error, "could not record the end of a call"))
}
