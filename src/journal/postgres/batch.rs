//! Putting all work that waits into one transaction. A batch is whatever arrived while the one
//! before it ran, so a lone caller never waits for company.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

use super::table::{self, LARGE, RowId, Stored, Write};
use crate::db::postgres::{Database, PostgresError};
use crate::operation::Times;

const MAX_BATCH: usize = 256;
/// How long a batch holds up the next. One that is stuck then keeps only its connection.
const LONGEST_HOLD_UP: Duration = Duration::from_millis(100);
/// After a batch of more rows than this, the next starts no sooner than `SPACING` after it did.
/// Planning a statement costs the server as much as a dozen rows do, so under load fewer and fuller
/// batches leave it time for more calls.
const CROWD: usize = 16;
const SPACING: Duration = Duration::from_millis(4);
/// A batch that the server refuses is tried again in this many parts.
const PARTS: usize = 8;

/// Work on one row, of a kind that can share a transaction.
pub(super) trait Work: Send + Sync + Sized + 'static {
    type Output: Send;

    /// Gives an output for each, in order.
    fn run(
        database: &Database,
        batch: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Output>, PostgresError>> + Send;
}

impl Work for RowId {
    type Output = Option<Stored>;

    async fn run(database: &Database, ids: &[Self]) -> Result<Vec<Self::Output>, PostgresError> {
        table::read(database, ids, LARGE).await
    }
}

impl Work for Arc<Write> {
    type Output = Option<Times>;

    async fn run(database: &Database, writes: &[Self]) -> Result<Vec<Self::Output>, PostgresError> {
        table::write(database, writes).await
    }
}

type Reply<W> = oneshot::Sender<Result<<W as Work>::Output, PostgresError>>;

pub(super) struct Batcher<W: Work>(mpsc::UnboundedSender<(W, Reply<W>)>);

impl<W: Work> Batcher<W> {
    pub(super) fn start(database: &Database) -> Self {
        let (sender, mut waiting) = mpsc::unbounded_channel();
        let shared = database.clone();
        database.spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, MAX_BATCH).await > 0 {
                let (started, is_crowded) = (Instant::now(), batch.len() > CROWD);
                let running = shared.spawn(run::<W>(shared.clone(), std::mem::take(&mut batch)));
                let _ = timeout(LONGEST_HOLD_UP, running).await;
                if is_crowded {
                    sleep_until(started + SPACING).await;
                }
            }
        });
        Self(sender)
    }

    /// Gives `None` if its batch ended without a word, and so may or may not have committed.
    pub(super) async fn submit(&self, work: W) -> Option<Result<W::Output, PostgresError>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send((work, reply));
        answer.await.ok()
    }
}

fn run<W: Work>(database: Database, mut batch: Vec<(W, Reply<W>)>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        // A row is submitted again only once its earlier work has been given up. So this leaves
        // one entry for each row, and no answer can go to the wrong one.
        batch.retain(|(_, reply)| !reply.is_closed());
        let (work, mut replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let all_gone = async {
            for reply in &mut replies {
                reply.closed().await;
            }
        };
        let outputs = tokio::select! {
            biased;
            () = all_gone => return,
            outputs = W::run(&database, &work) => outputs,
        };
        match outputs {
            Ok(outputs) => {
                replies.into_iter().zip(outputs).for_each(|(to, output)| drop(to.send(Ok(output))));
            }
            // It was rolled back, perhaps for one row's sake. The others must not fail with it.
            Err(error) if error.refusal().is_some() && work.len() > 1 => {
                let size = work.len().div_ceil(PARTS);
                let mut rest = work.into_iter().zip(replies).peekable();
                let parts = std::iter::from_fn(|| {
                    rest.peek()?;
                    Some(run::<W>(database.clone(), rest.by_ref().take(size).collect()))
                });
                join_all(parts).await;
            }
            Err(error) => replies.into_iter().for_each(|to| drop(to.send(Err(error.clone())))),
        }
    })
}
