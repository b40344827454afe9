//! Who may send: what a run finds under its name, and what follows.

use std::time::Duration;

use super::begin::{NewRecord, begin};
use super::credentials::{Secrets, lacks_secrets};
use super::obstacle::{Obstacle, noted_obstacle, obstacle};
use super::repeat::{Repeat, shorter};
use crate::operation::identity::{Caller, Foreign};
use crate::operation::{
    Closure, Entry, Generation, Holder, HolderId, Open, Revision, Snapshot, State, Step, StoredBody,
};
use crate::types::base::Base;
use crate::types::body::Body;
use crate::types::request::SharedRequest;
use crate::{Contract, ErrorKind, Outcome, RetryPolicy};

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

    /// Whether it has no request of its own, and so cannot send one anew.
    pub(crate) fn resumes(self) -> bool {
        matches!(self, Self::Resume | Self::Recovery)
    }

    /// Whether it obeys pauses and obstacles.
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
    pub(crate) caller: &'a Caller,
    /// Today's contract for the record's origin.
    pub(crate) contract: &'a Contract,
    pub(crate) base: &'a Base,
    /// Apart from those of a credentials callback.
    pub(crate) secrets: Secrets<'a>,
    pub(crate) policy: RetryPolicy,
    /// Until its deadline.
    pub(crate) time_left: Duration,
    /// How long attempts may start: from the operation's first try, and from now.
    pub(crate) valid_for: Option<Duration>,
    pub(crate) valid_left: Option<Duration>,
    /// Whether it has held an earlier record of this name, and so used the key that it drew.
    pub(crate) held_before: bool,
    pub(crate) store_answer: bool,
    pub(crate) keep: Duration,
    pub(crate) quiet_period: Duration,
}

pub(crate) enum Admission {
    Send(Grant),
    /// The record holds this request's outcome.
    Settled,
    Blocked(Obstacle),
    Foreign(Foreign),
    Denied(ErrorKind, Outcome),
}

/// Permission to send, as one of the record's holders.
pub(crate) struct Grant {
    /// What to send, if that is not the run's own request under its own key.
    pub(crate) request: Option<SharedRequest>,
    /// Whether another run may have sent it.
    pub(crate) joined: bool,
    /// How long attempts may still start, counted from before the record was read.
    pub(crate) window: Duration,
}

pub(crate) fn claim(found: Option<&Snapshot>, run: &Claimant, new: &NewRecord) -> Step<Admission> {
    let Some(taken) = Snapshot::taken(found) else {
        return match found.map(Snapshot::record).filter(|_| run.role.is_unattended()) {
            Some(record) if record.is_paused() => blocked(Obstacle::Paused),
            Some(record) if record.is_withdrawn() => blocked(Obstacle::RequestNotStored),
            _ => begin(found, run, new),
        };
    };
    let old = taken.record();
    let mismatch = |outcome| Step::Leave(Admission::Denied(ErrorKind::Mismatch, outcome));
    match (&old.state, new.wanted.body_as_in(old), run.caller.owns(old)) {
        // The server would answer the old key with the old rejection.
        (State::Rejected(_), None, _) if old.key == new.key => mismatch(Outcome::NotApplied),
        (State::Rejected(_) | State::Free { .. }, None, _) => begin(found, run, new),
        (.., Err(foreign)) => Step::Leave(Admission::Foreign(foreign)),

        (State::Open(open), Some(body), _) => join(taken, open, run, Some((new, &body))),
        (State::Rejected(_), Some(_), _) if run.role.closes() => {
            Step::Write(close_rejection(taken), Admission::Settled)
        }
        (_, Some(_), _) => Step::Leave(Admission::Settled),
        (State::Closed(_), None, _) => mismatch(Outcome::NotApplied),
        // Never `Applied`, since it was another request that was.
        (State::Open(_) | State::Applied(_), None, _) => mismatch(Outcome::Unknown),
    }
}

/// Joins the generation that was read, or nothing.
pub(crate) fn resume(
    found: Option<&Snapshot>,
    run: &Claimant,
    read: Generation,
) -> Step<Admission> {
    let found = Snapshot::taken(found).filter(|found| found.record().revision.generation == read);
    let Some(found) = found else {
        return Step::Leave(Admission::Denied(ErrorKind::NotFound, Outcome::Unknown));
    };
    match (found.record().open(), run.caller.owns(found.record())) {
        (_, Err(foreign)) => Step::Leave(Admission::Foreign(foreign)),
        (None, _) => Step::Leave(Admission::Settled),
        (Some(open), _) => join(found, open, run, None),
    }
}

/// Its answer is then kept for as long as that of a record which was closed just now.
pub(super) fn close_rejection(found: &Snapshot) -> Entry {
    found.annotated(|record| {
        record.keep = record.keep.saturating_add(found.times.idle());
        if let State::Rejected(settled) = &mut record.state {
            record.state = State::Closed(std::mem::take(settled).closed_as(Closure::Rejected));
        }
    })
}

/// `own` is the run's own request, with its body as the record spells it.
fn join(
    found: &Snapshot,
    open: &Open,
    run: &Claimant,
    own: Option<(&NewRecord, &Body)>,
) -> Step<Admission> {
    let (record, age) = (found.record(), found.times.age());
    if let Some(obstacle) = noted_obstacle(open, run.role.is_unattended()) {
        return blocked(obstacle);
    }
    // Only a call can bring the secrets that the first one did.
    let is_call = own.is_some() && run.role != Role::Worker;
    if !is_call && lacks_secrets(record, open, run.secrets) {
        return blocked(Obstacle::OwnCredentials);
    }

    let head = open.request.as_ref().ok_or(Obstacle::RequestNotStored).and_then(|stored| {
        let own = own.map(|(new, _)| stored.head_at(new.wanted.url.path()));
        own.or_else(|| stored.head_under(run.base)).ok_or(Obstacle::OtherBase)
    });
    let own_limit = shorter(run.valid_for, run.valid_left.map(|left| age.saturating_add(left)));
    let valid_for = shorter(open.valid_for, own_limit);
    let is_over = |limit: Option<Duration>| limit.is_some_and(|limit| limit <= age);
    let repeat = Repeat {
        contract: Some(run.contract),
        attempt_timeout: run.policy.attempt_timeout,
        valid_for: own_limit,
    };
    let window = match repeat.window(record, open, &found.times, head.as_deref().map_err(|it| *it))
    {
        Ok(window) => window,
        // Recovery must not send what this call knows to be too late.
        Err(Obstacle::Expired) if is_over(own_limit) && !is_over(open.valid_for) => {
            let entry = found.annotated_open(|open| open.valid_for = valid_for);
            return Step::Write(entry, Admission::Blocked(Obstacle::Expired));
        }
        Err(obstacle) => return blocked(obstacle),
    };
    if run.role == Role::Recovery
        && let Some(obstacle) = obstacle(record, open, &found.times, Ok(window))
    {
        return blocked(obstacle);
    }
    let (Ok(head), Some(body)) = (head, first_body(&found.entry, open, own.map(|it| it.1))) else {
        return blocked(Obstacle::RequestNotStored);
    };

    let entry = found.worked_on(|open| {
        merge_ended_holders(open, age);
        open.holders.push(run.as_holder(age, window));
        open.valid_for = valid_for;
        open.store_answer &= run.store_answer;
        open.disposable_name &= own.is_none_or(|(new, _)| new.disposable_name);
        open.set_quiet_period(open.quiet_period().max(run.quiet_period));
    });
    let entry = entry.with(|record| {
        record.named |= own.is_some();
        record.keep = record.keep.max(run.keep);
        if record.is_up_for_adoption() {
            record.owner = Some(run.caller.owner());
        }
        record.row = record.row.or_else(|| own?.0.wanted.as_queued?.tag());
    });
    let request = Some(SharedRequest { head, body });
    Step::Write(entry, Admission::Send(Grant { request, joined: true, window }))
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

fn blocked(obstacle: Obstacle) -> Step<Admission> {
    Step::Leave(Admission::Blocked(obstacle))
}

impl Claimant<'_> {
    pub(super) fn as_holder(&self, age: Duration, window: Duration) -> Holder {
        let active = self.time_left.min(window + self.policy.attempt_timeout);
        Holder::new(self.holder, age.saturating_add(active))
    }
}

/// The first send's exact bytes: from the journal, or from a call that proves to have them.
fn first_body(entry: &Entry, open: &Open, own_body: Option<&Body>) -> Option<Body> {
    let stored = open.request.as_ref()?;
    let kept = stored.body(&entry.payload);
    let digest = match &stored.body {
        StoredBody::Payload(_) => None,
        // The call's files go first, as the stored paths may be gone.
        StoredBody::Pieces(_) => kept.as_ref().and_then(Body::digest),
        StoredBody::Withheld(digest) => *digest,
    };
    let supplied = digest.zip(own_body).and_then(|(digest, body)| {
        let mut request =
            SharedRequest { head: stored.head.clone(), body: body.clone() }.to_request();
        if let (Some(scheme), Some(key)) = (&open.scheme, &entry.record.key)
            && scheme.find(&request).ok()?.is_none()
        {
            scheme.place(&mut request, key).ok()?;
        }
        (request.body.digest() == Some(digest)).then_some(request.body)
    });
    supplied.or(kept)
}
