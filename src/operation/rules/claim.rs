//! Who may send: what a run finds under its name, and what follows.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;

use super::credentials::{credential_digest, lacks_secrets};
use super::obstacle::{Obstacle, noted_obstacle};
use super::repeat::{Repeat, last_start, shorter};
use crate::contract::KeyTerms;
use crate::operation::{
    Closure, Entry, Fingerprint, Generation, Holder, HolderId, Open, Record, Revision, Snapshot,
    State, Step, StoredBody, StoredRequest,
};
use crate::types::body::Body;
use crate::types::request::SharedRequest;
use crate::{Class, Contract, ErrorKind, Outcome, RetryPolicy};

/// On whose behalf a run works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Call,
    /// A call with `remember_refusal`.
    RememberingCall,
    Resume,
    Recovery,
    Worker,
}

impl Role {
    /// Whether a refusal or a rejection closes the name for good.
    pub(crate) fn closes(self) -> bool {
        matches!(self, Self::RememberingCall | Self::Worker)
    }

    /// Whether it runs unattended, and so obeys pauses and obstacles.
    fn is_unattended(self) -> bool {
        matches!(self, Self::Recovery | Self::Worker)
    }
}

/// A run that asks to send.
pub(crate) struct Claimant<'a> {
    pub(crate) holder: HolderId,
    /// For the record that it creates, if it does.
    pub(crate) first_revision: Revision,
    pub(crate) role: Role,
    /// Today's contract for the record's origin.
    pub(crate) contract: &'a Contract,
    /// Its secret headers, apart from those of a credentials callback.
    pub(crate) secrets: &'a HeaderMap,
    pub(crate) policy: RetryPolicy,
    /// Until its deadline.
    pub(crate) time_left: Duration,
    /// How long attempts may start: from the operation's first try, and from now.
    pub(crate) valid_for: Option<Duration>,
    pub(crate) valid_left: Option<Duration>,
    pub(crate) store_answer: bool,
    pub(crate) keep: Duration,
    pub(crate) quiet_period: Duration,
}

/// A call's own request, as a new record would hold it.
pub(crate) struct NewRecord {
    pub(crate) class: Class,
    pub(crate) named: bool,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) key_terms: Option<KeyTerms>,
    pub(crate) request: StoredRequest,
    pub(crate) payload: Bytes,
    pub(crate) fingerprint: Fingerprint,
    /// Its body before any key was put into it.
    pub(crate) body: Body,
    /// Other fingerprints under which the same request may be on record, each with its body.
    pub(crate) aliases: Vec<(Fingerprint, Body)>,
    /// Whether it brought other secret headers than its client's.
    pub(crate) has_own_secrets: bool,
    /// Whether its credential is known now, as it is without a callback.
    pub(crate) has_fixed_credential: bool,
}

impl NewRecord {
    pub(crate) fn matches(&self, record: &Record) -> bool {
        self.body_as_in(record).is_some()
    }

    fn body_as_in(&self, record: &Record) -> Option<&Body> {
        let aliases = self.aliases.iter().map(|(fingerprint, body)| (fingerprint, body));
        let mut all = [(&self.fingerprint, &self.body)].into_iter().chain(aliases);
        Some(all.find(|(fingerprint, _)| fingerprint.matches(&record.fingerprint))?.1)
    }
}

pub(crate) enum Admission {
    Send(Grant),
    /// The record holds this request's outcome.
    Settled,
    Denied(ErrorKind, Outcome),
}

/// Permission to send, as one of the record's holders.
pub(crate) struct Grant {
    /// The stored request, if the run joined an open record.
    pub(crate) joined: Option<SharedRequest>,
    /// How long attempts may still start, counted from before the record was read.
    pub(crate) window: Duration,
}

pub(crate) fn claim(found: Option<&Snapshot>, run: &Claimant, new: &NewRecord) -> Step<Admission> {
    let Some(found) = found else { return begin(run, new) };
    let old = found.record();
    let mismatch = |outcome| Step::Leave(Admission::Denied(ErrorKind::Mismatch, outcome));
    match (&old.state, new.body_as_in(old)) {
        (State::Open(open), Some(body)) => join(found, open, run, Some(body)),
        (State::Rejected(_), Some(_)) if run.role.closes() => {
            Step::Write(close_rejection(found), Admission::Settled)
        }
        (State::Applied(_) | State::Rejected(_) | State::Closed(_), Some(_)) => {
            Step::Leave(Admission::Settled)
        }
        // The server would answer the old key with the old rejection.
        (State::Rejected(_), None) if old.key == new.key => mismatch(Outcome::NotApplied),
        (State::Rejected(_), None) => begin(run, new),
        (State::Closed(_), None) => mismatch(Outcome::NotApplied),
        // Never `Applied`, since it was another request that was.
        (State::Open(_) | State::Applied(_), None) => mismatch(Outcome::Unknown),
    }
}

/// Joins the generation that was read, or nothing.
pub(crate) fn resume(
    found: Option<&Snapshot>,
    run: &Claimant,
    read: Generation,
) -> Step<Admission> {
    let Some(found) = found.filter(|found| found.record().revision.generation == read) else {
        return Step::Leave(Admission::Denied(ErrorKind::NotFound, Outcome::Unknown));
    };
    match found.record().open() {
        None => Step::Leave(Admission::Settled),
        Some(open) => join(found, open, run, None),
    }
}

/// It is then kept for as long as a record that was closed just now.
pub(super) fn close_rejection(found: &Snapshot) -> Entry {
    found.annotated(|record| {
        record.keep = record.keep.saturating_add(found.times.idle());
        if let State::Rejected(settled) = &mut record.state {
            record.state = State::Closed(std::mem::take(settled).closed_as(Closure::Rejected));
        }
    })
}

fn begin(run: &Claimant, new: &NewRecord) -> Step<Admission> {
    let (scheme, retention) = new.key_terms.as_ref().map(|it| (&it.scheme, it.retention)).unzip();
    let window = last_start(retention, run.valid_left, run.policy.attempt_timeout);
    let is_bound = new.has_fixed_credential && scheme.is_some_and(|it| it.bound_to_credential);
    let secrets = || credential_digest(run.first_revision.generation, run.secrets, &[]);

    let mut open = Box::<Open>::default();
    open.holders = vec![run.as_holder(Duration::ZERO, window)];
    open.request = Some(new.request.clone());
    open.scheme = scheme.cloned().map(Into::into);
    open.retention = retention;
    open.valid_for = run.valid_left;
    open.bound_to = is_bound.then(secrets);
    open.own_secrets = new.has_own_secrets.then(secrets);
    open.store_answer = run.store_answer;
    open.attempt_timeout = Some(run.policy.attempt_timeout);
    open.own_timeout = run.policy.has_own_attempt_timeout();
    open.queued = run.role == Role::Worker;
    open.set_quiet_period(run.quiet_period);

    let record = Record {
        revision: run.first_revision,
        class: new.class,
        named: new.named,
        key: new.key.clone(),
        route: Some(new.request.head.route()),
        fingerprint: new.fingerprint,
        keep: run.keep,
        state: State::Open(open),
        unknown: Default::default(),
    };
    let entry = Entry { record: Arc::new(record), payload: new.payload.clone() };
    Step::Write(entry, Admission::Send(Grant { joined: None, window }))
}

/// `own_body` is that of a call for the same request.
fn join(found: &Snapshot, open: &Open, run: &Claimant, own_body: Option<&Body>) -> Step<Admission> {
    if let Some(obstacle) = noted_obstacle(open).filter(|_| run.role.is_unattended()) {
        return Step::Leave(denied(obstacle));
    }
    // Only a call can bring the secrets that the first one did.
    let is_call = matches!(run.role, Role::Call | Role::RememberingCall) && own_body.is_some();
    if !is_call && lacks_secrets(found.record(), open, run.secrets) {
        return Step::Leave(denied(Obstacle::OwnCredentials));
    }
    let age = found.times.age();
    let own_limit = shorter(run.valid_for, run.valid_left.map(|left| age.saturating_add(left)));
    let repeat = Repeat {
        contract: Some(run.contract),
        attempt_timeout: run.policy.attempt_timeout,
        valid_for: own_limit,
    };
    let valid_for = shorter(open.valid_for, own_limit);
    let is_over = |limit: Option<Duration>| limit.is_some_and(|limit| limit <= age);
    let window = match repeat.window(found.record(), open, &found.times) {
        Ok(window) => window,
        // Recovery must not send what this call knows to be too late.
        Err(Obstacle::Expired) if is_over(own_limit) && !is_over(open.valid_for) => {
            let entry = found.annotated_open(|open| open.valid_for = valid_for);
            return Step::Write(entry, denied(Obstacle::Expired));
        }
        Err(obstacle) => return Step::Leave(denied(obstacle)),
    };
    let Some(request) = first_request(&found.entry, open, own_body) else {
        return Step::Leave(denied(Obstacle::RequestNotStored));
    };
    let mut entry = found.worked_on(|open| {
        merge_ended_holders(open, age);
        open.holders.push(run.as_holder(age, window));
        open.valid_for = valid_for;
        open.store_answer &= run.store_answer;
        open.queued |= run.role == Role::Worker;
        open.set_quiet_period(open.quiet_period().max(run.quiet_period));
    });
    let record = Arc::make_mut(&mut entry.record);
    record.named |= own_body.is_some();
    record.keep = record.keep.max(run.keep);
    Step::Write(entry, Admission::Send(Grant { joined: Some(request), window }))
}

/// So that a record does not grow with every repeat. The id is new: a run that had only stalled
/// could otherwise release it, and with it the doubt of all the others.
fn merge_ended_holders(open: &mut Open, age: Duration) {
    let has_ended = |holder: &Holder| holder.until <= age;
    if open.holders.iter().filter(|holder| has_ended(holder)).count() > 1 {
        let ended = open.holders.extract_if(.., |holder| has_ended(holder));
        let until = ended.map(|holder| holder.until).max().unwrap_or_default();
        open.holders.push(Holder::new(HolderId::random(), until));
    }
}

fn denied(obstacle: Obstacle) -> Admission {
    Admission::Denied(obstacle.error_kind(), Outcome::Unknown)
}

impl Claimant<'_> {
    fn as_holder(&self, age: Duration, window: Duration) -> Holder {
        let active = self.time_left.min(window + self.policy.attempt_timeout);
        Holder::new(self.holder, age.saturating_add(active))
    }
}

/// The first send's exact bytes: from the journal, or from a call that proves to have them.
fn first_request(entry: &Entry, open: &Open, own_body: Option<&Body>) -> Option<SharedRequest> {
    let stored = open.request.as_ref()?;
    let kept = stored.body(&entry.payload);
    let digest = match &stored.body {
        StoredBody::Payload(_) => None,
        // The call's files go first, as the stored paths may be gone.
        StoredBody::Pieces(_) => kept.as_ref().and_then(Body::digest),
        StoredBody::Withheld(digest) => *digest,
    };
    let supplied = digest.zip(own_body).and_then(|(digest, body)| {
        let mut request = stored.with_body(body.clone()).to_request();
        if let (Some(scheme), Some(key)) = (open.scheme(), &entry.record.key)
            && scheme.find(&request).ok()?.is_none()
        {
            scheme.place(&mut request, key).ok()?;
        }
        (request.body.digest() == Some(digest)).then_some(request.body)
    });
    supplied.or(kept).map(|body| stored.with_body(body))
}
