//! Making a record under a name that is free, and choosing its key.

use std::sync::Arc;
use std::time::Duration;

use super::claim::{Admission, Claimant, Grant};
use super::repeat::last_start;
use crate::contract::{KeyPlace, KeyTerms, usable};
use crate::operation::identity::{Foreign, Wanted, random_key};
use crate::operation::{Entry, FirstKey, Open, Record, Snapshot, State, Step, StoredRequest};
use crate::types::request::SharedRequest;
use crate::{Class, ErrorKind, Outcome};

/// A call's own request, as a new record would hold it.
pub(crate) struct NewRecord {
    pub(crate) wanted: Wanted,
    /// With its key, and without its secrets.
    pub(crate) request: SharedRequest,
    pub(crate) class: Class,
    pub(crate) named: bool,
    /// Whether its only name is a key that the app may not use again.
    pub(crate) disposable_name: bool,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) key_kind: KeyKind,
    pub(crate) key_terms: Option<KeyTerms>,
    pub(crate) store_body: bool,
    /// Whether it brought other secrets than its client's.
    pub(crate) has_own_secrets: bool,
    /// Whether its credential is known now, as it is without a callback.
    pub(crate) has_fixed_credential: bool,
}

impl NewRecord {
    pub(crate) fn own_key(&self) -> Option<&str> {
        self.key.as_deref().filter(|_| self.key_kind == KeyKind::Given)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyKind {
    /// The caller's, or none.
    Given,
    Random,
    Derived,
}

/// `before` is the rejected or free record that had the name, if any.
pub(super) fn begin(before: Option<&Snapshot>, run: &Claimant, new: &NewRecord) -> Step<Admission> {
    if run.caller.mode.get().is_none() {
        return Step::Leave(Admission::Foreign(Foreign::ModeUnknown));
    }
    let (first_key, key) = choose_key(before, run, new);
    let retention = new.key_terms.as_ref().map(|terms| terms.retention);
    let window = last_start(retention, first_key, run.valid_left, run.policy.attempt_timeout);
    let request = key.as_ref().filter(|_| key != new.key).map(|key| with_key(new, key));
    let request = match request {
        Some(None) => {
            return Step::Leave(Admission::Denied(ErrorKind::InvalidRequest, Outcome::NotApplied));
        }
        request => request.flatten(),
    };
    let entry = opened(before, run, new, request.as_ref().unwrap_or(&new.request), window);
    let entry = entry.with(|record| (record.first_key, record.key) = (first_key, key));
    Step::Write(entry, Admission::Send(Grant { request, joined: false, window }))
}

/// A new record of `request`, which this run holds for `window`.
pub(super) fn opened(
    before: Option<&Snapshot>,
    run: &Claimant,
    new: &NewRecord,
    request: &SharedRequest,
    window: Duration,
) -> Entry {
    let (stored, payload) = StoredRequest::new(request, new.store_body, run.base);
    let (scheme, retention) = new.key_terms.as_ref().map(|it| (&it.scheme, it.retention)).unzip();
    let is_bound = new.has_fixed_credential && scheme.is_some_and(|it| it.bound_to_credential);
    let secrets = || run.secrets.digest(run.first_revision.generation, &stored.head);
    let route = Some(stored.head.route());

    let mut open = Box::<Open>::default();
    open.holders = vec![run.as_holder(Duration::ZERO, window)];
    open.scheme = scheme.cloned();
    open.retention = retention;
    open.valid_for = run.valid_left;
    open.bound_to = is_bound.then(secrets);
    open.own_secrets = new.has_own_secrets.then(secrets);
    open.store_answer = run.store_answer;
    open.attempt_timeout = Some(run.policy.attempt_timeout);
    open.own_timeout = run.policy.has_own_attempt_timeout();
    open.paused = before.is_some_and(|before| before.record().is_paused());
    open.disposable_name = new.disposable_name;
    open.request = Some(stored);
    open.set_quiet_period(run.quiet_period);

    let record = Record {
        revision: run.first_revision,
        class: new.class,
        named: new.named,
        key: None,
        first_key: FirstKey::Spent,
        route,
        fingerprint: new.wanted.fingerprint,
        comparison: Some(new.wanted.today.clone()),
        owner: Some(run.caller.owner()),
        row: new.wanted.as_queued.and_then(|row| row.tag()),
        contested: false,
        keep: run.keep,
        pruned: false,
        state: State::Open(open),
        history: before.map(|before| before.record().history.clone()).unwrap_or_default(),
    };
    Entry::new(record, payload)
}

/// A name keeps its derived key through refusals that the server does not store, while half of
/// that key's time remains. After anything else its keys are random.
fn choose_key(
    before: Option<&Snapshot>,
    run: &Claimant,
    new: &NewRecord,
) -> (FirstKey, Option<Arc<str>>) {
    let so_far = before.map_or(FirstKey::Unused, |before| before.record().first_key);
    match (new.key_kind, before) {
        (KeyKind::Random, _) if run.held_before => (so_far.spent(), Some(random_key())),
        (KeyKind::Given | KeyKind::Random, _) => (so_far.spent(), new.key.clone()),
        (KeyKind::Derived, None) if !run.held_before => {
            (FirstKey::InUse(Duration::ZERO), new.key.clone())
        }
        (KeyKind::Derived, Some(before)) if before.record().is_free() && !run.held_before => {
            let (old, age) = (before.record(), so_far.age().saturating_add(before.times.age()));
            let half = new.key_terms.as_ref().map_or(Duration::ZERO, |it| usable(it.retention) / 2);
            match so_far {
                FirstKey::Unused => (FirstKey::InUse(Duration::ZERO), new.key.clone()),
                FirstKey::InUse(_)
                    if age + run.policy.attempt_timeout < half
                        && !before.times.clock_went_back() =>
                {
                    let is_same = new.wanted.matches(old) && run.caller.owns(old).is_ok();
                    (FirstKey::InUse(age), old.key.clone().filter(|_| is_same).or(new.key.clone()))
                }
                _ => (FirstKey::Spent, Some(random_key())),
            }
        }
        (KeyKind::Derived, _) => (FirstKey::Spent, Some(random_key())),
    }
}

/// The request under another key than it was prepared with.
fn with_key(new: &NewRecord, key: &str) -> Option<SharedRequest> {
    let (scheme, mut request) = (&new.key_terms.as_ref()?.scheme, new.request.to_request());
    if let KeyPlace::Query(_) = scheme.place {
        let plain = new.wanted.today.roles.split_query(&new.wanted.url, Some(&scheme.place)).0;
        request.url = plain.into_owned();
    }
    request.body = new.wanted.body.clone();
    scheme.place(&mut request, key).ok()?;
    Some(request.into())
}
