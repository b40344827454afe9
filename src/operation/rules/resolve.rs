//! Settling a record by what a person or a look-up found at the server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::edit::{Refusal, refuse, require_open};
use super::quiet::{shown_revision, time_until_quiet};
use crate::operation::{Closure, Entry, Revision, Settled, Snapshot, State, Step};
use crate::types::response::Answer;
use crate::{Contract, JournalErrorKind, Outcome};

/// What was found out about an open operation: by a person, for
/// [`resolve`](crate::Client::resolve), or by a [look-up](crate::ClientBuilder::look_up).
#[derive(Debug, Clone)]
#[must_use]
pub struct Finding {
    pub(crate) outcome: Outcome,
    pub(crate) note: String,
    pub(crate) answer: Option<Answer>,
}

impl Finding {
    /// The effect happened. The same call again gives an error whose outcome is `Applied`.
    pub fn applied(note: impl Into<String>) -> Self {
        Self { outcome: Outcome::Applied, note: note.into(), answer: None }
    }

    /// The effect happened, and the same call again gives `answer`.
    pub fn applied_with(note: impl Into<String>, answer: http::Response<impl Into<Bytes>>) -> Self {
        let (head, body) = answer.into_parts();
        let answer = Answer {
            status: head.status,
            headers: head.headers,
            body: body.into(),
            existing_id: None,
        };
        Self { answer: Some(answer.without_secrets(&Contract::http())), ..Self::applied(note) }
    }

    /// The effect did not happen. The record is deleted, so the same call again is a new
    /// operation, and the note goes only to the log.
    pub fn not_applied(note: impl Into<String>) -> Self {
        Self { outcome: Outcome::NotApplied, ..Self::applied(note) }
    }
}

/// What "not applied" does to the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfNotApplied {
    Delete,
    /// A worker is going to send a queued request anew, so nobody else may call it not applied.
    DeleteUnlessQueued,
    /// For a queued request that has no time left.
    Close,
}

/// Records what a person found, if the record is still as they read it.
pub(crate) fn resolve(
    found: Option<&Snapshot>,
    read: Revision,
    finding: &Finding,
    if_not_applied: IfNotApplied,
    keep: Duration,
) -> Step<Result<(), Refusal>> {
    if found.is_some_and(|found| shown_revision(found.record(), &found.times) != read) {
        return refuse(JournalErrorKind::Changed, "it has changed since it was read; look again");
    }
    let (found, open) = match require_open(found) {
        Ok(open) => open,
        Err(refusal) => return Step::Leave(Err(refusal)),
    };
    if finding.outcome == Outcome::Applied {
        return Step::Write(applied(found, finding.answer.clone(), &finding.note, keep), Ok(()));
    }
    let wait = time_until_quiet(open, &found.times, Duration::ZERO);
    if wait.is_zero() {
        return not_applied(found, finding, if_not_applied, Ok(()));
    }
    let wait = humantime::format_duration(Duration::from_secs(wait.as_secs().saturating_add(1)));
    let why = format!("a request may still be on its way; look again in {wait}");
    refuse(JournalErrorKind::TooEarly, why)
}

/// A look-up that has found something.
pub(crate) struct Look<'a> {
    /// The record, as it was read before the look began.
    pub(crate) read: &'a Snapshot,
    pub(crate) finding: &'a Finding,
    pub(crate) quiet_period: Duration,
    pub(crate) keep: Duration,
    pub(crate) if_not_applied: IfNotApplied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Looked {
    Recorded,
    /// It began while a request could still arrive.
    TooEarly,
    /// The record has changed, or is a worker's.
    Ignored,
}

/// Records what a look-up found, under the same rules as [`resolve`].
pub(crate) fn record_look(found: Option<&Snapshot>, look: &Look) -> Step<Looked> {
    let found = found.filter(|found| found.record().revision == look.read.record().revision);
    let Ok((found, open)) = require_open(found) else { return Step::Leave(Looked::Ignored) };
    if look.finding.outcome == Outcome::Applied {
        let (answer, note) = match open.store_answer {
            true => (look.finding.answer.clone(), look.finding.note.as_str()),
            false => (None, "found by a look-up"),
        };
        Step::Write(applied(found, answer, note, look.keep), Looked::Recorded)
    } else if !time_until_quiet(open, &look.read.times, look.quiet_period).is_zero() {
        Step::Leave(Looked::TooEarly)
    } else if open.queued && look.if_not_applied == IfNotApplied::DeleteUnlessQueued {
        Step::Leave(Looked::Ignored)
    } else {
        not_applied(found, look.finding, look.if_not_applied, Looked::Recorded)
    }
}

fn applied(found: &Snapshot, answer: Option<Answer>, note: &str, keep: Duration) -> Entry {
    let mut entry = found.entry.settled(answer, |it| State::Applied(it.with_note(note)));
    Arc::make_mut(&mut entry.record).keep = found.record().keep.max(keep);
    entry
}

fn not_applied<T>(found: &Snapshot, finding: &Finding, then: IfNotApplied, done: T) -> Step<T> {
    if then != IfNotApplied::Close {
        return Step::Delete(done);
    }
    let closed = |it: Settled| it.with_note(&finding.note).closed_as(Closure::Expired);
    Step::Write(found.entry.settled(None, |it| State::Closed(closed(it))), done)
}
