//! An operator's work on a journal and its outbox.

#[cfg(all(feature = "metrics", any(feature = "sqlite", feature = "postgres")))]
mod gauges;
mod listing;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod migration;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod operator;
#[cfg(feature = "encryption")]
mod rekeying;
#[cfg_attr(not(any(feature = "sqlite", feature = "postgres")), path = "rows/absent.rs")]
pub(crate) mod rows;
mod stats;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{Stream, stream};

pub use self::listing::Operations;
use self::listing::Walk;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::migration::Migration;
#[cfg(all(feature = "ui", any(feature = "sqlite", feature = "postgres")))]
pub(crate) use self::operator::time_text;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::operator::{
    Action, Attention, Ending, Filter, Listing, OperationInfo, Position, ScopeSummary, Summary,
};
#[cfg(feature = "encryption")]
pub(crate) use self::rekeying::Rekeyed;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::rows::{OpenBreaker, OutboxRow, OutboxRows, WorkerStatus};
pub use self::stats::Stats;
use crate::journal::store::{self, Cursor, Listed, Prune, Stage};
use crate::journal::{Durability, Journal, SharedStore};
use crate::operation::identity::Fact;
use crate::operation::rules::{self, Refusal, Resumer};
use crate::operation::{
    Author, Event, EventKind, Finding, JournalError, JournalErrorKind, Operation, Record, RecordId,
    Revision, Snapshot, Step,
};

/// How many records are erased at once, so that they share a commit.
const ERASE_BATCH: usize = 32;

/// A whole journal and its outbox, across origins and scopes, as an operator sees them. It
/// sends nothing. A [`Client`](crate::Client) has the same tools for its own operations.
#[derive(Debug, Clone)]
pub struct Admin {
    pub(crate) store: SharedStore,
    pub(crate) by: Author,
    /// The id of a key that a person has given up.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    lost_key: Option<Arc<str>>,
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    outbox: Option<crate::Outbox>,
}

impl Admin {
    /// The tools for this journal.
    pub fn new(journal: impl Journal) -> Self {
        Self::of(journal.store())
    }

    pub(crate) fn of(store: SharedStore) -> Self {
        Self {
            store,
            by: Author::default(),
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            lost_key: None,
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            outbox: None,
        }
    }

    /// A clone whose decisions go into each operation's [history](Operation::history) under this
    /// person's name.
    #[must_use]
    pub fn acting_as(&self, person: impl AsRef<str>) -> Self {
        let name = person.as_ref().chars().filter(|it| !it.is_control()).take(100);
        let name = Some(name.collect::<String>().into());
        Self { by: Author { name, ..self.by.clone() }, ..self.clone() }
    }

    /// A clone whose decisions go into the history with this note. A [`Finding`] has its own.
    #[must_use]
    pub fn with_note(&self, note: impl AsRef<str>) -> Self {
        let note = Some(note.as_ref().trim()).filter(|note| !note.is_empty()).map(Arc::from);
        Self { by: Author { note, ..self.by.clone() }, ..self.clone() }
    }

    /// Says that two secrets are one account's, so that a client with either can finish the other's
    /// operations. `a` and `b` are the ids in a [`CredentialChanged`](crate::ErrorKind::CredentialChanged)
    /// error. It joins no test credential with a live one.
    pub async fn same_account(&self, a: &str, b: &str) -> Result<(), JournalError> {
        let tag = |id: &str| {
            let why = format!("{id:?} is not an account's id, which is 16 hexadecimal digits");
            id.trim().parse().map_err(|_| JournalError::new(JournalErrorKind::NotFound, why))
        };
        self.store.0.add_fact(Fact::Same(tag(a)?, tag(b)?).to_string()).await
    }

    /// Erases every operation of this scope, at every origin, and says how many there were.
    ///
    /// # Errors
    ///
    /// As [`Client::erase`](crate::Client::erase), unless it has the outbox.
    pub async fn erase_scope(&self, scope: &str) -> Result<u64, JournalError> {
        self.erase_all(None, scope.into()).await
    }

    /// Drops the answers of the settled operations whose [time](crate::ClientBuilder::keep_settled)
    /// is up, and says how many. Their names and outcomes stay. Clients do this by themselves as they work.
    pub async fn prune(&self) -> Result<u64, JournalError> {
        self.prune_all(Prune { older_than: Duration::ZERO, honour_keep: true }).await
    }

    /// The same for those settled longer ago than `age`, however long their clients meant to keep
    /// them.
    pub async fn prune_older_than(&self, age: Duration) -> Result<u64, JournalError> {
        self.prune_all(Prune { older_than: age, honour_keep: false }).await
    }

    pub(crate) async fn status(
        &self,
        id: RecordId,
        resumer: Option<&Resumer>,
    ) -> Result<Option<Operation>, JournalError> {
        let Some(found) = self.store.0.read(&id).await? else { return Ok(None) };
        if let Some(resumer) =
            resumer.filter(|it| found.record().is_open() && it.caller.owns(found.record()).is_err())
        {
            resumer.caller.learn(&self.store.0.facts().await?);
        }
        Ok(Some(Operation::read(id, found, resumer)))
    }

    pub(crate) fn pending_in(
        &self,
        origin: Arc<str>,
        scope: Arc<str>,
        resumer: Resumer,
    ) -> Operations {
        let filter = store::Filter {
            origin: Some(origin),
            scope: Some(scope),
            ..store::Filter::all(Stage::Open)
        };
        Operations::new(Walk::new(&self.store, filter), Some(resumer))
    }

    /// Every open record, of any origin and scope, damaged ones included.
    pub(crate) fn all_open(&self) -> impl Stream<Item = Result<Listed, JournalError>> + use<> {
        stream::unfold(Walk::new(&self.store, store::Filter::all(Stage::Open)), async |mut walk| {
            Some((walk.next().await.transpose()?, walk))
        })
    }

    /// `keep` is how long the one who resolves it wants it remembered.
    pub(crate) async fn resolve_id(
        &self,
        id: &RecordId,
        revision: Revision,
        finding: Finding,
        keep: Duration,
    ) -> Result<(), JournalError> {
        let rule = |found: Option<&_>| rules::resolve(found, revision, &finding, keep);
        self.decide(id, finding.event(&self.by), rule).await?;
        tracing::info!(
            onceward.operation = &*id.name,
            onceward.outcome = finding.outcome.label(),
            note = ?finding.note,
            "operation resolved by hand"
        );
        self.announce(id).await;
        Ok(())
    }

    /// Applies a rule that may refuse, and adds `event` to the history of what it changes.
    pub(crate) async fn decide<T>(
        &self,
        id: &RecordId,
        event: Event,
        rule: impl Fn(Option<&Snapshot>) -> Step<Result<T, Refusal>>,
    ) -> Result<T, JournalError> {
        self.store.change(id, |found| rule(found).noting([event.clone()])).await
    }

    pub(crate) async fn set_paused(&self, id: &RecordId, paused: bool) -> Result<(), JournalError> {
        let event =
            Event::decision(if paused { EventKind::Paused } else { EventKind::Unpaused }, &self.by);
        self.decide(id, event, |found| rules::set_paused(found, paused)).await?;
        self.announce(id).await;
        Ok(())
    }

    /// Clears what keeps recovery and workers from sending an open operation, but for a pause.
    pub(crate) async fn retry_id(&self, id: &RecordId) -> Result<(), JournalError> {
        let event = Event::decision(EventKind::Retried, &self.by);
        let rule = |found: Option<&_>| match rules::retry(found) {
            Step::Leave(()) => rules::touch(found).map(Ok),
            changed => changed.map(Ok),
        };
        self.decide(id, event, rule).await
    }

    pub(crate) async fn erase_id(&self, id: &RecordId) -> Result<bool, JournalError> {
        let RecordId { origin, scope, name } = id.clone();
        let mut rows = self.erase_rows(Some(origin), scope, Some(name)).await;
        let mut found = self.store.0.read(id).await?;
        let rule = |found: Option<&_>| rules::erase(found, &self.by);
        let existed = self.store.apply(id, &mut found, Durability::Synced, rule).await?;
        self.store.0.scrub().await?;
        let record = Snapshot::taken(found.as_ref()).map(Snapshot::record);
        if rows.is_ok() && !record.is_some_and(Record::rules_out_a_row) {
            rows = self.check_reaches_outbox().await;
        }
        rows.map(|()| existed)
    }

    async fn erase_record(&self, id: &RecordId) -> Result<bool, JournalError> {
        self.store.read_and_apply(id, |found| rules::erase(found, &self.by)).await
    }

    /// A damaged record stops no other from being erased, and is reported at the end.
    pub(crate) async fn erase_all(
        &self,
        origin: Option<Arc<str>>,
        scope: Arc<str>,
    ) -> Result<u64, JournalError> {
        let rows = self.erase_rows(origin.clone(), scope.clone(), None).await;
        let (mut count, mut damaged) = (0, rows.err());
        for stage in Stage::ALL {
            let filter = store::Filter {
                origin: origin.clone(),
                scope: Some(scope.clone()),
                ..store::Filter::all(stage)
            };
            let mut walk = Walk::new(&self.store, filter);
            let mut batch = Vec::new();
            while let Some(listed) = walk.next().await? {
                match listed.record {
                    Ok(_) => batch.push(listed.id),
                    Err(error) => damaged = Some(error),
                }
                if batch.len() == ERASE_BATCH {
                    count += self.erase_batch(std::mem::take(&mut batch)).await?;
                }
            }
            count += self.erase_batch(batch).await?;
        }
        self.store.0.scrub().await?;
        damaged.map_or(self.check_reaches_outbox().await.map(|()| count), Err)
    }

    async fn erase_batch(&self, ids: Vec<RecordId>) -> Result<u64, JournalError> {
        let erasures = ids.iter().map(|id| self.erase_record(id));
        Ok(try_join_all(erasures).await?.into_iter().map(u64::from).sum())
    }

    async fn prune_all(&self, prune: Prune) -> Result<u64, JournalError> {
        let (mut count, mut next) = (0, Some(Cursor::default()));
        while let Some(after) = next {
            let pruned = self.store.0.prune(prune, after).await?;
            count += pruned.removed;
            next = pruned.next;
        }
        self.store.0.scrub().await?;
        Ok(count)
    }
}
