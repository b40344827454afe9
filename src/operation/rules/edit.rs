//! Changes that send nothing and decide no outcome.

use std::time::Duration;

use bytes::Bytes;

use crate::JournalErrorKind;
use crate::operation::{Entry, Open, Snapshot, State, Step};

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
    let found = found.ok_or_else(missing)?;
    let open = found.record().open().ok_or_else(|| {
        let why = format!("it is already settled as {}", found.record().outcome());
        (JournalErrorKind::WrongState, why)
    })?;
    Ok((found, open))
}

/// So that no client with a shorter setting prunes a record that this one relies on.
pub(crate) fn keep_at_least(found: Option<&Snapshot>, keep: Duration) -> Step<()> {
    match found.filter(|found| found.record().keep < keep) {
        Some(found) => Step::Write(found.annotated(|record| record.keep = keep), ()),
        None => Step::Leave(()),
    }
}

pub(crate) fn set_paused(found: Option<&Snapshot>, paused: bool) -> Step<Result<(), Refusal>> {
    match require_open(found) {
        Err(refusal) => Step::Leave(Err(refusal)),
        Ok((_, open)) if open.paused == paused => Step::Leave(Ok(())),
        Ok((found, _)) => Step::Write(found.annotated_open(|open| open.paused = paused), Ok(())),
    }
}

/// Lets recovery and workers try an open record again at once, whatever they heard before.
pub(crate) fn retry(found: Option<&Snapshot>) -> Step<()> {
    match require_open(found) {
        Ok((found, open)) if open.stuck.is_some() || open.backoff.is_some() => {
            Step::Write(found.annotated_open(|open| (open.stuck, open.backoff) = (None, None)), ())
        }
        _ => Step::Leave(()),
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
        None => return Step::Leave(Ok(false)),
        Some(State::Rejected(_)) => return Step::Delete(Ok(true)),
        Some(State::Open(_) | State::Applied(_)) => {
            "only a rejected operation can be forgotten; any other could then be applied twice"
        }
        Some(State::Closed(_)) => "it is closed, and so stays not applied; use a new name",
    };
    refuse(JournalErrorKind::WrongState, why)
}

/// Wipes a record's content, and keeps what stops a second effect. Says whether there was one.
pub(crate) fn erase(found: Option<&Snapshot>) -> Step<bool> {
    let Some(found) = found else { return Step::Leave(false) };
    let erased = found.annotated(|record| {
        record.route = None;
        match &mut record.state {
            State::Applied(it) | State::Rejected(it) | State::Closed(it) => it.erase(),
            State::Open(open) => {
                open.request = None;
                // A run that is still going must not bring content back.
                open.store_answer = false;
            }
        }
    });
    Step::Write(Entry { payload: Bytes::new(), ..erased }, true)
}
