//! A row as a table gives it back.

use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::RowId;
use crate::crypto::Keys;
use crate::engine::Job;
use crate::operation::RecordId;
use crate::outbox::row::{self, Row, Unreadable};
use crate::outbox::traceparent::TraceParent;
use crate::types::runtime::Moment;

const MAX_REASON_CHARS: usize = 400;

/// Why a row is still in the outbox, as of its last turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RowState {
    /// It has had no turn yet.
    Queued,
    /// Its last turn did not end it, and a later one may.
    Waiting,
    /// Its outcome is unknown, and nothing may be sent. A look-up or a person must settle it.
    Stuck,
    /// It has ended, but the handler failed, and will be told again.
    Unheard,
    /// It is damaged, too large, from a newer release, or sealed with a key that is missing or
    /// wrong. It is left as it is.
    Unreadable,
}

impl RowState {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Unheard => "unheard",
            Self::Unreadable => "unreadable",
        }
    }

    /// A state that a newer release has added counts as waiting.
    pub(super) fn from_label(label: &[u8]) -> Self {
        let mut others = [Self::Queued, Self::Stuck, Self::Unheard, Self::Unreadable].into_iter();
        others.find(|state| state.label().as_bytes() == label).unwrap_or(Self::Waiting)
    }
}

impl Display for RowState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

/// What a turn leaves for the next, and for the operator.
#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) state: RowState,
    pub(crate) reason: String,
    pub(crate) turns: i32,
    /// Which wait of the schedule comes next.
    pub(crate) step: i32,
    /// Whether the handler has acknowledged `Unknown`.
    pub(crate) told: bool,
}

impl Progress {
    pub(crate) fn after_turn(&self, state: RowState, reason: impl Display) -> Self {
        let reason = reason.to_string().chars().take(MAX_REASON_CHARS).collect();
        Self { state, reason, turns: self.turns.saturating_add(1), ..*self }
    }

    /// For the table, after a turn.
    pub(crate) fn sealed(self, keys: &Keys, name: &RecordId) -> Self {
        Self { reason: row::reason::seal(keys, name, self.reason), ..self }
    }
}

/// Its times are by the database's clock.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) id: RowId,
    pub(crate) name: RecordId,
    pub(crate) queued: SystemTime,
    pub(crate) due: SystemTime,
    pub(crate) now: SystemTime,
    /// By our own clock, no later than `now`.
    pub(crate) as_of: Moment,
    pub(crate) leased: bool,
    pub(crate) progress: Progress,
    pub(super) text: Result<Vec<u8>, Unreadable>,
}

impl Stored {
    pub(crate) fn age(&self) -> Duration {
        self.now.duration_since(self.queued).unwrap_or_default()
    }

    pub(crate) fn due_in(&self) -> Duration {
        self.due.duration_since(self.now).unwrap_or_default()
    }

    pub(crate) fn size(&self) -> usize {
        self.text.as_ref().map_or(0, Vec::len)
    }

    pub(crate) fn text(&self) -> Result<&[u8], Unreadable> {
        self.text.as_deref().map_err(Clone::clone)
    }

    /// What the engine takes, and the handler's context.
    pub(crate) fn read(&self, keys: &Keys) -> Result<(Job, Option<String>), Unreadable> {
        self.read_traced(keys).map(|(owed, context, _)| (owed, context))
    }

    /// The same, and the span that queued it.
    pub(crate) fn read_traced(
        &self,
        keys: &Keys,
    ) -> Result<(Job, Option<String>, Option<TraceParent>), Unreadable> {
        let row = row::decode(keys, self.text()?)?;
        if row.id() != self.name {
            return Err(Unreadable::Damaged("its text is of another origin, scope or name"));
        }
        let Row { call, context, delay, valid_for, keep, queued_by } = row;
        let age = self.age();
        let valid_left = (delay + valid_for).saturating_sub(age);
        let (producer, source, unaccounted) =
            (Default::default(), crate::engine::Source::Format1, age >= keep / 2);
        Ok((
            Job {
                call,
                producer,
                source,
                valid_left,
                as_of: self.as_of,
                unaccounted,
                erased: None,
            },
            context,
            queued_by,
        ))
    }

    /// Frees the text, once it has been read.
    pub(crate) fn into_progress(self) -> Progress {
        self.progress
    }
}

/// From the column `size`, and the text, which is not fetched if it is too large.
pub(super) fn text(size: i64, text: Option<Vec<u8>>) -> Result<Vec<u8>, Unreadable> {
    match text {
        Some(text) => Ok(text),
        None if size > row::MAX_SIZE as i64 => Err(Unreadable::TooLarge),
        None => Err(Unreadable::Damaged("its text is missing, or has been replaced")),
    }
}

/// From the columns `origin`, `scope` and `name`.
pub(super) fn name(columns: [&[u8]; 3]) -> RecordId {
    let [origin, scope, name] = columns.map(|column| row::unescape(column).into());
    RecordId { origin, scope, name }
}

/// From milliseconds since 1970. A damaged row may hold any number.
pub(super) fn time(millis: i64) -> SystemTime {
    const YEAR_9999: i64 = 253_370_764_800_000;
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.clamp(0, YEAR_9999).unsigned_abs())
}
