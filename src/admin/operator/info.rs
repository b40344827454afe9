//! One operation: its record and its row together, with one state and one reason.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::journal::store::Listed;
use crate::operation::{Record, RecordId};
use crate::{
    Event, EventKind, JournalError, JournalErrorKind, Obstacle, Operation, OperationState,
    OutboxRow, Outcome, Revision,
};

/// An operation as it was when it was [listed](crate::Admin::list) or [found](crate::Admin::find).
/// It has a record in the journal, a row in the outbox, or both.
#[derive(Debug, Clone)]
pub struct OperationInfo {
    pub(super) id: RecordId,
    pub(super) record: Result<Option<Operation>, JournalError>,
    pub(super) row: Option<OutboxRow>,
    /// Whether it may have a row in an outbox that was not at hand.
    pub(super) may_have_row: bool,
    pub(super) created_at: SystemTime,
    pub(super) age: Duration,
}

impl OperationInfo {
    pub(super) fn of_row(row: OutboxRow, record: Result<Option<Operation>, JournalError>) -> Self {
        let (created_at, age) = (row.queued_at(), row.age());
        Self {
            id: row.stored.name.clone(),
            record,
            row: Some(row),
            may_have_row: false,
            created_at,
            age,
        }
    }

    pub(super) fn of_record(Listed { id, record, times, .. }: Listed) -> Self {
        let may_have_row = record.as_ref().is_ok_and(|it| it.is_queued() && !it.is_final());
        let record = record.map(|it| Some(Operation::listed(id.clone(), it, times, None)));
        let (created_at, age) = (times.created.into(), times.age());
        Self { id, record, row: None, may_have_row, created_at, age }
    }

    /// Where it stands.
    pub fn state(&self) -> OperationState {
        self.standing().0
    }

    /// Why it is [stuck](OperationState::Stuck). [`reason`](Self::reason) has that in words.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.standing().1
    }

    /// A row's state is as its worker left it, unless a person has since changed the record.
    fn standing(&self) -> (OperationState, Option<Obstacle>) {
        use OperationState::*;
        let state = match (&self.row, &self.record) {
            (_, Err(error)) if error.kind() == JournalErrorKind::Unreadable => Unreadable,
            (Some(row), _) if matches!(row.state(), Unheard | Unreadable) => row.state(),
            _ if self.is_paused() => return (Stuck, Some(Obstacle::Paused)),
            (Some(row), _) if row.state() != Stuck => row.state(),
            (Some(row), _) if self.is_still_stuck(row) => return (Stuck, row.obstacle()),
            (Some(_), _) => Waiting,
            (None, Ok(Some(record))) => match (record.outcome(), record.obstacle()) {
                (Outcome::Applied, _) => Applied,
                (Outcome::NotApplied, _) if self.may_have_row => Waiting,
                (Outcome::NotApplied, _) if was_freed(record) => Freed,
                (Outcome::NotApplied, _) => NotApplied,
                (_, Some(obstacle)) if !record.may_be_running() => return (Stuck, Some(obstacle)),
                _ => Waiting,
            },
            (None, _) => Unreadable,
        };
        (state, None)
    }

    fn is_still_stuck(&self, row: &OutboxRow) -> bool {
        use Obstacle::*;
        match (row.obstacle(), self.stored()) {
            _ if self.record.is_err() => true,
            (Some(Paused), _) => false,
            (Some(Mismatch | OtherAccount), _) => true,
            (_, Some(record)) if record.is_open() || record.is_final() => record.is_open(),
            (obstacle, _) => self.is_unaccounted() || matches!(obstacle, Some(OtherBase | Invalid)),
        }
    }

    pub(super) fn stored(&self) -> Option<&Record> {
        Some(&self.record()?.record)
    }

    pub(super) fn is_paused(&self) -> bool {
        self.stored().is_some_and(Record::is_paused)
    }

    pub(super) fn is_open(&self) -> bool {
        self.stored().is_some_and(Record::is_open)
    }

    /// Whether its row may have been sent without this journal's knowing.
    pub(super) fn is_unaccounted(&self) -> bool {
        self.row.as_ref().is_some_and(|row| row.stored.progress.unaccounted)
    }

    /// What the journal holds under its name, if that could be read.
    pub fn record(&self) -> Option<&Operation> {
        self.record.as_ref().ok()?.as_ref()
    }

    /// Its row, while it is in the outbox.
    pub fn row(&self) -> Option<&OutboxRow> {
        self.row.as_ref()
    }

    /// Its name. For a call that had none, its key.
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The scheme, host and port, such as `https://api.stripe.com`.
    pub fn origin(&self) -> &str {
        &self.id.origin
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        self.id.scope()
    }

    /// The idempotency key, to look up with the provider.
    pub fn key(&self) -> Option<&str> {
        self.record()?.key()
    }

    /// The method and the path, such as `POST /v1/charges`. `None` once it is erased or pruned.
    pub fn route(&self) -> Option<&str> {
        let recorded = self.record().and_then(Operation::route);
        let queued = self.row().and_then(OutboxRow::route);
        if self.is_open() { recorded.or(queued) } else { queued.or(recorded) }
    }

    /// The request that is in doubt, or else the one that is queued. It holds no secret.
    pub fn request(&self) -> Option<http::Request<Bytes>> {
        let (recorded, queued) =
            (self.record().and_then(Operation::request), self.row().and_then(OutboxRow::request));
        recorded.or(queued)
    }

    /// Its attempts, look-ups and decisions, oldest first.
    pub fn history(&self) -> &[Event] {
        self.record().map_or(&[], Operation::history)
    }

    /// What [`resolve`](crate::Admin::resolve) takes. A row that has no record yet has none.
    pub fn revision(&self) -> Option<Revision> {
        self.record().map(Operation::revision)
    }

    /// When it was queued, or else first claimed.
    pub fn created_at(&self) -> SystemTime {
        self.created_at
    }

    /// How long ago [that](Self::created_at) was, by the database's clock.
    pub fn age(&self) -> Duration {
        self.age
    }

    /// Its age without its [`delay`](crate::Queued::delay). `None` during that, and once it has ended.
    pub fn overdue_for(&self) -> Option<Duration> {
        match &self.row {
            Some(row) => row.stored.now.duration_since(row.stored.first_due).ok(),
            None => (!self.state().has_ended()).then_some(self.age),
        }
    }
}

fn was_freed(record: &Operation) -> bool {
    record.history().last().is_some_and(|event| event.kind() == EventKind::Freed)
}

/// For a row whose journal is not at hand. Its state is as its worker left it.
impl From<OutboxRow> for OperationInfo {
    fn from(row: OutboxRow) -> Self {
        Self::of_row(row, Err(JournalError::new(JournalErrorKind::NotConfigured, "no journal")))
    }
}
