//! Changes that send nothing and decide no outcome.

use std::time::Duration;

use bytes::Bytes;

use super::release::{is_worth_a_mark, vacated};
use crate::JournalErrorKind;
use crate::operation::identity::Owner;
use crate::operation::{
    Author, Entry, Event, EventKind, FirstKey, Open, Record, Snapshot, State, Step,
};

/// Why an operator's request is refused.
pub(crate) type Refusal = (JournalErrorKind, String);

pub(super) fn refuse<T>(
    kind: JournalErrorKind,
    why: impl Into<String>,
) -> Step<Result<T, Refusal>> {
    Step::Leave(Err((kind, why.into())))
}

/// The record if it is open, or why not.
pub(super) fn require_open(found: Option<&Snapshot>) -> Result<(&Snapshot, &Open), Refusal> {
    let missing = || (JournalErrorKind::NotFound, "the journal has no such operation".to_owned());
    let found = Snapshot::taken(found).ok_or_else(missing)?;
    let open = found.record().open().ok_or_else(|| {
        let why = format!("it is already settled as {}", found.record().outcome());
        (JournalErrorKind::WrongState, why)
    })?;
    Ok((found, open))
}

/// For a client that takes a record's answer as its own. It becomes the owner of one that has
/// none, and no client with a shorter setting prunes what it relies on.
pub(crate) fn adopt(found: Option<&Snapshot>, owner: Owner, keep: Duration) -> Step<()> {
    let Some(found) = Snapshot::taken(found) else { return Step::Leave(()) };
    let record = found.record();
    let keep = if record.pruned { record.keep } else { record.keep.max(keep) };
    let is_adopted = record.is_up_for_adoption() && !record.is_open();
    if !is_adopted && keep == record.keep {
        return Step::Leave(());
    }
    let owner = record.owner.or(is_adopted.then_some(owner));
    Step::Write(found.annotated(|record| (record.owner, record.keep) = (owner, keep)), ())
}

pub(crate) fn set_paused(found: Option<&Snapshot>, paused: bool) -> Step<Result<(), Refusal>> {
    // A row that is between two attempts has a free name.
    let is_waiting = |it: &&Snapshot| {
        it.record().is_free() && (it.record().is_queued() || it.record().is_paused())
    };
    match (found.filter(is_waiting), require_open(found)) {
        (Some(found), _) | (_, Ok((found, _))) if found.record().is_paused() == paused => {
            Step::Leave(Ok(()))
        }
        (Some(found), _) => {
            Step::Write(found.annotated(|it| it.state = State::Free { paused }), Ok(()))
        }
        (_, Ok((found, _))) => {
            Step::Write(found.annotated_open(|open| open.paused = paused), Ok(()))
        }
        (_, Err(refusal)) => Step::Leave(Err(refusal)),
    }
}

/// Lets recovery and workers try an open record again at once, unless a repeat could do harm.
pub(crate) fn retry(found: Option<&Snapshot>) -> Step<()> {
    let Ok((found, open)) = require_open(found) else { return Step::Leave(()) };
    let stuck = open.stuck.filter(|stuck| stuck.forbids_repeats());
    if stuck == open.stuck && open.backoff.is_none() {
        return Step::Leave(());
    }
    Step::Write(found.annotated_open(|open| (open.stuck, open.backoff) = (stuck, None)), ())
}

/// Writes a record as it is, so that its history can take what was done to its row. The revision
/// stays, so a finding that someone is about to record still holds.
pub(crate) fn touch(found: Option<&Snapshot>) -> Step<()> {
    let has_history = |it: &Record| !it.pruned && (!it.is_free() || it.is_queued());
    match found.filter(|found| has_history(found.record())) {
        Some(found) => Step::Write(found.entry.clone(), ()),
        None => Step::Leave(()),
    }
}

/// Has the store write a record again, under today's key. Says whether there was one.
///
/// The revision stays, and with it the times, so no reader can tell: a run's next swap, a look-up
/// and a person's finding all still hold. Like any swap, it loses to a write that came first.
#[cfg(feature = "encryption")]
pub(crate) fn rewrite(found: Option<&Snapshot>) -> Step<bool> {
    found.map_or(Step::Leave(false), |found| Step::Write(found.entry.clone(), true))
}

/// Frees a rejected name. Says whether there was one.
pub(crate) fn forget(found: Option<&Snapshot>) -> Step<Result<bool, Refusal>> {
    let why = match found.map(|found| &found.record().state) {
        Some(State::Open(_) | State::Applied(_)) => {
            "only a rejected operation can be forgotten; any other could then be applied twice"
        }
        Some(State::Closed(_)) => "it is closed, and so stays not applied; use a new name",
        _ => return free(found),
    };
    refuse(JournalErrorKind::WrongState, why)
}

/// Frees a settled name, whatever its outcome, on a person's word. Says whether there was one.
pub(crate) fn free(found: Option<&Snapshot>) -> Step<Result<bool, Refusal>> {
    match Snapshot::taken(found) {
        // The server may have stored a refusal under its derived key, and marked no replay.
        None => match found.filter(|it| matches!(it.record().first_key, FirstKey::InUse(_))) {
            Some(free) => {
                Step::Write(free.annotated(|it| it.first_key = FirstKey::Spent), Ok(false))
            }
            None => Step::Leave(Ok(false)),
        },
        Some(found) if found.record().is_open() => {
            refuse(JournalErrorKind::WrongState, "it is open; resolve it instead")
        }
        Some(found) if is_worth_a_mark(found.record()) => {
            Step::Write(vacated(found, true).with(|record| record.row = None), Ok(true))
        }
        Some(_) => Step::Delete(Ok(true)),
    }
}

/// Wipes a record's content, and keeps what stops a second effect. Says whether there was one.
pub(crate) fn erase(found: Option<&Snapshot>, by: &Author) -> Step<bool> {
    let Some(found) = found else { return Step::Leave(false) };
    let entry = erased(found.annotated(|_| ()));
    let existed = !entry.record.is_free() || entry.record.is_withdrawn();
    let is_first = existed && entry.record.history.is_empty();
    Step::Write(entry, existed).noting(is_first.then(|| Event::decision(EventKind::Erased, by)))
}

pub(super) fn erased(entry: Entry) -> Entry {
    Entry { payload: Bytes::new(), ..entry }.with(|record| {
        record.route = None;
        record.history.retain(|event| event.kind() == EventKind::Erased);
        match &mut record.state {
            State::Applied(it) | State::Rejected(it) | State::Closed(it) => *it = it.erased(),
            State::Open(open) => {
                (open.request, open.replay) = (None, None);
                // A run that is still going must not bring content back.
                open.store_answer = false;
            }
            State::Free { .. } => {}
        }
    })
}
