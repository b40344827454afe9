//! Finishing the operations that were left open.

use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::time::Duration;

use futures_util::{StreamExt, future};

use super::Client;
use super::recovered::{Count, Recovered};
use crate::journal::store::Listed;
use crate::{Error, ErrorKind, JournalError, Obstacle, Operation, Response};

type Filter<'a> = Box<dyn FnMut(&Operation) -> bool + Send + 'a>;
type Observer<'a> = Box<dyn FnMut(&Operation, Result<Response, Error>) + Send + 'a>;

/// One pass over a client's open operations. Await it to run it, at start-up and then every few
/// minutes. Any number of processes may do so at once.
///
/// It resumes the named keyed operations of the client's origin and scope, and the idempotent
/// ones that carry a precondition. Any other has an [`Obstacle`], and is left to the client's
/// [look-up](crate::ClientBuilder::look_up) or to a person.
///
/// An operation that a pass leaves open backs off: for a minute or two at first
/// and up to an hour, but never for more than half of the time that its key has left.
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
    all_scopes: bool,
    concurrency: usize,
    filter: Filter<'a>,
    on_result: Observer<'a>,
}

impl<'a> Recovery<'a> {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            older_than: None,
            all_scopes: false,
            concurrency: 8,
            filter: Box::new(|_| true),
            on_result: Box::new(|_, _| {}),
        }
    }

    /// Takes the operations that have been [idle](Operation::idle_for) this long. By default it
    /// takes those that no call [may be running](Operation::may_be_running). Joining a running
    /// call is safe, but can turn its `NotApplied` into `Unknown`. It also takes those that are
    /// backing off after an earlier pass.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: Some(age), ..self }
    }

    /// How many are resumed at once; 8 by default, and at least 1.
    pub fn concurrency(self, limit: usize) -> Self {
        Self { concurrency: limit.max(1), ..self }
    }

    /// Is asked about each operation that would be resumed or looked up, and skips it on `false`: say, for an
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

    /// Takes the operations of every [scope](Client::scoped) at the client's origin, each with the
    /// credentials for its scope.
    pub fn all_scopes(self) -> Self {
        Self { all_scopes: true, ..self }
    }

    async fn run(self) -> Result<Recovered, JournalError> {
        let Self { client, older_than, all_scopes, concurrency, mut filter, mut on_result } = self;
        let (own, engine) = (client.own()?, &client.engine);
        let (store, mut resumer) = (&own.admin.store, engine.settings.resumer());
        // Each pass asks the callback anew, since it may have been mended.
        let unowned = std::mem::take(&mut resumer.unowned);
        resumer.caller.learn(&store.0.facts().await?);
        let has_look_up = engine.settings.look_up.is_some();

        let mut sort = |Listed { id, record, times, .. }| {
            if id.origin != own.origin || !(all_scopes || id.scope == own.scope) {
                return Err(Count::Elsewhere);
            }
            let record = record.map_err(|error| {
                tracing::warn!(%error, "recovery passed over a record");
                Count::Unreadable
            })?;
            let operation = Operation::listed(id, record, times, Some(&resumer));
            match leave_alone(&operation, older_than, has_look_up) {
                Some(count) => Err(count),
                None if filter(&operation) => Ok(operation),
                None if operation.obstacle().is_some() => Err(Count::NeedsDecision),
                None => Err(Count::Skipped),
            }
        };
        let open =
            own.admin.all_open().take_while(|_| future::ready(!engine.lifecycle.is_stopping()));
        let passes = open.map(|listed| {
            let sorted = listed.map(&mut sort);
            async move {
                Ok(match sorted? {
                    Ok(operation) => {
                        Ok((Box::pin(engine.recover(store, &operation)).await, operation))
                    }
                    Err(count) => Err(count),
                })
            }
        });

        let mut passes = std::pin::pin!(passes.buffer_unordered(concurrency));
        let (mut counts, mut failure) = (Recovered::default(), None);
        while let Some(pass) = passes.next().await {
            match pass {
                Ok(Ok((result, operation))) => {
                    let is_unowned =
                        result.as_ref().is_err_and(|it| it.kind() == ErrorKind::CredentialChanged);
                    unowned.set(&operation.record, is_unowned);
                    let count = Count::of(&operation, &result);
                    counts.add(count);
                    // That error names the two accounts, which `same_account` needs.
                    if is_unowned || matches!(count, Count::Resumed(_)) {
                        on_result(&operation, result);
                    }
                }
                Ok(Err(count)) => counts.add(count),
                Err(error) => failure = Some(error),
            }
        }
        if counts.applied() + counts.not_applied() > 0 {
            store.0.try_scrub().await?;
        }
        failure.map_or(Ok(counts), Err)
    }
}

/// How to count an operation that this pass does not touch.
fn leave_alone(
    operation: &Operation,
    older_than: Option<Duration>,
    look_up: bool,
) -> Option<Count> {
    let recent = older_than.map_or(operation.may_be_running(), |age| operation.idle_for() < age);
    let backs_off = older_than.is_none() && operation.resting_for().is_some();
    match operation.obstacle() {
        Some(Obstacle::OtherBase) => Some(Count::Elsewhere),
        Some(Obstacle::Paused) => Some(Count::NeedsDecision),
        _ if recent => Some(Count::Skipped),
        Some(Obstacle::OtherAccount) => Some(Count::NeedsDecision),
        Some(_) if backs_off || !look_up || !operation.record.named => Some(Count::NeedsDecision),
        None if backs_off => Some(Count::BackingOff),
        _ => None,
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
