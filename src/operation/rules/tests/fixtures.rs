//! Records and runs for the tests of the rules.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method, StatusCode};

use crate::operation::identity::{Caller, Comparison, Wanted};
use crate::operation::rules::claim::Grant;
use crate::operation::rules::{
    Admission, Claimant, KeyKind, NewRecord, QueuedRequest, Role, Secrets, Settlement, claim,
    set_paused, settle, shown_revision,
};
use crate::operation::{
    Generation, HolderId, Open, Record, Revision, Snapshot, State, Step, Times, Timestamp, millis,
};
use crate::types::base::Base;
use crate::types::body::Body;
use crate::types::request::Request;
use crate::types::response::Answer;
use crate::{Contract, Mode, Outcome, RetryPolicy};

static NO_SECRETS: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);
static ROOT: LazyLock<Base> = LazyLock::new(Base::default);
pub(crate) static ANYONE: LazyLock<Caller> = LazyLock::new(|| caller("anyone", None, None));

pub(crate) fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, it)| (HeaderName::from_static(name), it.parse().unwrap())).collect()
}

/// With no account, and no mode as yet.
pub(crate) fn new_caller(pairs: &[(&'static str, &str)], today: Comparison) -> Caller {
    let salt = ([0; 16], "https://pay.example".into());
    Caller::new(salt, (headers(pairs).into(), None), today, Arc::default())
}

pub(crate) fn caller(secret: &str, account: Option<&str>, mode: Option<Mode>) -> Caller {
    let caller = new_caller(&[("authorization", secret)], Comparison::default());
    caller.mode.set(mode).unwrap();
    caller.declaring(account, false)
}

/// Less its margin and a run's timeout, this leaves 940 s in which attempts may start.
pub(crate) const RETENTION: Duration = secs(1000);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn keyed() -> Contract {
    Contract::idempotency_key(RETENTION)
}

pub(crate) fn run(contract: &Contract) -> Claimant<'_> {
    Claimant {
        holder: HolderId::random(),
        first_revision: Revision::first(),
        role: Role::Call,
        contract,
        caller: &ANYONE,
        base: &ROOT,
        held_before: false,
        secrets: Secrets { headers: &NO_SECRETS, query: &[] },
        policy: RetryPolicy::default().attempt_timeout(secs(10)),
        time_left: secs(60),
        valid_for: None,
        valid_left: None,
        store_answer: true,
        keep: secs(10_000),
        quiet_period: Open::DEFAULT_QUIET_PERIOD,
    }
}

/// A named call. Where the route is keyed, its key is new.
pub(crate) fn call(contract: &Contract, method: Method, body: &'static str) -> NewRecord {
    call_with(contract, method, Body::Bytes(body.into()), true)
}

pub(crate) fn call_with(contract: &Contract, method: Method, body: Body, store: bool) -> NewRecord {
    let url = "https://pay.example/charges".parse().unwrap();
    let mut request = Request { method, url, headers: HeaderMap::new(), body: body.clone() };
    request.headers.insert("content-type", "application/json".parse().unwrap());
    let terms = contract.terms(&request.method, request.url.path());
    let parts = (request.method.clone(), request.url.clone(), request.headers.clone().into(), body);
    let wanted = Wanted::new(parts, Default::default(), Comparison::default());
    let key = terms.key.as_ref().map(|terms| {
        let key = uuid::Uuid::new_v4().to_string();
        terms.scheme.place(&mut request, &key).unwrap();
        key.into()
    });
    NewRecord {
        class: terms.class,
        named: true,
        key,
        key_terms: terms.key,
        key_kind: KeyKind::Random,
        request: request.into(),
        wanted,
        store_body: store,
        disposable_name: false,
        has_own_secrets: false,
        has_fixed_credential: true,
    }
}

pub(crate) fn charge() -> NewRecord {
    call(&keyed(), Method::POST, "1")
}

/// The same, as a row of an outbox.
pub(crate) fn queued(mut call: NewRecord) -> NewRecord {
    call.wanted.as_queued = Some(crate::operation::Fingerprint::as_queued(&{
        let mut request = call.request.to_request();
        request.headers.remove("idempotency-key");
        request
    }));
    call
}

pub(crate) fn row(new: &NewRecord) -> QueuedRequest<'_> {
    QueuedRequest {
        wanted: &new.wanted,
        caller: Some(&ANYONE),
        class: new.class,
        route: "POST /charges".into(),
        own_key: None,
        keep: secs(10_000),
        unaccounted: false,
    }
}

/// The record that `call` creates, and its holder.
pub(crate) fn opened(call: &NewRecord) -> (Snapshot, HolderId) {
    let contract = keyed();
    let first = run(&contract);
    (admitted(claim(None, &first, call)).0, first.holder)
}

pub(crate) fn made_by(caller: &Caller, call: &NewRecord) -> Snapshot {
    admitted(claim(None, &Claimant { caller, ..run(&keyed()) }, call)).0
}

pub(crate) fn shown(found: &Snapshot) -> Revision {
    shown_revision(found.record(), &found.times)
}

pub(crate) fn settled(call: &NewRecord, outcome: Outcome) -> Snapshot {
    let (found, _) = opened(call);
    let how = if outcome == Outcome::Applied { Settlement::Applied } else { Settlement::Rejected };
    written(settle(Some(&found), found.generation(), how, || Some(answer()))).0
}

pub(crate) fn answer() -> Answer {
    let (status, headers) = (StatusCode::CREATED, HeaderMap::new());
    Answer { status, headers, body: "receipt".into(), existing_id: None }
}

/// The record as a store would give it back at age zero.
#[track_caller]
pub(crate) fn written<T>(step: Step<T>) -> (Snapshot, T) {
    let Step::Write(entry, conclusion) = step else { panic!("nothing was written") };
    let now = Timestamp(1_800_000_000_000);
    (Snapshot { entry, times: Times { created: now, updated: now, now } }, conclusion)
}

#[track_caller]
pub(crate) fn left<T>(step: Step<T>) -> T {
    let Step::Leave(conclusion) = step else { panic!("the record was changed") };
    conclusion
}

#[track_caller]
pub(crate) fn admitted(step: Step<Admission>) -> (Snapshot, Grant) {
    let (found, Admission::Send(grant)) = written(step) else { panic!("it may not send") };
    (found, grant)
}

impl Snapshot {
    pub(crate) fn aged(&self, age: Duration) -> Self {
        let now = Timestamp(self.times.created.0 + millis(age));
        Self { times: Times { now, ..self.times }, ..self.clone() }
    }

    pub(crate) fn changed(&self, change: impl FnOnce(&mut Open)) -> Self {
        Self { entry: self.worked_on(change), times: self.times }
    }

    pub(crate) fn generation(&self) -> Generation {
        self.record().revision.generation
    }

    /// What a rule writes over this record, at the time when this was read.
    #[track_caller]
    pub(crate) fn after<T>(&self, rule: impl FnOnce(Option<&Self>) -> Step<T>) -> Self {
        let Step::Write(entry, _) = rule(Some(self)) else { panic!("nothing was written") };
        Self { times: Times::of_write(&entry.record, Some(self.replaced()), self.times.now), entry }
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Record)) -> Self {
        Self { entry: self.entry.revised(change), times: self.times }
    }

    pub(crate) fn unnamed(&self) -> Self {
        self.with(|record| record.named = false)
    }

    /// As after an attempt that did nothing.
    pub(crate) fn freed(&self) -> Self {
        self.with(|record| record.state = State::Free { paused: false })
    }

    #[track_caller]
    pub(crate) fn paused(&self) -> Self {
        self.after(|it| set_paused(it, true))
    }

    pub(crate) fn pruned(&self) -> Self {
        Self { entry: self.entry.pruned().expect("it leaves a tombstone"), times: self.times }
    }

    pub(crate) fn open(&self) -> &Open {
        self.record().open().expect("it is open")
    }

    /// Each with the age, in seconds, by which it will have stopped sending.
    pub(crate) fn holders(&self) -> Vec<(HolderId, u64)> {
        self.open().holders.iter().map(|holder| (holder.id, holder.until.as_secs())).collect()
    }
}
