//! Settling a record by what a person or a look-up found at the server.

use std::time::Duration;

use bytes::Bytes;

use super::edit::{Refusal, refuse, require_open};
use super::quiet::{shown_revision, time_until_quiet};
use super::release::{vacated, with_strays};
use crate::operation::{Author, Entry, Event, EventKind, Open, Revision, Snapshot, State, Step};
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
        Self { answer: Some(answer), ..Self::applied(note) }.without_secrets(&Contract::http())
    }

    /// The effect did not happen. The name is then free, so the same call again is a new
    /// operation. The note stays in its [history](crate::Operation::history).
    pub fn not_applied(note: impl Into<String>) -> Self {
        Self { outcome: Outcome::NotApplied, ..Self::applied(note) }
    }

    /// For the history.
    pub(crate) fn event(&self, by: &Author) -> Event {
        Event::decision(EventKind::Resolved, by).finding(self.outcome, &self.note)
    }

    pub(crate) fn without_secrets(self, contract: &Contract) -> Self {
        Self { answer: self.answer.map(|answer| contract.without_secrets(&answer)), ..self }
    }
}

/// Records what a person found, if the record is still as they read it.
pub(crate) fn resolve(
    found: Option<&Snapshot>,
    read: Revision,
    finding: &Finding,
    keep: Duration,
) -> Step<Result<(), Refusal>> {
    if Snapshot::taken(found).is_some_and(|it| shown_revision(it.record(), &it.times) != read) {
        return refuse(JournalErrorKind::Changed, "it has changed since it was read; look again");
    }
    let (found, open) = match require_open(found) {
        Ok(open) => open,
        Err(refusal) => return Step::Leave(Err(refusal)),
    };
    if finding.outcome == Outcome::Applied {
        return Step::Write(
            applied(found, open, finding.answer.clone(), &finding.note, keep),
            Ok(()),
        );
    }
    let wait = time_until_quiet(open, &found.times, Duration::ZERO);
    if wait.is_zero() {
        return Step::Write(not_applied(found), Ok(()));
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
    /// Whether whoever asks has only the stored request. A worker is going to send a queued one
    /// anew, so such a run may not call it not applied.
    pub(crate) is_resuming: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Looked {
    Recorded,
    /// It began while a request could still arrive.
    TooEarly,
    /// It found nothing out, or the record has changed, or is a worker's.
    Ignored,
}

/// Records what a look-up found, under the same rules as [`resolve`].
pub(crate) fn record_look(found: Option<&Snapshot>, look: &Look) -> Step<Looked> {
    let found = found.filter(|found| found.record().revision == look.read.record().revision);
    let Ok((found, open)) = require_open(found) else { return Step::Leave(Looked::Ignored) };
    let Finding { outcome, note, answer } = look.finding;
    let (answer, note) = match open.store_answer {
        true => (answer.clone(), note.as_str()),
        false => (None, "found by a look-up"),
    };
    let entry = if *outcome == Outcome::Applied {
        applied(found, open, answer, note, look.keep)
    } else if !time_until_quiet(open, &look.read.times, look.quiet_period).is_zero() {
        return Step::Leave(Looked::TooEarly);
    } else if found.record().is_queued() && look.is_resuming {
        return Step::Leave(Looked::Ignored);
    } else {
        not_applied(found)
    };
    let event = Event::new(EventKind::LookUp, look.read.times.now).finding(*outcome, note);
    Step::Write(entry, Looked::Recorded).noting([event])
}

/// Adds a look-up that settled nothing to the history. The revision stays, so no reader can tell,
/// and a writer that has not seen it may drop it.
pub(crate) fn note_look(found: Option<&Snapshot>, read: &Snapshot, why: &str) -> Step<()> {
    let found = found.filter(|found| found.record().revision == read.record().revision);
    let event = Event::new(EventKind::LookUp, read.times.now).finding(Outcome::Unknown, why);
    found.map_or(Step::Leave(()), |found| Step::Write(found.entry.clone(), ())).noting([event])
}

fn applied(
    found: &Snapshot,
    open: &Open,
    mut answer: Option<Answer>,
    note: &str,
    keep: Duration,
) -> Entry {
    if let (Some(answer), Some(by)) = (&mut answer, &found.record().comparison) {
        by.roles.take_secrets(&mut answer.headers);
    }
    let state = |it| State::Applied(with_strays(it, found, open).with_note(note));
    found.entry.settled(answer, state).with(|record| record.keep = record.keep.max(keep))
}

/// Settling it ends the look for which it was paused.
fn not_applied(found: &Snapshot) -> Entry {
    vacated(found, true).with(|record| {
        if let State::Free { paused } = &mut record.state {
            *paused = false;
        }
    })
}
