//! Finishing the operations that were left open.

use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Client;
use crate::{Error, ErrorKind, JournalError, JournalErrorKind, Operation, Outcome, Response};

type Filter<'a> = Box<dyn FnMut(&Operation) -> bool + Send + 'a>;
type Observer<'a> = Box<dyn FnMut(&Operation, Result<Response, Error>) + Send + 'a>;

/// One pass over a client's open operations. Await it to run it, at start-up and then every few
/// minutes. Any number of processes may do so at once.
///
/// It resumes the named keyed operations of the client's origin and scope, and the idempotent
/// ones that carry a precondition. Any other has an [`Obstacle`](crate::Obstacle), and is left
/// for a decision.
///
/// ```
/// # async fn recover(client: onceward::Client) -> Result<(), onceward::JournalError> {
/// let recovered = client
///     .recover()
///     .filter(|operation| operation.name().starts_with("payout/"))
///     .on_result(|operation, result| println!("{}: {result:?}", operation.name()))
///     .await?;
/// println!("{} need a person", recovered.needs_decision());
/// # Ok(())
/// # }
/// ```
#[must_use = "nothing happens until it is awaited"]
pub struct Recovery<'a> {
    client: Client,
    older_than: Option<Duration>,
    concurrency: usize,
    filter: Filter<'a>,
    on_result: Observer<'a>,
}

/// How many open operations a [`Recovery`] met, by what became of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Recovered {
    applied: u64,
    not_applied: u64,
    unknown: u64,
    needs_decision: u64,
    skipped: u64,
    unreadable: u64,
}

impl Recovered {
    /// Resumed, and now known to be applied.
    pub fn applied(&self) -> u64 {
        self.applied
    }

    /// Resumed, and now known not to be.
    pub fn not_applied(&self) -> u64 {
        self.not_applied
    }

    /// Resumed, and still in doubt.
    pub fn unknown(&self) -> u64 {
        self.unknown
    }

    /// Not resumed, because of an [`Obstacle`](crate::Obstacle).
    pub fn needs_decision(&self) -> u64 {
        self.needs_decision
    }

    /// Too recent, filtered out, or gone by their turn.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Damaged records, which are logged and left as they are.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }
}

impl<'a> Recovery<'a> {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            older_than: None,
            concurrency: 8,
            filter: Box::new(|_| true),
            on_result: Box::new(|_, _| {}),
        }
    }

    /// Takes the operations that have been [idle](Operation::idle_for) this long. By default it
    /// takes those that no call [may be running](Operation::may_be_running). Joining a running
    /// call is safe, but can turn its `NotApplied` into `Unknown`.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age), ..self }
    }

    /// How many are resumed at once; 8 by default, and at least 1.
    pub fn concurrency(self, limit: usize) -> Self {
        Self { concurrency: limit.max(1), ..self }
    }

    /// Is asked about each operation that would be resumed, and skips it on `false`: say, for an
    /// order that has since been cancelled.
    pub fn filter(self, filter: impl FnMut(&Operation) -> bool + Send + 'a) -> Self {
        Self { filter: Box::new(filter), ..self }
    }

    /// Is given each resumed operation, as it was listed, and what [`Client::resume`] would have
    /// returned. If the process dies first, the same call or [`Client::status`] has the answer.
    pub fn on_result(
        self,
        observer: impl FnMut(&Operation, Result<Response, Error>) + Send + 'a,
    ) -> Self {
        Self { on_result: Box::new(observer), ..self }
    }

    async fn run(mut self) -> Result<Recovered, JournalError> {
        let client = self.client.clone();
        let store = client.own()?.admin.store;
        let resume = |operation: Operation| async {
            let (id, read) = (operation.id.clone(), Some(&*operation.record));
            let result = client.shared.engine.resume(&store, id, read).await;
            (operation, result)
        };
        let mut open = client.pending();
        let mut running = FuturesUnordered::new();
        let (mut counts, mut listing, mut failure) = (Recovered::default(), true, None);
        while listing || !running.is_empty() {
            tokio::select! {
                biased;
                Some((operation, result)) = running.next() => {
                    self.finish(&operation, result, &mut counts);
                }
                next = open.next(), if listing && running.len() < self.concurrency => match next {
                    Some(Ok(operation)) if self.takes(&operation, &mut counts) => {
                        running.push(resume(operation));
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) if error.kind() == JournalErrorKind::Unreadable => {
                        tracing::warn!(%error, "recovery passed over a record");
                        counts.unreadable += 1;
                    }
                    Some(Err(error)) => failure = Some(error),
                    None => listing = false,
                },
            }
        }
        if counts.applied + counts.not_applied > 0 {
            store.0.scrub().await?;
        }
        failure.map_or(Ok(counts), Err)
    }

    fn takes(&mut self, operation: &Operation, counts: &mut Recovered) -> bool {
        let recent =
            self.older_than.map_or(operation.may_be_running(), |age| operation.idle_for() < age);
        if !recent && operation.obstacle().is_some() {
            counts.needs_decision += 1;
            return false;
        }
        let taken = !recent && (self.filter)(operation);
        counts.skipped += u64::from(!taken);
        taken
    }

    fn finish(
        &mut self,
        operation: &Operation,
        result: Result<Response, Error>,
        counts: &mut Recovered,
    ) {
        let outcome = match &result {
            Err(error) if error.kind() == ErrorKind::NotFound => return counts.skipped += 1,
            Err(error) => error.outcome(),
            Ok(response) => response.outcome,
        };
        *match outcome {
            Outcome::Applied => &mut counts.applied,
            Outcome::NotApplied => &mut counts.not_applied,
            Outcome::Unknown => &mut counts.unknown,
        } += 1;
        (self.on_result)(operation, result);
    }
}

/// The error is that of a journal that could not be listed or scrubbed. What was resumed before
/// it has been reported.
impl<'a> IntoFuture for Recovery<'a> {
    type Output = Result<Recovered, JournalError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Recovery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovery")
            .field("older_than", &self.older_than)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
