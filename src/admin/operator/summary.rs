//! Is anything stuck, and whose?

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use futures_util::future::{OptionFuture, try_join4};

use super::{Filter, OperationInfo};
use crate::admin::listing::Walk;
use crate::journal::store::{self, Order, Stage};
use crate::{Admin, JournalError, Obstacle, OperationState, Outbox, Outcome, WorkerStatus};

/// So that a summary stays quick when everything has gone wrong at once.
pub(super) const MOST_READ: usize = 10_000;
const MOST_ENDINGS: usize = 2_000;
const ENDINGS_SINCE: Duration = Duration::from_secs(24 * 60 * 60);

/// The state of a journal and its outbox, from [`Admin::summary`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// What needs a person, the largest group first.
    pub attention: Vec<Attention>,
    /// Each origin and scope that has work or a worker. Those that need a person come first, and
    /// then those that lag most.
    pub scopes: Vec<ScopeSummary>,
    /// Whether over 10,000 operations were in doubt or needed attention. Only so many are read, so
    /// the counts are then too low.
    pub is_partial: bool,
    /// The last 2,000 endings of the last day, newest first.
    pub endings: Vec<Ending>,
}

/// Operations of one origin and scope that need a person for one reason.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attention {
    /// The oldest of them, which has their origin, scope, state and obstacle.
    pub oldest: OperationInfo,
    /// How many there are.
    pub count: u64,
}

/// The work of one scope at one origin.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ScopeSummary {
    /// The scheme, host and port.
    pub origin: String,
    /// Empty for operations that have no scope.
    pub scope: String,
    /// The operations that have not ended.
    pub unfinished: u64,
    /// Those that are stuck, unheard or unreadable.
    pub needs_attention: u64,
    /// Those that are rows of the outbox.
    pub rows: u64,
    /// As [`Backlog::due`](crate::Backlog::due).
    pub due: u64,
    /// How long the oldest that should end by itself has been [overdue](OperationInfo::overdue_for).
    pub lag: Duration,
    /// Of the workers that take its rows, one that is running, or else the last that was seen.
    pub worker: Option<WorkerStatus>,
    /// The circuit breakers that hold its rows back, in words.
    pub open_breakers: Vec<String>,
}

/// An operation that was settled.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Ending {
    /// How long ago.
    pub ago: Duration,
    /// `Applied` or `NotApplied`.
    pub outcome: Outcome,
}

type Scopes = BTreeMap<(String, String), ScopeSummary>;

impl Admin {
    /// What needs a person, how much work each origin and scope has, and what has ended lately.
    pub async fn summary(&self) -> Result<Summary, JournalError> {
        let backlog = OptionFuture::from(self.outbox().map(Outbox::backlog_by_scope));
        let backlog = async { backlog.await.unwrap_or(Ok(Vec::new())) };
        let ((attention, is_partial), mut scopes, endings, backlog) =
            try_join4(self.attention(), self.open_calls(), self.endings(), backlog).await?;
        for backlog in backlog {
            let scope = scope_in(&mut scopes, backlog.origin(), backlog.scope());
            (scope.rows, scope.due) = (backlog.rows(), backlog.due());
            scope.unfinished += backlog.rows();
            scope.lag = scope.lag.max(backlog.lag());
        }
        for Attention { oldest, count } in &attention {
            let scope = scope_in(&mut scopes, oldest.origin(), oldest.scope());
            scope.needs_attention += count;
            // A record may have outlived its row.
            scope.unfinished = scope.unfinished.max(scope.needs_attention);
        }
        add_workers(&mut scopes, &self.workers().await?);
        let mut scopes: Vec<_> = scopes.into_values().collect();
        scopes.sort_by_key(|it| Reverse((it.needs_attention, it.lag)));
        Ok(Summary { attention, scopes, is_partial, endings })
    }

    /// With whether it had to stop short.
    pub(crate) async fn attention(&self) -> Result<(Vec<Attention>, bool), JournalError> {
        type Cause = (String, Option<String>, OperationState, Option<Obstacle>);
        let mut listing = self.list(Filter { needs_attention: true, ..Filter::default() });
        let mut groups = HashMap::<Cause, Attention>::new();
        for _ in 0..MOST_READ {
            if listing.position().is_none() {
                break;
            }
            let Some(it) = listing.step().await? else { continue };
            let cause = (it.origin().into(), it.scope().map(Into::into), it.state(), it.obstacle());
            groups.entry(cause).or_insert(Attention { oldest: it, count: 0 }).count += 1;
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|it| (Reverse(it.count), it.oldest.created_at()));
        Ok((groups, listing.position().is_some()))
    }

    /// The open operations that are not the outbox's.
    async fn open_calls(&self) -> Result<Scopes, JournalError> {
        let mut scopes = Scopes::new();
        let mut walk = Walk::new(&self.store, store::Filter::all(Stage::Open));
        for _ in 0..MOST_READ {
            let Some(listed) = walk.next().await? else { break };
            let is_queued = listed.record.as_ref().is_ok_and(|record| record.is_queued());
            if !is_queued || self.outbox.is_none() {
                let call = OperationInfo::of_record(listed);
                let scope = scope_in(&mut scopes, call.origin(), call.scope());
                scope.unfinished += 1;
                if !call.state().needs_attention() {
                    scope.lag = scope.lag.max(call.age());
                }
            }
        }
        Ok(scopes)
    }

    async fn endings(&self) -> Result<Vec<Ending>, JournalError> {
        let newest =
            store::Filter { order: Order::NewestFirst, ..store::Filter::all(Stage::Settled) };
        let (mut walk, mut endings) = (Walk::new(&self.store, newest), Vec::new());
        for _ in 0..MOST_ENDINGS {
            let recent = walk.next().await?.filter(|it| it.times.idle() < ENDINGS_SINCE);
            let Some(listed) = recent else { break };
            if let Some(record) = listed.record.ok().filter(|record| !record.is_free()) {
                endings.push(Ending { ago: listed.times.idle(), outcome: record.outcome() });
            }
        }
        Ok(endings)
    }
}

fn scope_in<'a>(scopes: &'a mut Scopes, origin: &str, scope: Option<&str>) -> &'a mut ScopeSummary {
    let id = (origin.to_owned(), scope.unwrap_or_default().to_owned());
    scopes.entry(id).or_insert_with_key(|(origin, scope)| ScopeSummary {
        origin: origin.clone(),
        scope: scope.clone(),
        ..ScopeSummary::default()
    })
}

fn add_workers(scopes: &mut Scopes, workers: &[WorkerStatus]) {
    for worker in workers {
        if worker.scope().is_some() || scopes.keys().all(|(origin, _)| origin != worker.origin()) {
            scope_in(scopes, worker.origin(), worker.scope());
        }
    }
    for summary in scopes.values_mut() {
        let covers = |scope: Option<&str>| scope.is_none_or(|scope| scope == summary.scope);
        let takers =
            workers.iter().filter(|it| it.origin() == summary.origin && covers(it.scope()));
        let rank = |it: &&WorkerStatus| -> (bool, SystemTime) { (it.is_running(), it.last_seen()) };
        let best = takers.clone().max_by_key(rank);
        let heeded = takers.filter(|it| it.is_running()).chain(best);
        let breakers = heeded.flat_map(WorkerStatus::open_breakers).filter(|it| covers(it.scope()));
        let mut breakers: Vec<_> = breakers.map(ToString::to_string).collect();
        breakers.sort();
        breakers.dedup();
        (summary.worker, summary.open_breakers) = (best.cloned(), breakers);
    }
}
