//! A run's dealings with its record: taking a claim on it, and then settling or releasing that.

use std::sync::Arc;
use std::time::Duration;

use super::attempts::Attempts;
use super::handle::{Handle, MOST_GRACE, grace, write_too_slow};
use super::lifecycle::Lifecycle;
use super::run::{Recorded, Run, Subject};
use super::settings::Settings;
use super::stop::Stop;
use crate::journal::store::{Swap, Swapped};
use crate::journal::{Durability, SharedStore};
use crate::operation::rules::{
    self, Admission, Claimant, Identity, OwnToken, Release, Released, Role, Secrets, Settlement,
};
use crate::operation::{
    Event, FirstKey, Generation, HolderId, JournalError, RecordId, Replay, Revision, Snapshot, Step,
};
use crate::types::headers::replace_trace_context;
use crate::types::request::SharedRequest;
use crate::types::response::Answer;
use crate::types::runtime::Runtime;
use crate::{ErrorKind, JournalErrorKind, Obstacle, Outcome};

/// How often a worker asks a journal that is away to record the end of its run.
const WORKER_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Claim<'a, R: Runtime> {
    pub(super) handle: Handle<'a, R>,
    pub(super) run: &'a Run<'a>,
    pub(super) recorded: &'a Recorded,
    settings: &'a Settings,
    lifecycle: &'a Arc<Lifecycle>,
    /// The generation that it last held, even if it holds it no more.
    pub(super) claimed: Option<Generation>,
    state: State,
    /// Whether a request may be out, so that dropping the run must leave its holder in place.
    in_doubt: bool,
    /// Whether the server may have stored a refusal under its key.
    pub(super) spent_key: bool,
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
    /// What to send, if that is not the run's own request under its own key.
    pub(super) request: Option<SharedRequest>,
    /// Whether another run may have sent it.
    joined: bool,
    /// How long after the run's start attempts may begin.
    pub(super) window: Duration,
}

impl<'a, R: Runtime> Claim<'a, R> {
    /// If the handle has been read, that was since the run began.
    pub(super) fn new(
        handle: Handle<'a, R>,
        (run, recorded): (&'a Run<'a>, &'a Recorded),
        settings: &'a Settings,
        lifecycle: &'a Arc<Lifecycle>,
    ) -> Self {
        let (state, claimed, in_doubt, spent_key) = (State::NotHeld, None, false, false);
        Self { handle, run, recorded, settings, lifecycle, claimed, state, in_doubt, spent_key }
    }

    pub(super) fn held(&self) -> Option<&Held> {
        if let State::Held(held) = &self.state { Some(held) } else { None }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.held().is_some_and(|held| held.joined)
    }

    /// Whether it holds a record that it made, under the key that is derived from its name.
    pub(super) fn has_derived_key(&self) -> bool {
        self.held().is_some_and(|held| !held.joined)
            && self.handle.record().is_some_and(|it| matches!(it.first_key, FirstKey::InUse(_)))
    }

    pub(super) fn set_known(&mut self, known: Outcome) {
        self.in_doubt = known != Outcome::NotApplied;
    }

    /// Has the record on disk, with this run among its holders.
    pub(super) async fn take(&mut self) -> Result<(), Stop> {
        let subject = &self.recorded.subject;
        // The window counts from before the store read its clock, and so errs towards expiry.
        let read_at = match subject {
            Subject::Stored(_) => Duration::ZERO,
            // It has only just been read. A guess that the name is free would need the callback.
            Subject::Request(_) if self.recorded.caller.mode.get().is_none() => Duration::ZERO,
            Subject::Request(_) => {
                self.handle.seen = None;
                self.handle.runtime.now().since(self.run.started)
            }
        };
        let claimant = self.claimant();
        let rule = |found: Option<&Snapshot>| match subject {
            Subject::Request(new) => rules::claim(found, &claimant, new),
            Subject::Stored(generation) => rules::resume(found, &claimant, *generation),
        };
        self.state = State::Unconfirmed(claimant.holder, claimant.first_revision);
        let admission = self.handle.apply(claimant.time_left, Durability::Synced, rule).await;
        if !admission.as_ref().is_err_and(JournalError::may_have_written) {
            self.state = State::NotHeld;
        }
        match (admission?, &self.handle.seen) {
            (Admission::Send(grant), Some(found)) => {
                let (holder, generation) = (claimant.holder, found.record().revision.generation);
                let request = grant.request.map(|request| self.as_own(request));
                let (joined, window) = (grant.joined, read_at + grant.window);
                self.state = State::Held(Held { holder, generation, request, joined, window });
                (self.claimed, self.spent_key) = (Some(generation), false);
                Ok(())
            }
            (Admission::Settled, Some(_)) => Err(Stop::Settled),
            (Admission::Blocked(obstacle), _) => Err(Stop::Blocked(obstacle)),
            (Admission::Foreign(why), _) => Err(Stop::Foreign(why)),
            (Admission::Denied(kind, outcome), _) => Err(Stop::Denied(kind, outcome)),
            (_, None) => Err(Stop::Denied(ErrorKind::NotFound, Outcome::Unknown)),
        }
    }

    /// For a job that may have been sent without this journal's knowing. Says whether the journal
    /// now speaks for it.
    pub(super) async fn account_for(&mut self) -> Result<bool, JournalError> {
        let (Some(new), claimant) = (self.recorded.new_record(), self.claimant()) else {
            return Ok(false);
        };
        let rule = |found: Option<&Snapshot>| rules::account_for(found, &claimant, new);
        self.handle.apply(MOST_GRACE, Durability::Synced, rule).await
    }

    fn claimant(&self) -> Claimant<'a> {
        let (run, now) = (self.run, self.handle.runtime.now());
        Claimant {
            holder: HolderId::random(),
            first_revision: Revision::first(),
            role: run.role,
            caller: &self.recorded.caller,
            contract: run.contract,
            base: run.base,
            secrets: Secrets { headers: &run.secrets.headers, query: &run.secrets.query },
            policy: run.policy,
            time_left: run.time_left(now),
            valid_for: run.valid_for,
            valid_left: run.valid_left(now),
            held_before: self.claimed.is_some(),
            store_answer: self.recorded.store_answer,
            keep: self.settings.keep_settled,
            quiet_period: self.settings.quiet_period,
        }
    }

    /// A call that sends a stored request does so within its own trace.
    fn as_own(&self, mut stored: SharedRequest) -> SharedRequest {
        if let Subject::Request(_) = self.recorded.subject {
            let headers = &mut Arc::make_mut(&mut stored.head).headers;
            replace_trace_context(headers, &self.run.request.head.headers);
        }
        stored
    }

    /// Fails unless the request may be sent with these credentials.
    pub(super) async fn bind(
        &mut self,
        secrets: Secrets<'_>,
        (own_token, all_from_callback): (Option<OwnToken>, bool),
        known: Outcome,
    ) -> Result<(), Stop> {
        let Some(&Held { holder, generation, .. }) = self.held() else { return Ok(()) };
        let is_bound = self.run.scheme.as_ref().is_some_and(|scheme| scheme.bound_to_credential);
        if !is_bound && own_token.is_none() {
            return Ok(());
        }
        let stored =
            self.held().and_then(|held| held.request.as_ref()).unwrap_or(&self.run.request);
        let bound_to = is_bound.then(|| secrets.digest(generation, &stored.head));
        let identity = Identity { bound_to, own_token, all_from_callback };
        let bind = |found: Option<&Snapshot>| rules::bind(found, holder, identity, known);
        Ok(self.handle.apply(self.time_left(), Durability::Synced, bind).await??)
    }

    /// For a first send that was answered as a repeat. Unless the journal shows that another holder
    /// may have sent it, this ends the claim and says why the run must stop.
    pub(super) async fn note_if_sent_elsewhere<B>(&mut self, so_far: &Attempts<B>) -> Option<Stop> {
        let (&Held { holder, .. }, reply) = self.held().zip(so_far.last_reply.as_ref())?;
        let (answer, verdict) = (self.run.contract.without_secrets(&reply.answer), reply.verdict);
        let events = &so_far.events;
        let rule = |found: Option<&Snapshot>| {
            rules::sent_elsewhere(found, holder, verdict, || Replay::new(answer.clone(), verdict))
                .noting(events.clone())
        };
        // Whatever the reply says, dropping the run must not free the name.
        let was_in_doubt = std::mem::replace(&mut self.in_doubt, true);
        let stop = match self.handle.apply(self.grace(), Durability::Synced, rule).await {
            Ok(true) => Stop::Blocked(Obstacle::SentElsewhere),
            Err(error) => Stop::Journal(error),
            Ok(false) => {
                self.in_doubt = was_in_doubt;
                return None;
            }
        };
        self.state = State::NotHeld;
        Some(stop)
    }

    /// If this fails the record stays open, which is safe.
    pub(super) async fn settle(
        &mut self,
        (settlement, events): (Settlement, &[Event]),
        durability: Durability,
        answer: impl Fn() -> Option<Answer> + Send + Sync,
    ) -> Result<(), JournalError> {
        let Some(&Held { generation, .. }) = self.held() else { return Ok(()) };
        self.state = State::NotHeld;
        let settle = |found: Option<&Snapshot>| {
            rules::settle(found, generation, settlement, &answer).noting(events.iter().cloned())
        };
        loop {
            let Err(error) = self.handle.apply(self.grace(), durability, settle).await else {
                return Ok(());
            };
            tracing::warn!(%error, "could not record the outcome of an operation");
            if !self.wait_for_journal(&error).await {
                return Err(error);
            }
        }
    }

    /// Ends a claim that did not settle.
    pub(super) async fn release(&mut self, ending: Release) -> Result<Released, JournalError> {
        loop {
            let (limit, Handle { runtime, store, id, seen }) = (self.grace(), &mut self.handle);
            let released = runtime.within(limit, release(store, id, seen, &ending)).await;
            let released = released.unwrap_or_else(|| Err(write_too_slow()));
            match released {
                Err(error) if self.wait_for_journal(&error).await => {}
                released => {
                    self.state = State::NotHeld;
                    return released;
                }
            }
        }
    }

    /// Says whether to try the journal again. Only a worker does, since no caller waits for it.
    async fn wait_for_journal(&mut self, error: &JournalError) -> bool {
        let again = self.run.role == Role::Worker
            && error.kind() == JournalErrorKind::Unavailable
            && !self.lifecycle.is_stopping()
            && self.time_left() > WORKER_PATIENCE;
        if again {
            Box::pin(self.handle.runtime.sleep(WORKER_PATIENCE)).await;
        }
        again
    }

    /// How the claim would end if the run had sent nothing. `None` if it has none.
    pub(super) fn as_release(&self) -> Option<Release> {
        match &self.state {
            State::NotHeld => None,
            State::Unconfirmed(holder, _) => Some(Release::unsent(*holder, None)),
            State::Held(held) => {
                let unsent = Release::unsent(held.holder, Some(held.generation));
                Some(Release {
                    spent_key: self.spent_key,
                    is_resuming: self.run.role.resumes(),
                    ..unsent
                })
            }
        }
    }

    fn time_left(&self) -> Duration {
        self.run.time_left(self.handle.runtime.now())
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
        // The write is handed to the store at once: when `main` has returned, no task will run.
        let seen = self.handle.seen.as_ref();
        let write = match (&self.state, rules::release(seen, &unsent)) {
            (State::Unconfirmed(_, first), _) => seen.is_none().then_some((*first, None)),
            (_, Step::Delete(_)) => seen.map(|found| (found.record().revision, None)),
            (_, Step::Write(new, _)) => seen.map(|found| (found.record().revision, Some(new))),
            (_, Step::Leave(_)) => None,
        };
        let write = write.map(|(revision, new)| {
            let (id, expected) = (self.handle.id.clone(), Some(revision));
            self.handle.store.0.swap(Swap { id, expected, new, durability: Durability::Synced })
        });
        let (runtime, store, id) =
            (self.handle.runtime.clone(), self.handle.store.clone(), self.handle.id.clone());
        let (mut seen, busy) = (self.handle.seen.take(), self.lifecycle.busy_regardless());
        self.handle.runtime.spawn(async move {
            let released = async {
                if let Some(write) = write
                    && let Ok(Swapped::Done(_)) = write.await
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
        // The write that failed may have been the one that freed the name.
        Released::Unproven if Snapshot::taken(seen.as_ref()).is_none() => Err(first_failure),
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
