//! Finishing an operation from its record, with no call to supply the request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use tracing::Instrument;
use url::Url;

use super::attempts::Attempts;
use super::claim::Claim;
use super::handle::{Handle, MOST_GRACE};
use super::run::{Recorded, Run, RunSecrets, Subject};
use super::{Absence, Engine, trace};
use crate::journal::{Durability, SharedStore};
use crate::operation::rules::{self, LookUp, Role};
use crate::operation::{Generation, Open, Record, RecordId, Snapshot};
use crate::retry::Backoff;
use crate::transport::Transport;
use crate::types::body::Body;
use crate::types::request::{RequestHead, SharedRequest};
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Error, ErrorKind, Operation, Outcome, Response, RetryPolicy, Trigger};

/// What a deadline must leave for the journal, beside one whole attempt.
const JOURNAL_TIME: Duration = Duration::from_secs(5);
/// Between two passes of recovery over one operation.
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2 * 60), Duration::from_secs(60 * 60));

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Sends a stored request again, or gives its stored answer. It never creates a record.
    pub(crate) async fn resume(
        &self,
        store: &SharedStore,
        id: &RecordId,
    ) -> Result<Response, Error> {
        self.finish_stored(store, id, None).await
    }

    /// One pass of recovery over one operation. If it has an obstacle, it is only looked up.
    pub(crate) async fn recover(
        &self,
        store: &SharedStore,
        listed: &Operation,
    ) -> Result<Response, Error> {
        self.finish_stored(store, &listed.id, Some(listed.record.revision.generation)).await
    }

    /// Recovery takes only the generation that it `listed`.
    async fn finish_stored(
        &self,
        store: &SharedStore,
        id: &RecordId,
        listed: Option<Generation>,
    ) -> Result<Response, Error> {
        let (_busy, started) = (self.lifecycle.busy(), self.runtime.now());
        let (role, trigger) =
            listed.map_or((Role::Resume, Trigger::Resume), |_| (Role::Recovery, Trigger::Recovery));
        let mut watch = self.watch(trigger, Some(&id.origin));
        let result = async {
            let found = self.read_stored(store, id, listed).await?;
            let run = self.stored_run(id, found.record(), role, started);
            watch.follow(&run);
            let span = trace::call_span(&run);
            let mut claim =
                self.claim_for(&run, Some(found)).ok_or_else(|| unknown(id, ErrorKind::Journal))?;
            let advanced = self
                .advance(&mut claim, Attempts::new(run.report()))
                .instrument(span.clone())
                .await;
            let result = advanced.ending.map(|finished| finished.response);
            // One that only waits for its quiet period keeps its revision, which a person may have read.
            let did_nothing = advanced.absence == Absence::TooEarly && claim.claimed.is_none();
            if let Some(generation) = listed.filter(|_| !did_nothing) {
                self.put_off(&mut claim, generation, &result).await;
            }
            trace::record_end(&span, result.as_ref());
            result
        };
        let result = result.await;
        watch.end(result.as_ref());
        result
    }

    async fn read_stored(
        &self,
        store: &SharedStore,
        id: &RecordId,
        listed: Option<Generation>,
    ) -> Result<Snapshot, Error> {
        let mut handle = Handle::new(&self.runtime, store, id);
        let read = handle.read(self.settings.policy.deadline).await;
        read.map_err(|error| unknown(id, ErrorKind::Journal).because(error))?;
        let is_listed = |it: &Record| {
            !it.is_free() && listed.is_none_or(|listed| listed == it.revision.generation)
        };
        handle
            .seen
            .filter(|it| is_listed(it.record()))
            .ok_or_else(|| unknown(id, ErrorKind::NotFound))
    }

    /// Its request only labels it. What is sent comes with the claim.
    pub(super) fn stored_run(
        &self,
        id: &RecordId,
        record: &Record,
        role: Role,
        started: Moment,
    ) -> Run<'_> {
        let (settings, open) = (&self.settings, record.open());
        let stored = open.and_then(|open| open.request.as_ref());
        let head =
            stored.map(|it| it.head_under(&settings.base).unwrap_or_else(|| Arc::clone(&it.head)));
        let head = head.unwrap_or_else(|| Arc::new(head_of(id, record)));
        let (method, path, base) = (&head.method, head.url.path(), &*settings.base);
        let terms = settings.contract.terms(method, path);
        Run {
            role,
            problem: None,
            secrets: RunSecrets {
                headers: Cow::Borrowed(&settings.secrets),
                own: Vec::new(),
                query: Vec::new(),
                callback: settings.credentials_for(&id.origin),
            },
            origin: id.origin.clone(),
            scope: id.scope.clone(),
            name: Some(id.name.clone()),
            key: record.key.clone(),
            contract: settings.contract_for(&id.origin),
            class: record.class,
            scheme: open.and_then(|open| open.scheme.clone()),
            base,
            route: base.hide_in_route(terms.route(method, path)),
            template: None,
            declared_route: terms.label.map(|label| base.hide_in_route(label)),
            policy: open.map_or(settings.policy, |open| self.policy_for(open)),
            started,
            valid_for: None,
            send_within: None,
            download: false,
            request: SharedRequest { head, body: Body::default() },
            recorded: Some(Box::new(Recorded {
                id: id.clone(),
                subject: Subject::Stored(record.revision.generation),
                caller: settings.own_caller(),
                queued_in: None,
                store_answer: settings.storage.answer,
            })),
        }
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

    /// Notes when recovery may next take what this pass has left open. If that fails, the next pass
    /// only comes sooner.
    async fn put_off(
        &self,
        claim: &mut Claim<'_, R>,
        generation: Generation,
        result: &Result<Response, Error>,
    ) {
        let is_cut_short =
            |error: &Error| matches!(error.kind(), ErrorKind::Shutdown | ErrorKind::Journal);
        let Some(error) = result
            .as_ref()
            .err()
            .filter(|it| it.outcome() == Outcome::Unknown && !is_cut_short(it))
        else {
            return;
        };
        let (resumer, recorded) = (self.settings.resumer(), claim.recorded);
        let next = |found: &Snapshot| {
            let operation = Operation::listed(
                recorded.id.clone(),
                found.entry.record.clone(),
                found.times,
                Some(&resumer),
            );
            rules::next(
                Some(found),
                self.prospects(
                    Ok(()),
                    operation.recoverable_for(),
                    LookUp::Asked,
                    error.retry_after(),
                ),
            )
        };
        let delay = |found: &Snapshot, passes| {
            next(found).delay(BACKOFF.wait(passes, |most| self.runtime.jitter(most)))
        };
        // Another account's record is left for its own client.
        let is_due = |it: &&Snapshot| recorded.is(it.record());
        let rule =
            |found: Option<&Snapshot>| rules::back_off(found.filter(is_due), generation, delay);
        let written = match claim.handle.read(MOST_GRACE).await {
            Ok(()) => claim.handle.apply(MOST_GRACE, Durability::Synced, rule).await,
            failed => failed,
        };
        if let Err(error) = written {
            tracing::warn!(%error, "could not record a pass of recovery");
        }
    }
}

/// As much of its request as a settled or erased record has.
fn head_of(id: &RecordId, record: &Record) -> RequestHead {
    let (method, path) =
        record.route.as_deref().and_then(|it| it.split_once(' ')).unwrap_or(("POST", "/"));
    let url = Url::parse(&[&id.origin, path].concat()).or_else(|_| Url::parse("http://unknown/"));
    let method = method.parse().unwrap_or(Method::POST);
    RequestHead { method, url: url.expect("the second is a URL"), headers: HeaderMap::new() }
}

fn unknown(id: &RecordId, kind: ErrorKind) -> Error {
    let report = CallReport { operation: Some(id.name.clone()), ..CallReport::default() };
    Error::new(kind, Outcome::Unknown, report)
}
