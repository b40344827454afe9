//! Finishing an operation from its record, with no call to supply the request.

use std::borrow::Cow;
use std::time::Duration;

use tracing::Instrument;

use super::history::History;
use super::look_up::{LookedUp, Question};
use super::run::{Run, Subject};
use super::slot::{MOST_GRACE, Slot};
use super::watch::Watch;
use super::{Engine, trace};
use crate::journal::SharedStore;
use crate::operation::rules::{self, IfNotApplied, Role};
use crate::operation::{Generation, Open, Record, RecordId, Snapshot};
use crate::transport::Transport;
use crate::types::body::Body;
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Error, ErrorKind, Operation, Outcome, Response, RetryPolicy, Trigger};

/// What a deadline must leave for the journal, beside one whole attempt.
const JOURNAL_TIME: Duration = Duration::from_secs(5);

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Sends a stored request again, or gives its stored answer. It never creates a record.
    pub(crate) async fn resume(
        &self,
        store: &SharedStore,
        id: &RecordId,
    ) -> Result<Response, Error> {
        let _busy = self.lifecycle.busy();
        let mut watch = self.watch(Trigger::Resume, Some(&id.origin));
        let mut slot = Slot::new(&self.runtime, store, id);
        let (result, _) = self.finish_stored(&mut slot, None, &mut watch).await;
        watch.end(result.as_ref());
        result
    }

    /// One pass of recovery over one operation. If it has an obstacle, it is only looked up.
    pub(crate) async fn recover(
        &self,
        store: &SharedStore,
        listed: &Operation,
    ) -> Result<Response, Error> {
        let _busy = self.lifecycle.busy();
        let mut slot = Slot::new(&self.runtime, store, &listed.id);
        let mut watch = self.watch(Trigger::Recovery, Some(&listed.id.origin));
        let (result, looked_too_early) =
            self.finish_stored(&mut slot, Some(listed), &mut watch).await;
        watch.end(result.as_ref());
        let rests = result.as_ref().is_err_and(|error| {
            let did_nothing = looked_too_early && listed.obstacle().is_some();
            let was_cut_short = matches!(error.kind(), ErrorKind::Shutdown | ErrorKind::Journal);
            error.outcome() == Outcome::Unknown && !did_nothing && !was_cut_short
        });
        if rests {
            self.let_rest(&mut slot, listed.record.revision.generation).await;
        }
        result
    }

    /// Also says whether a look-up came too early.
    async fn finish_stored(
        &self,
        slot: &mut Slot<'_, R>,
        listed: Option<&Operation>,
        watch: &mut Watch<'_, R>,
    ) -> (Result<Response, Error>, bool) {
        let started = self.runtime.now();
        let found = match self.read_listed(slot, listed).await {
            Ok(found) => found,
            Err(error) => return (Err(error), false),
        };
        let report = found.record().report(slot.id);
        let Some(open) = found.record().open() else { return (found.entry.result(report), false) };
        let role = if listed.is_some() { Role::Recovery } else { Role::Resume };
        let unknown = |kind| Err(Error::new(kind, Outcome::Unknown, report));
        let run = self.stored_run(slot.id, found.record(), open, role, started);
        if let Some(run) = &run {
            watch.follow(run);
        }
        let result = match (listed.and_then(Operation::obstacle), run) {
            (Some(obstacle), _) => unknown(obstacle.error_kind()),
            (None, None) => unknown(ErrorKind::RequestNotStored),
            (None, Some(run)) => {
                let span = trace::call_span(&run);
                let mut claim = self.claim_for(&run, Some(found.clone()));
                let ending = self.run(&run, claim.as_mut(), History::new(run.report()));
                let result = ending.instrument(span.clone()).await.map(|it| it.response);
                trace::record_end(&span, result.as_ref());
                result
            }
        };

        let error = match result {
            Err(error) if self.would_look_up(&error) => error,
            result => return (result, false),
        };
        let generation = found.record().revision.generation;
        let question = Question {
            is_subject: &|record| record.revision.generation == generation,
            report: error.report(),
            started,
            deadline: self.policy_for(open).deadline,
            keep: self.settings.keep_settled,
            if_not_applied: IfNotApplied::DeleteUnlessQueued,
        };
        match self.look_up(slot, question).await {
            LookedUp::Applied(result) => (*result, false),
            LookedUp::NotApplied => (Err(error.with_outcome(Outcome::NotApplied)), false),
            LookedUp::TooEarly => (Err(error), true),
            LookedUp::Nothing => (Err(error), false),
        }
    }

    /// The record, if it is still of the generation that was listed.
    async fn read_listed(
        &self,
        slot: &mut Slot<'_, R>,
        listed: Option<&Operation>,
    ) -> Result<Snapshot, Error> {
        let named = CallReport { operation: Some(slot.id.name.clone()), ..CallReport::default() };
        let unknown = |kind| Error::new(kind, Outcome::Unknown, named);
        if let Err(error) = slot.read(self.settings.policy.deadline).await {
            return Err(unknown(ErrorKind::Journal).because(error));
        }
        let generation = |record: &Record| record.revision.generation;
        let is_listed = |it: &Snapshot| {
            listed.is_none_or(|op| generation(&op.record) == generation(it.record()))
        };
        slot.seen.clone().filter(is_listed).ok_or_else(|| unknown(ErrorKind::NotFound))
    }

    /// `None` if the request has been erased. The body comes with the claim.
    fn stored_run(
        &self,
        id: &RecordId,
        record: &Record,
        open: &Open,
        role: Role,
        started: Moment,
    ) -> Option<Run<'_>> {
        let settings = &self.settings;
        let request = open.request.as_ref()?.with_body(Body::default());
        let (method, path) = (&request.head.method, request.head.url.path());
        let terms = settings.contract.terms(method, path);
        Some(Run {
            role,
            route: terms.route(method, path),
            declared_route: terms.label,
            request,
            origin: id.origin.clone(),
            scope: id.scope.clone(),
            class: record.class,
            scheme: open.scheme().cloned(),
            template: None,
            name: Some(id.name.clone()),
            key: record.key.clone(),
            contract: settings.contract_for(&id.origin),
            secrets: Cow::Borrowed(&settings.secrets),
            own_secrets: Vec::new(),
            credentials: settings.credentials_for(&id.origin),
            policy: self.policy_for(open),
            started,
            valid_for: None,
            send_within: None,
            download: false,
            recorded: Some((id.clone(), Subject::Stored(record.revision.generation))),
            store_answer: settings.storage.answer,
            keep: settings.keep_settled,
        })
    }

    /// The client's, with the attempt timeout that the request was first sent with.
    fn policy_for(&self, open: &Open) -> RetryPolicy {
        let own = self.settings.policy;
        let Some(timeout) = open.attempt_timeout else { return own };
        let policy = own.with_stored_timeout(timeout, open.own_timeout);
        match timeout > own.attempt_timeout {
            true => policy.deadline(own.deadline.max(timeout.saturating_add(JOURNAL_TIME))),
            false => policy,
        }
    }

    /// If this fails, the next pass only comes sooner.
    async fn let_rest(&self, slot: &mut Slot<'_, R>, generation: Generation) {
        let resumer = self.settings.resumer();
        let rest = |open: &Open| {
            let half = rules::backoff_ceiling(open) / 2;
            half + self.runtime.jitter(half)
        };
        let window = |found: &Snapshot, open: &Open| {
            rules::resumable_for(found.record(), open, &found.times, Some(&resumer)).ok()
        };
        let rule = |found: Option<&_>| rules::back_off(found, generation, rest, window);
        if let Err(error) = slot.read_and_apply(MOST_GRACE, rule).await {
            tracing::warn!(%error, "could not record a pass of recovery");
        }
    }
}
