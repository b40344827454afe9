//! Listing operations: first the outbox's rows, then the records that no listed row stands for.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use super::summary::MOST_READ;
use super::{Filter, OperationInfo, Position};
use crate::admin::listing::Walk;
use crate::journal::store::{self, Cursor, Listed, Order, Stage};
use crate::operation::RecordId;
use crate::outbox::presence::Seen;
use crate::outbox::{table, walk};
use crate::{
    Admin, JournalError, JournalErrorKind, Obstacle, Operation, OperationState, Outbox, OutboxRow,
};

/// A page ends early once it has taken this long and has passed over this many.
const PAGE_TIME: Duration = Duration::from_millis(80);
const LEAST_PASSED_OVER: usize = 256;
/// So many are joined with their records or rows at once, and share round trips.
const AT_ONCE: usize = 64;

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
        let (sources, at) = (sources(&filter, self.outbox()), filter.after);
        Listing {
            admin: self.clone(),
            filter,
            sources,
            at: at.unwrap_or_default(),
            reader: None,
            ahead: VecDeque::new(),
            journals: HashMap::new(),
            workers: Vec::new(),
            listed_rows: HashSet::new(),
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
            let is_row = matches!(listing.sources[listing.at.source], Source::Rows(..));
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
    /// What has been read beyond `at`, each with its place in the source.
    ahead: VecDeque<((i64, i64), Option<OperationInfo>)>,
    workers: Vec<Seen>,
    /// The first rows that it has read, so that their records need no search for a row.
    listed_rows: HashSet<RecordId>,
    /// For each origin that it has met, why this journal is not that of its rows, if it is not.
    journals: HashMap<Arc<str>, Option<JournalError>>,
}

enum Source {
    Rows(Outbox, table::Filter),
    Records(store::Filter),
}

enum Reader {
    Rows(walk::Walk),
    Records(Walk),
}

fn sources(filter: &Filter, outbox: Option<&Outbox>) -> Vec<Source> {
    use OperationState::*;
    let [origin, scope, name] =
        [&filter.origin, &filter.scope, &filter.name_or_key].map(|it| it.as_deref().map(Arc::from));
    let rows = |outbox: &Outbox, state| {
        let (origin, scope, name) = (origin.clone(), scope.clone(), name.clone());
        let needs_attention = filter.needs_attention;
        Source::Rows(outbox.clone(), table::Filter { origin, scope, name, state, needs_attention })
    };
    let records = |stage, order| {
        let (origin, scope, name_or_key) = (origin.clone(), scope.clone(), name.clone());
        Source::Records(store::Filter { stage, origin, scope, name_or_key, sealing: None, order })
    };
    let mut sources = Vec::new();
    if !filter.state.is_some_and(OperationState::has_ended) {
        if let Some(outbox) = outbox {
            sources.push(rows(outbox, filter.state));
            // A row that a person has settled is marked as stuck until a worker takes it.
            sources.extend((filter.state == Some(Waiting)).then(|| rows(outbox, Some(Stuck))));
        }
        // Only a row is in one of these.
        if !matches!(filter.state, Some(Queued | Unheard)) {
            sources.push(records(Stage::Open, Order::OldestFirst));
        }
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
        if self.ahead.is_empty() {
            let reader = match self.reader.take() {
                Some(reader) => reader,
                None => self.open().await?,
            };
            self.reader = Some(match reader {
                Reader::Rows(walk) => Reader::Rows(self.read_rows(walk).await?),
                Reader::Records(walk) => Reader::Records(self.read_records(walk).await?),
            });
        }
        let Some((within, operation)) = self.ahead.pop_front() else {
            (self.reader, self.at) =
                (None, Position { source: self.at.source + 1, within: (0, 0) });
            return Ok(None);
        };
        self.at.within = within;
        Ok(operation)
    }

    async fn open(&mut self) -> Result<Reader, JournalError> {
        let (first, second) = self.at.within;
        if let Some(outbox) = &self.admin.outbox {
            self.workers = outbox.table.workers().await?;
        }
        Ok(match &self.sources[self.at.source] {
            Source::Rows(outbox, filter) => Reader::Rows(outbox.walk(filter.clone()).after(first)),
            Source::Records(filter) => Reader::Records(
                Walk::new(&self.admin.store, filter.clone()).after(Cursor(first, second)),
            ),
        })
    }

    async fn read_rows(&mut self, mut walk: walk::Walk) -> Result<walk::Walk, JournalError> {
        let (mut rows, mut bytes) = (Vec::new(), 0_usize);
        while rows.len() < AT_ONCE
            && bytes < table::PAGE_BYTES
            && let Some(listed) = walk.step().await?
        {
            let (id, passes) = (listed.row.id, walk.filter.passes(&listed.row));
            bytes = bytes.saturating_add(listed.row.size);
            if passes {
                self.check_journal(&listed.row.name.origin).await?;
            }
            rows.push((
                id,
                passes.then(|| self.admin.open_row(&walk.outbox, listed, &self.workers)),
            ));
        }
        let this = &*self;
        let joined = try_join_all(rows.into_iter().map(|(id, row)| async move {
            let Some(row) = row else { return Ok(((id, 0), None)) };
            Ok::<_, JournalError>(((id, 0), Some(this.with_record(row).await?)))
        }));
        self.ahead = joined.await?.into();
        let names = self.ahead.iter().filter_map(|(_, it)| Some(it.as_ref()?.id.clone()));
        self.listed_rows.extend(names.take(MOST_READ.saturating_sub(self.listed_rows.len())));
        Ok(walk)
    }

    async fn read_records(&mut self, mut walk: Walk) -> Result<Walk, JournalError> {
        let mut records = Vec::new();
        while records.len() < AT_ONCE
            && let Some(listed) = walk.next().await?
        {
            self.check_journal(&listed.id.origin).await?;
            records.push(listed);
        }
        let this = &*self;
        let joined = try_join_all(records.into_iter().map(|listed| async move {
            let Cursor(first, second) = listed.cursor;
            Ok::<_, JournalError>(((first, second), this.with_row(listed).await?))
        }));
        self.ahead = joined.await?.into();
        Ok(walk)
    }

    async fn check_journal(&mut self, origin: &Arc<str>) -> Result<(), JournalError> {
        if !self.journals.contains_key(origin)
            && let Some(stores) = self.admin.stores()
        {
            match stores.check(origin).await {
                Err(error) if error.kind() != JournalErrorKind::NotConfigured => return Err(error),
                checked => self.journals.insert(origin.clone(), checked.err()),
            };
        }
        Ok(())
    }

    async fn with_record(&self, row: OutboxRow) -> Result<OperationInfo, JournalError> {
        let id = &row.stored.name;
        let record = match &self.journals[&id.origin] {
            None => self.admin.record_of(id).await?,
            Some(other) => Err(other.clone()),
        };
        Ok(OperationInfo::of_row(row, record))
    }

    /// `None` for a record that is listed with its row, or has nothing to tell.
    async fn with_row(&self, listed: Listed) -> Result<Option<OperationInfo>, JournalError> {
        let alone = OperationInfo::of_record(listed);
        let (state, stored) = (alone.state(), alone.stored());
        let is_blank = stored.is_some_and(|it| it.is_free() && it.history.is_empty());
        // Its row may give it another state, but one that needs attention is listed as a row.
        let may_pass = !state.has_ended() && !self.filter.needs_attention;
        if !(may_pass || self.filter.admits(state) || state.needs_attention())
            || is_blank && alone.obstacle() != Some(Obstacle::Paused)
        {
            return Ok(None);
        }
        let is_worth_asking = stored.is_none_or(|it| it.is_queued() || it.is_free())
            || self.filter.name_or_key.is_some();
        let Some(outbox) = self.admin.outbox().filter(|_| is_worth_asking) else {
            return Ok(Some(alone));
        };
        let is_their_journal = self.journals[&alone.id.origin].is_none();
        if is_their_journal && self.listed_rows.contains(&alone.id) {
            return Ok(None);
        }
        let Some(row) = outbox.walk_named(&alone.id).next().await? else {
            return Ok(Some(OperationInfo { may_have_row: false, ..alone }));
        };
        if !is_their_journal {
            return Ok(Some(alone));
        }
        let is_listed = |it: &Source| matches!(it, Source::Rows(_, it) if it.passes(&row.row));
        Ok((!self.sources.iter().any(is_listed)).then(|| {
            OperationInfo::of_row(self.admin.open_row(outbox, row, &self.workers), alone.record)
        }))
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").field("filter", &self.filter).finish_non_exhaustive()
    }
}
