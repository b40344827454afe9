//! What the journal makes of a row of the outbox. Only an applied or closed record ends one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::begin::{KeyKind, NewRecord, opened};
use super::claim::{Claimant, close_rejection};
use super::edit::{Refusal, erased, refuse, set_paused, touch};
use super::quiet::shown_revision;
use super::resolve::{Finding, resolve};
use crate::operation::identity::{Caller, Wanted};
use crate::operation::{
    Closure, Entry, FirstKey, Holder, HolderId, Record, Revision, Settled, Snapshot, State, Step,
    Stuck,
};
use crate::types::runtime::FOREVER;
use crate::{Class, JournalErrorKind, Outcome};

/// A row of the outbox, as far as the journal's rules need it.
pub(crate) struct QueuedRequest<'a> {
    pub(crate) wanted: &'a Wanted,
    /// `None` for an operator, who has neither a contract nor credentials.
    pub(crate) caller: Option<&'a Caller>,
    pub(crate) class: Class,
    pub(crate) route: Arc<str>,
    /// Its own idempotency key, if it has one.
    pub(crate) own_key: Option<&'a str>,
    pub(crate) keep: Duration,
    /// Whether it may have been sent without this journal's knowing.
    pub(crate) unaccounted: bool,
}

impl QueuedRequest<'_> {
    /// An operator can tell only by the row that the record is tied to.
    fn may_have_made(&self, record: &Record) -> bool {
        record.row.is_none() || self.wanted.matches(record)
    }

    /// A record of it that is in this state from the start. `before` had the name, and left it free.
    pub(crate) fn record(&self, before: Option<&Snapshot>, state: State) -> Entry {
        let (wanted, before) = (self.wanted, before.map(Snapshot::record));
        let is_erased = before.is_some_and(Record::is_withdrawn);
        let record = Record {
            revision: Revision::first(),
            class: self.class,
            named: true,
            key: None,
            first_key: before.map_or(FirstKey::Unused, |before| before.first_key.spent()),
            route: Some(Arc::clone(&self.route)),
            fingerprint: wanted
                .as_queued
                .filter(|_| self.caller.is_none())
                .unwrap_or(wanted.fingerprint),
            comparison: Some(wanted.today.clone()),
            owner: self.caller.map(Caller::owner),
            row: wanted.as_queued.and_then(|row| row.tag()),
            contested: false,
            keep: self.keep,
            pruned: false,
            state,
            history: before.map(|before| before.history.clone()).unwrap_or_default(),
        };
        let entry = Entry::new(record, Bytes::new());
        if is_erased { erased(entry) } else { entry }
    }
}

/// Ties the row to its record, and closes its name if that is free and there is a reason to
/// `close` it. A rejection is closed too, unless it is another request's and the row may still go.
pub(crate) fn review(
    found: Option<&Snapshot>,
    row: &QueuedRequest,
    close: Option<Closure>,
) -> Step<()> {
    // It may have been applied whatever its record says, even after a rejection.
    if row.unaccounted && !found.is_some_and(|found| found.record().is_final()) {
        return Step::Leave(());
    }
    let Some(taken) = Snapshot::taken(found) else {
        let is_paused = found.is_some_and(|found| found.record().is_paused());
        let is_withdrawn = found.is_some_and(|found| found.record().is_withdrawn());
        let close = is_withdrawn.then_some(Closure::Cancelled).or(close);
        return match close.filter(|&why| why == Closure::Cancelled || !is_paused) {
            Some(why) => {
                Step::Write(row.record(found, State::Closed(Settled::default().closed_as(why))), ())
            }
            None => Step::Leave(()),
        };
    };
    let record = taken.record();
    let is_same = row.wanted.matches(record);
    let is_own = is_same && row.caller.is_none_or(|caller| caller.owns(record).is_ok());
    let has_our_key = row.own_key.is_some() && row.own_key == record.key.as_deref();
    let entry = match record.state {
        State::Rejected(_) if is_own || has_our_key || close.is_some() => close_rejection(taken),
        // A paused record keeps its revision.
        _ if record.is_paused() => return Step::Leave(()),
        _ if is_own
            && (record.row.is_none()
                || (record.is_up_for_adoption() && row.caller.is_some())
                || (record.keep < row.keep && !record.pruned)) =>
        {
            taken.annotated(|_| ())
        }
        // An operator may only be unable to tell.
        _ if record.is_final() && !is_same && !record.contested && row.caller.is_some() => {
            taken.annotated(|_| ())
        }
        _ => return Step::Leave(()),
    };
    let entry = entry.with(|record| {
        record.contested |= !is_same;
        if is_own {
            record.row = record.row.or_else(|| row.wanted.as_queued?.tag());
            if record.is_up_for_adoption() {
                record.owner = row.caller.map(Caller::owner);
            }
            record.keep = if record.pruned { record.keep } else { record.keep.max(row.keep) };
        }
    });
    Step::Write(entry, ())
}

/// For a row that may have been sent without this journal's knowing. It puts the name in doubt,
/// until a look-up or a person settles it. Says whether the journal now speaks for the row.
pub(crate) fn account_for(found: Option<&Snapshot>, run: &Claimant, new: &NewRecord) -> Step<bool> {
    let ghost = Holder::new(HolderId::random(), Duration::ZERO);
    let entry = match Snapshot::taken(found).map(|taken| (taken, taken.record())) {
        Some((_, record)) if record.is_final() => return Step::Leave(true),
        // The journal that made a record of format 1 has never lost sight of it.
        Some((_, record)) if record.comparison.is_none() && new.wanted.matches(record) => {
            return Step::Leave(true);
        }
        Some((_, record)) if record.is_open() && !new.wanted.matches(record) => {
            return Step::Leave(false);
        }
        Some((_, record))
            if record.open().is_some_and(|it| it.stuck == Some(Stuck::Unaccounted)) =>
        {
            return Step::Leave(true);
        }
        Some((taken, record)) if record.is_open() => {
            taken.worked_on(|open| open.holders.push(ghost))
        }
        _ => opened(found, run, new, &new.request, Duration::ZERO).with(|record| {
            record.key = new.key.clone().filter(|_| new.key_kind != KeyKind::Random);
            record.open_mut().into_iter().for_each(|open| open.holders = vec![ghost.clone()]);
        }),
    };
    let stuck = |record: &mut Record| {
        record.open_mut().map_or((), |it| it.stuck = Some(Stuck::Unaccounted))
    };
    let is_withdrawn = found.is_some_and(|found| found.record().is_withdrawn());
    Step::Write(if is_withdrawn { erased(entry) } else { entry }.with(stuck), true)
}

/// As [`touch`], but it makes a record if the row has none, which is kept for `keep` from now.
pub(crate) fn tie(found: Option<&Snapshot>, row: &QueuedRequest, keep: Duration) -> Step<()> {
    let entry = match touch(found) {
        Step::Write(entry, ()) => entry,
        _ if Snapshot::taken(found).is_some() => return Step::Leave(()),
        _ => row
            .record(found, State::Free { paused: found.is_some_and(|it| it.record().is_paused()) }),
    };
    let keep = found.map_or(keep, |found| found.times.idle().saturating_add(keep)).min(FOREVER);
    Step::Write(entry.with(|record| record.keep = record.keep.max(keep)), ())
}

/// For a name that has no row.
pub(crate) fn close_if_rejected(found: Option<&Snapshot>) -> Step<()> {
    match found.filter(|found| matches!(found.record().state, State::Rejected(_))) {
        Some(found) => Step::Write(close_rejection(found), ()),
        None => Step::Leave(()),
    }
}

/// What a record says of the rows that had its name, now that they have gone. It is `Unknown`
/// unless all of them were of its request. A record of format 1 cannot tell, and is believed.
pub(crate) fn ending_by_name(record: &Record) -> Outcome {
    let is_theirs = (record.row.is_some() || record.comparison.is_none()) && !record.contested;
    if record.is_final() && is_theirs { record.outcome() } else { Outcome::Unknown }
}

/// Records what a person found of a row. They need give no revision while no run can have sent it.
pub(crate) fn resolve_row(
    found: Option<&Snapshot>,
    row: &QueuedRequest,
    read: Option<Revision>,
    finding: &Finding,
) -> Step<Result<(), Refusal>> {
    let taken = Snapshot::taken(found);
    let open = taken.and_then(|taken| taken.record().open());
    let is_unaccounted = open.is_some_and(|open| open.stuck == Some(Stuck::Unaccounted));
    match (read, taken) {
        (_, Some(taken)) if taken.record().is_open() && !row.may_have_made(taken.record()) => {
            refuse(JournalErrorKind::WrongState, "its name is in use for a different request")
        }
        (Some(read), _) => resolve(found, read, finding, row.keep),
        (None, Some(taken)) if is_unaccounted || open.is_none() => {
            resolve(found, shown_revision(taken.record(), &taken.times), finding, row.keep)
        }
        (None, Some(_)) => {
            refuse(JournalErrorKind::Changed, "it has an open record; give its revision")
        }
        (None, None) if finding.outcome == Outcome::Applied => {
            let state = |it: Settled| State::Applied(it.with_note(&finding.note));
            let free = row.record(found, State::Free { paused: false });
            Step::Write(free.settled(finding.answer.clone(), state), Ok(()))
        }
        (None, None) => {
            let free = row.record(found, State::Free { paused: false });
            Step::Write(free.with(|record| record.first_key = FirstKey::Spent), Ok(()))
        }
    }
}

/// As [`set_paused`], but the row need not have been tried.
pub(crate) fn set_row_paused(
    found: Option<&Snapshot>,
    row: &QueuedRequest,
    paused: bool,
) -> Step<Result<(), Refusal>> {
    // A new record would forget how long its derived key has been in use, and so give that up.
    let is_between_attempts = |record: &Record| record.is_queued() && !record.pruned;
    match found.map(Snapshot::record) {
        Some(record) if !record.is_free() || record.is_paused() || is_between_attempts(record) => {
            set_paused(found, paused)
        }
        _ if paused => Step::Write(row.record(found, State::Free { paused }), Ok(())),
        _ => Step::Leave(Ok(())),
    }
}
