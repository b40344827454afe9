//! A row as a table gives it back.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::{Lane, RowId, Token};
use crate::crypto::Keys;
use crate::operation::{Obstacle, OperationState, RecordId};
use crate::outbox::presence::{Presence, Seen};
use crate::outbox::row::{self, Row, Unreadable};
use crate::types::runtime::Moment;

const MAX_REASON_CHARS: usize = 400;

/// What an attempt leaves for the next, and for the operator.
#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) state: OperationState,
    /// Only a row that is stuck has one.
    pub(crate) obstacle: Option<Obstacle>,
    /// Sealed, if the journal is.
    pub(crate) reason: String,
    pub(crate) attempts: i32,
    /// Which wait of the schedule comes next.
    pub(crate) step: i32,
    /// Whether the handler has acknowledged `Unknown`.
    pub(crate) told: bool,
    /// It or another row of its name may have been sent, and have no record.
    pub(crate) unaccounted: bool,
}

impl Progress {
    pub(crate) fn because(self, keys: &Keys, name: &RecordId, reason: impl Display) -> Self {
        let reason = reason.to_string().chars().take(MAX_REASON_CHARS).collect();
        Self { reason: row::reason::seal(keys, name, reason), ..self }
    }

    pub(crate) fn after_attempt(&self, state: OperationState, obstacle: Option<Obstacle>) -> Self {
        let attempts = self.attempts.saturating_add(1);
        Self { state, obstacle, attempts, reason: String::new(), ..*self }
    }

    pub(super) fn obstacle_label(&self) -> Option<String> {
        Some(serde_json::to_value(self.obstacle?).ok()?.as_str()?.to_owned())
    }
}

/// Its times are by the database's clock.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) id: RowId,
    /// The highest id in the table.
    pub(crate) newest_id: RowId,
    pub(crate) name: RecordId,
    /// `None` unless it is ready.
    pub(crate) lane: Option<Lane>,
    pub(crate) route: Arc<str>,
    pub(crate) audience: Arc<str>,
    pub(crate) order_key: Option<String>,
    pub(crate) holds_key: bool,
    pub(crate) leased: bool,
    pub(crate) queued: SystemTime,
    pub(crate) first_due: SystemTime,
    pub(crate) valid_from: SystemTime,
    pub(crate) due: SystemTime,
    pub(crate) now: SystemTime,
    /// By our own clock, no later than `now`.
    pub(crate) as_of: Moment,
    pub(crate) progress: Progress,
    pub(crate) size: usize,
    /// It is not fetched if it is too large.
    pub(crate) text: Option<Vec<u8>>,
}

pub(crate) struct Listed {
    pub(crate) row: Stored,
    /// The name of the row at the head of its order key, if that is another.
    pub(crate) behind: Option<String>,
    /// If it holds its key, how many other rows have that.
    pub(crate) followers: u64,
}

impl Stored {
    pub(crate) fn until(&self, time: SystemTime) -> Duration {
        time.duration_since(self.now).unwrap_or_default()
    }

    /// False while its delay lasts, or another row is ahead of it.
    pub(crate) fn may_be_sent(&self) -> bool {
        self.first_due <= self.now && (self.order_key.is_none() || self.holds_key)
    }

    pub(crate) fn text(&self) -> Result<&[u8], Unreadable> {
        self.text.as_deref().ok_or(match self.size > row::MAX_SIZE {
            true => Unreadable::TooLarge,
            false => Unreadable::Damaged("its text is missing, or has been replaced"),
        })
    }

    pub(crate) fn read(&self, keys: &Keys) -> Result<Row, Unreadable> {
        Some(Row::decode(keys, self.text()?)?)
            .filter(|row| row.id == self.name)
            .ok_or(Unreadable::Damaged("its text is of another origin, scope or name"))
    }

    /// Of its `valid_for`. The default does not run while it waits behind another row.
    pub(crate) fn valid_left(&self, row: &Row) -> Duration {
        let (from, length) = match row.valid_for {
            Some(length) => (self.first_due, length),
            None if self.order_key.is_some() && !self.holds_key => {
                (self.first_due.max(self.now), Row::DEFAULT_VALID_FOR)
            }
            None => (self.valid_from, Row::DEFAULT_VALID_FOR),
        };
        self.until(from + length)
    }
}

/// One row of a result, from either database. A value that is null or damaged reads as zero or as
/// empty, so that one bad row stops no other.
pub(super) trait Columns {
    fn number(&self, index: usize) -> i64;

    fn flag(&self, index: usize) -> bool;

    fn bytes(&self, index: usize) -> Option<&[u8]>;

    /// From milliseconds since 1970.
    fn time(&self, index: usize) -> SystemTime {
        const YEAR_9999: i64 = 253_370_764_800_000;
        SystemTime::UNIX_EPOCH + self.duration(index).min(Duration::from_millis(YEAR_9999 as u64))
    }

    fn duration(&self, index: usize) -> Duration {
        Duration::from_millis(self.count(index))
    }

    fn count(&self, index: usize) -> u64 {
        self.number(index).max(0).unsigned_abs()
    }

    fn text(&self, index: usize) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(index)?).into())
    }

    fn unescaped(&self, index: usize) -> Option<String> {
        Some(row::unescape(self.bytes(index)?).into())
    }

    fn label<T: for<'de> Deserialize<'de>>(&self, index: usize) -> Option<T> {
        let label: StrDeserializer<Error> =
            str::from_utf8(self.bytes(index)?).ok()?.into_deserializer();
        T::deserialize(label).ok()
    }

    /// From the columns of `job_columns!`.
    fn stored(&self, as_of: Moment) -> Stored {
        let [origin, scope, name] =
            [2, 3, 4].map(|it| self.unescaped(it).unwrap_or_default().into());
        let small = |index| self.count(index).try_into().unwrap_or(0);
        Stored {
            id: self.number(0),
            newest_id: self.number(1),
            name: RecordId { origin, scope, name },
            lane: self.text(5).as_deref().map(Lane::parse),
            route: self.text(6).unwrap_or_default().into(),
            audience: self.text(7).unwrap_or_default().into(),
            order_key: self.unescaped(8),
            holds_key: self.flag(9),
            leased: self.flag(10),
            queued: self.time(11),
            first_due: self.time(12),
            valid_from: self.time(13),
            due: self.time(14),
            now: self.time(15),
            as_of,
            progress: Progress {
                state: self.label(16).unwrap_or(OperationState::Waiting),
                obstacle: self.label(17),
                reason: self.unescaped(18).unwrap_or_default(),
                attempts: small(19),
                step: small(20),
                told: self.flag(21),
                unaccounted: self.flag(22),
            },
            size: self.count(23).try_into().unwrap_or(usize::MAX),
            text: self.bytes(24).map(Vec::from),
        }
    }

    fn listed(&self, as_of: Moment) -> Listed {
        Listed { row: self.stored(as_of), behind: self.unescaped(25), followers: self.count(26) }
    }

    #[cfg(feature = "postgres")]
    fn backlog(&self) -> crate::outbox::Backlog {
        crate::outbox::Backlog {
            rows: self.count(2),
            due: self.count(3),
            needs_attention: self.count(4),
            lag: self.duration(5),
            oldest: self.duration(6),
            ..crate::outbox::Backlog::empty(
                self.unescaped(0).unwrap_or_default(),
                self.unescaped(1),
            )
        }
    }

    fn seen(&self) -> Option<Seen> {
        let presence = Presence {
            token: Token(self.number(0)),
            takes: serde_json::from_str(&self.unescaped(1)?).ok()?,
            breakers: serde_json::from_str(&self.unescaped(2)?).ok()?,
            stopped: self.flag(3),
        };
        Some(Seen { presence, at: self.time(4), ago: self.duration(5) })
    }
}

/// For a column that holds JSON.
pub(super) fn escaped_json(value: &impl Serialize) -> String {
    row::escape(&serde_json::to_string(value).unwrap_or_default()).into()
}
