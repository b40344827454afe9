//! Listing operations: first the outbox's rows, then the records that no listed row stands for.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Filter, OperationInfo, Position};
use crate::admin::listing::Walk;
use crate::journal::store::{self, Cursor, Listed, Order, Stage};
use crate::operation::RecordId;
use crate::outbox::table;
use crate::{
    Admin, JournalError, JournalErrorKind, Obstacle, Operation, OperationState, OutboxRow,
    OutboxRows,
};

/// A page ends early once it has taken this long and has passed over this many.
const PAGE_TIME: Duration = Duration::from_millis(80);
const LEAST_PASSED_OVER: usize = 256;

impl Admin {
    /// The operations that pass `filter`, in the journal and in its [outbox](Self::with_outbox).
    /// Rows come first, then other open operations, both oldest first; then those that have ended,
    /// newest first.
    ///
    /// ```
    /// # async fn list(admin: onceward::Admin) -> Result<(), onceward::JournalError> {
    /// let mut filter = onceward::Filter::default();
    /// filter.needs_attention = true;
    /// let mut listing = admin.list(filter);
    /// while let Some(operation) = listing.next().await {
    ///     let operation = operation?;
    ///     println!("{} is {}: {:?}", operation.name(), operation.state(), operation.reason());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn list(&self, filter: Filter) -> Listing {
        let (sources, at) = (sources(&filter, self.outbox.is_some()), filter.after);
        Listing {
            admin: self.clone(),
            filter,
            sources,
            at: at.unwrap_or_default(),
            reader: None,
            journals: HashMap::new(),
        }
    }

    /// The operations that have this name or key, at any origin and in any scope, with their
    /// stored requests and answers.
    pub async fn find(&self, name_or_key: &str) -> Result<Vec<OperationInfo>, JournalError> {
        self.find_in(Filter { name_or_key: Some(name_or_key.into()), ..Filter::default() }).await
    }

    pub(crate) async fn find_in(&self, filter: Filter) -> Result<Vec<OperationInfo>, JournalError> {
        let (mut listing, mut found) = (self.list(filter), Vec::<OperationInfo>::new());
        while let Some(mut operation) = listing.next().await.transpose()? {
            // One that ends meanwhile is met again in a later source.
            let is_row = matches!(listing.sources[listing.at.source], Source::Rows(_));
            if !is_row && found.iter().any(|seen| seen.id == operation.id) {
                continue;
            }
            if !is_row && operation.record.is_ok() {
                operation.record = self.record_of(&operation.id).await?;
            }
            if operation.row.is_some() || !matches!(operation.record, Ok(None)) {
                found.push(operation);
            }
        }
        Ok(found)
    }

    /// The inner error concerns this record alone.
    async fn record_of(&self, id: &RecordId) -> Result<Recorded, JournalError> {
        match self.status(id.clone(), None).await {
            Err(error) if error.kind() != JournalErrorKind::Unreadable => Err(error),
            read => Ok(read),
        }
    }
}

type Recorded = Result<Option<Operation>, JournalError>;

/// Operations, read from the databases a few hundred at a time. One that is damaged is listed as
/// [unreadable](OperationState::Unreadable). An error is a database's, and ends the listing.
#[must_use = "nothing is read until `next` or `page` is called"]
pub struct Listing {
    admin: Admin,
    filter: Filter,
    sources: Vec<Source>,
    at: Position,
    reader: Option<Reader>,
    /// For each origin, whether this journal is that of its rows.
    journals: HashMap<Arc<str>, Result<(), JournalError>>,
}

enum Source {
    Rows(table::Filter),
    Records(store::Filter),
}

enum Reader {
    Rows(OutboxRows),
    Records(Walk),
}

fn sources(filter: &Filter, has_outbox: bool) -> Vec<Source> {
    use OperationState::*;
    let [origin, scope, name] =
        [&filter.origin, &filter.scope, &filter.name_or_key].map(|it| it.as_deref().map(Arc::from));
    let rows = |state| {
        let (origin, scope, name) = (origin.clone(), scope.clone(), name.clone());
        let needs_attention = filter.needs_attention;
        Source::Rows(table::Filter { origin, scope, name, state, needs_attention })
    };
    let records = |stage, order| {
        let (origin, scope, name_or_key) = (origin.clone(), scope.clone(), name.clone());
        Source::Records(store::Filter { stage, origin, scope, name_or_key, sealing: None, order })
    };
    let mut sources = Vec::new();
    if !filter.state.is_some_and(OperationState::has_ended) {
        if has_outbox {
            sources.push(rows(filter.state));
            // A row that a person has settled is marked as stuck until a worker takes it.
            sources.extend((filter.state == Some(Waiting)).then(|| rows(Some(Stuck))));
        }
        sources.push(records(Stage::Open, Order::OldestFirst));
    }
    if OperationState::ALL.iter().any(|&state| state.has_ended() && filter.admits(state)) {
        sources
            .extend([Stage::Settled, Stage::Tombstone].map(|it| records(it, Order::NewestFirst)));
    }
    sources
}

impl Listing {
    /// The next operation, or `None` after the last.
    pub async fn next(&mut self) -> Option<Result<OperationInfo, JournalError>> {
        while self.position().is_some() {
            if let Some(next) = self.step().await.transpose() {
                return Some(next);
            }
        }
        None
    }

    /// At most so many, for a screen. So that it is quick where few of very many match, it may
    /// have fewer, or none, and yet not be the last.
    pub async fn page(&mut self, size: usize) -> Result<Vec<OperationInfo>, JournalError> {
        let (began, mut page, mut passed_over) = (Instant::now(), Vec::new(), 0);
        while page.len() < size
            && self.position().is_some()
            && (passed_over < LEAST_PASSED_OVER || began.elapsed() < PAGE_TIME)
        {
            match self.step().await? {
                Some(operation) => page.push(operation),
                None => passed_over += 1,
            }
        }
        Ok(page)
    }

    /// How far it has read, for [`Filter::after`]. `None` once it has reached the end.
    pub fn position(&self) -> Option<Position> {
        Some(self.at).filter(|at| at.source < self.sources.len())
    }

    /// Reads one row or record, which may not match.
    pub(super) async fn step(&mut self) -> Result<Option<OperationInfo>, JournalError> {
        let read = self.read().await;
        if read.is_err() {
            self.at.source = self.sources.len();
        }
        Ok(read?.filter(|operation| self.filter.matches(operation)))
    }

    async fn read(&mut self) -> Result<Option<OperationInfo>, JournalError> {
        if self.reader.is_none() {
            self.reader = self.open();
        }
        match &mut self.reader {
            Some(Reader::Rows(rows)) => {
                if let Some(row) = rows.next().await.transpose()? {
                    self.at.within = (row.id(), 0);
                    return self.with_record(row).await.map(Some);
                }
            }
            Some(Reader::Records(walk)) => {
                if let Some(listed) = walk.next().await? {
                    self.at.within = (listed.cursor.0, listed.cursor.1);
                    return self.with_row(listed).await;
                }
            }
            None => {}
        }
        (self.reader, self.at) = (None, Position { source: self.at.source + 1, within: (0, 0) });
        Ok(None)
    }

    fn open(&self) -> Option<Reader> {
        let (first, second) = self.at.within;
        Some(match self.sources.get(self.at.source)? {
            Source::Rows(filter) => {
                Reader::Rows(self.admin.rows()?.matching(filter.clone()).after(first))
            }
            Source::Records(filter) => Reader::Records(
                Walk::new(&self.admin.store, filter.clone()).after(Cursor(first, second)),
            ),
        })
    }

    async fn with_record(&mut self, row: OutboxRow) -> Result<OperationInfo, JournalError> {
        let id = &row.stored.name;
        let record = match self.is_journal_of(&id.origin).await? {
            Ok(()) => self.admin.record_of(id).await?,
            Err(other) => Err(other),
        };
        Ok(OperationInfo::of_row(row, record))
    }

    async fn is_journal_of(
        &mut self,
        origin: &Arc<str>,
    ) -> Result<Result<(), JournalError>, JournalError> {
        let Some(stores) = self.admin.stores() else { return Ok(Ok(())) };
        if let Some(known) = self.journals.get(origin) {
            return Ok(known.clone());
        }
        let checked = match stores.check(origin).await {
            Err(error) if error.kind() != JournalErrorKind::NotConfigured => return Err(error),
            checked => checked.map(drop),
        };
        Ok(self.journals.entry(origin.clone()).or_insert(checked).clone())
    }

    /// `None` for a record that is listed with its row, or has nothing to tell.
    async fn with_row(&mut self, listed: Listed) -> Result<Option<OperationInfo>, JournalError> {
        let alone = OperationInfo::of_record(listed);
        let (state, stored) = (alone.state(), alone.stored());
        let is_blank = stored.is_some_and(|it| it.is_free() && it.history.is_empty());
        let is_wanted = !state.has_ended() || self.filter.admits(state);
        if !is_wanted || is_blank && alone.obstacle() != Some(Obstacle::Paused) {
            return Ok(None);
        }
        let is_worth_asking = stored.is_none_or(|it| it.is_queued() || it.is_free())
            || self.filter.name_or_key.is_some();
        let Some(rows) = self.admin.rows().filter(|_| is_worth_asking) else {
            return Ok(Some(alone));
        };
        let mut rows = rows.matching(table::Filter::named(alone.id.clone()));
        let Some(row) = rows.next().await.transpose()? else {
            return Ok(Some(OperationInfo { may_have_row: false, ..alone }));
        };
        if self.is_journal_of(&alone.id.origin).await?.is_err() {
            return Ok(Some(alone));
        }
        let is_listed = |it: &Source| matches!(it, Source::Rows(it) if it.passes(&row.stored));
        Ok((!self.sources.iter().any(is_listed)).then(|| OperationInfo::of_row(row, alone.record)))
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").field("filter", &self.filter).finish_non_exhaustive()
    }
}
