//! What the journal has to say about a row of the outbox. Only this ends one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::claim::close_rejection;
use super::edit::keep_at_least;
use super::obstacle::{Obstacle, noted_obstacle};
use super::repeat::Repeat;
use super::resolve::Finding;
use crate::operation::{
    Closure, Entry, Fingerprint, Open, Record, Revision, Settled, Snapshot, State, Step,
};
use crate::{Class, Contract, Outcome};

/// A queued request, as far as the journal's rules need it.
pub(crate) struct Row<'a> {
    pub(crate) class: Class,
    pub(crate) route: Arc<str>,
    pub(crate) fingerprint: Fingerprint,
    /// Whether a record is of this request.
    pub(crate) is_same: &'a (dyn Fn(&Record) -> bool + Sync),
    /// Its own idempotency key, if it has one.
    pub(crate) own_key: Option<&'a str>,
    pub(crate) keep: Duration,
    /// Whether a record of it may have been pruned by now.
    pub(crate) too_old: bool,
    pub(crate) want: Want<'a>,
}

/// What should become of a row that the journal has not ended.
#[derive(Clone, Copy)]
pub(crate) enum Want<'a> {
    Send,
    Close(Closure),
    /// A person has looked, so even a row that is too old can end.
    Resolve(&'a Finding),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Its name is applied or closed, which never changes.
    Ended,
    /// Its name has an open record.
    Open,
    /// Its name is free.
    Free,
    /// It has no record, and that proves nothing.
    TooOld,
}

pub(crate) fn review(found: Option<&Snapshot>, row: &Row) -> Step<Standing> {
    let Some(found) = found else {
        return match row.want {
            Want::Resolve(finding) => Step::Write(resolved(row, finding), Standing::Ended),
            _ if row.too_old => Step::Leave(Standing::TooOld),
            Want::Close(why) => Step::Write(ended(row, closed(why)), Standing::Ended),
            Want::Send => Step::Leave(Standing::Free),
        };
    };
    let record = found.record();
    // The record must outlast the time for which the row trusts its absence, however long ago it
    // was settled.
    let idle = if record.is_open() { Duration::ZERO } else { found.times.idle() };
    let is_kept = record.keep >= row.keep.max(idle.saturating_add(row.keep / 4 * 3));
    let keep = if is_kept { record.keep } else { idle.saturating_add(row.keep) };
    match &record.state {
        // Even where the worker may not send it, nobody else may now call it not applied.
        State::Open(open) if !open.queued && !open.paused && (row.is_same)(record) => {
            let mut entry = found.annotated_open(|open| open.queued = true);
            Arc::make_mut(&mut entry.record).keep = keep;
            Step::Write(entry, Standing::Open)
        }
        State::Open(_) => keep_at_least(Some(found), keep).map(|()| Standing::Open),
        State::Applied(_) | State::Closed(_) => {
            keep_at_least(Some(found), keep).map(|()| Standing::Ended)
        }
        State::Rejected(_) => {
            let same_key = row.own_key.is_some() && row.own_key == record.key.as_deref();
            if matches!(row.want, Want::Send) && !(row.is_same)(record) && !same_key {
                return Step::Leave(Standing::Free);
            }
            let mut entry = close_rejection(found);
            let closed = Arc::make_mut(&mut entry.record);
            closed.keep = closed.keep.max(keep);
            Step::Write(entry, Standing::Ended)
        }
    }
}

/// For a name that has no row. `NotApplied` only if it is closed.
pub(crate) fn close_if_rejected(found: Option<&Snapshot>) -> Step<Outcome> {
    match found {
        Some(found) if matches!(found.record().state, State::Rejected(_)) => {
            Step::Write(close_rejection(found), Outcome::NotApplied)
        }
        _ => Step::Leave(found.map_or(Outcome::Unknown, |found| found.record().outcome())),
    }
}

/// How much longer a worker may send the open record of its own row.
pub(crate) fn sendable_for(
    found: &Snapshot,
    open: &Open,
    contract: &Contract,
    attempt_timeout: Duration,
) -> Result<Duration, Obstacle> {
    let repeat = Repeat { contract: Some(contract), attempt_timeout, valid_for: None };
    noted_obstacle(open).map_or_else(|| repeat.window(found.record(), open, &found.times), Err)
}

fn closed(why: Closure) -> State {
    State::Closed(Settled::default().closed_as(why))
}

/// A new record that is settled from the start.
fn ended(row: &Row, state: State) -> Entry {
    let record = Record {
        revision: Revision::first(),
        class: row.class,
        named: true,
        key: None,
        route: Some(Arc::clone(&row.route)),
        fingerprint: row.fingerprint,
        keep: row.keep,
        state,
        unknown: Default::default(),
    };
    Entry { record: Arc::new(record), payload: Bytes::new() }
}

fn resolved(row: &Row, finding: &Finding) -> Entry {
    ended(row, closed(Closure::Cancelled)).settled(finding.answer.clone(), |settled| {
        let settled = settled.with_note(&finding.note);
        match finding.outcome {
            Outcome::Applied => State::Applied(settled),
            _ => State::Closed(settled.closed_as(Closure::Cancelled)),
        }
    })
}
