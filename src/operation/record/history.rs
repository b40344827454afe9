//! What has happened to an operation, for the person who must settle it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::operation::{Timestamp, millis};
use crate::{Fault, Outcome};

/// The first few events say when the trouble began, and the latest how it stands.
const FIRST_KEPT: usize = 4;
const MOST_KEPT: usize = 32;
const LONGEST_NOTE: usize = 500;

/// One entry of an operation's [history](crate::Operation::history). `Display` says in a few
/// words what happened, without its time and note.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    at: i64,
    what: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fault: Option<Fault>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    found: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// How many events just before it were dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dropped: Option<u32>,
}

/// What an [`Event`] was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A request was sent, or could not be.
    Attempt,
    /// The client's look-up was asked.
    LookUp,
    /// A person said what became of it.
    Resolved,
    /// It was paused.
    Paused,
    /// Its pause was lifted.
    Unpaused,
    /// A person had it tried again.
    Retried,
    /// It was cancelled.
    Cancelled,
    /// Its name was freed.
    Freed,
    /// Its row was moved to another time.
    Rescheduled,
    /// A row of its name was deleted.
    Discarded,
    /// Its content was erased, and its history up to then.
    Erased,
}

/// Who makes a decision, and why.
#[derive(Debug, Clone, Default)]
pub(crate) struct Author {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) note: Option<Arc<str>>,
}

impl Event {
    pub(crate) fn new(what: EventKind, at: Timestamp) -> Self {
        Self {
            at: at.0,
            what,
            status: None,
            fault: None,
            ms: None,
            request_id: None,
            found: None,
            by: None,
            note: None,
            dropped: None,
        }
    }

    pub(crate) fn attempt(at: Timestamp, attempt: &crate::Attempt, id: Option<String>) -> Self {
        Self {
            status: attempt.status.map(|status| status.as_u16()),
            fault: attempt.fault,
            ms: Some(millis(attempt.duration)),
            request_id: id,
            ..Self::new(EventKind::Attempt, at)
        }
    }

    pub(crate) fn finding(self, found: Outcome, note: &str) -> Self {
        Self { found: Some(found), note: Some(shortened(note)), ..self }
    }

    /// What a person does now.
    pub(crate) fn decision(what: EventKind, by: &Author) -> Self {
        let note = by.note.as_deref().map(shortened);
        Self { by: by.name.clone(), note, ..Self::new(what, SystemTime::now().into()) }
    }

    pub(super) fn is_decision(&self) -> bool {
        !matches!(self.what, EventKind::Attempt | EventKind::LookUp)
    }

    pub(super) fn only_changes_timing(&self) -> bool {
        use EventKind::{Paused, Rescheduled, Retried, Unpaused};
        matches!(self.what, Paused | Unpaused | Retried | Rescheduled)
    }

    pub(super) fn without_note(self) -> Self {
        Self { note: None, ..self }
    }

    /// What it was.
    pub fn kind(&self) -> EventKind {
        self.what
    }

    /// When it began.
    pub fn at(&self) -> SystemTime {
        Timestamp(self.at).into()
    }

    /// How long an attempt took.
    pub fn duration(&self) -> Option<Duration> {
        Some(Timestamp(self.ms?).since(Timestamp(0)))
    }

    /// The status of an attempt's reply.
    pub fn status(&self) -> Option<StatusCode> {
        StatusCode::from_u16(self.status?).ok()
    }

    /// What went wrong with an attempt.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// The provider's id for an attempt, to quote to its support.
    pub fn request_id(&self) -> Option<&str> {
        self.request_id.as_deref()
    }

    /// What a look-up or a person found. It is `Unknown` for a look-up that failed, could not
    /// tell, or came too early to count.
    pub fn found(&self) -> Option<Outcome> {
        self.found
    }

    /// Who decided, where that is known.
    pub fn by(&self) -> Option<&str> {
        self.by.as_deref()
    }

    /// The note of a person or a look-up.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// How many events just before this one are no longer kept. A history has 32 at most.
    pub fn dropped_before(&self) -> u32 {
        self.dropped.unwrap_or(0)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = self.found.unwrap_or(Outcome::Unknown);
        match (self.what, self.status(), self.fault) {
            (EventKind::Attempt, Some(status), Some(fault)) => {
                write!(f, "attempt: {status}, then {fault}")
            }
            (EventKind::Attempt, Some(status), None) => write!(f, "attempt: {status}"),
            (EventKind::Attempt, None, Some(fault)) => write!(f, "attempt: {fault}"),
            (EventKind::Attempt, None, None) => f.write_str("attempt"),
            (EventKind::LookUp, ..) => write!(f, "look-up: {found}"),
            (EventKind::Resolved, ..) => write!(f, "resolved as {found}"),
            (EventKind::Paused, ..) => f.write_str("paused"),
            (EventKind::Unpaused, ..) => f.write_str("unpaused"),
            (EventKind::Retried, ..) => f.write_str("retried"),
            (EventKind::Cancelled, ..) => f.write_str("cancelled"),
            (EventKind::Freed, ..) => f.write_str("freed"),
            (EventKind::Rescheduled, ..) => f.write_str("rescheduled"),
            (EventKind::Discarded, ..) => f.write_str("row discarded"),
            (EventKind::Erased, ..) => f.write_str("erased"),
        }?;
        self.by().map_or(Ok(()), |by| write!(f, " by {by}"))
    }
}

fn shortened(note: &str) -> String {
    note.chars().take(LONGEST_NOTE).collect()
}

pub(super) fn append(history: &mut Vec<Event>, events: impl IntoIterator<Item = Event>) {
    for event in events {
        history.push(event);
        if history.len() > MOST_KEPT {
            // A person's decision outlasts the attempts around it.
            let routine = history[FIRST_KEPT..MOST_KEPT].iter().position(|it| !it.is_decision());
            let place = FIRST_KEPT + routine.unwrap_or(0);
            let dropped = history.remove(place).dropped_before().saturating_add(1);
            history[place].dropped = Some(history[place].dropped_before().saturating_add(dropped));
        }
    }
}
