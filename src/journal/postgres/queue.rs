//! Work in the order in which it was asked for, row by row. A row that is stuck holds up only its
//! own queue.

use std::collections::HashMap;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::table::{self, RowId, Write};
use super::turn::{Lanes, Turn, stopped};
use crate::crypto::Keys;
use crate::db::postgres::Database;
use crate::journal::Durability;
use crate::journal::store::{StoreFuture, Swap, Swapped};
use crate::operation::{JournalError, RecordId, Snapshot};

/// How long a write goes on, and holds up its row, once its caller has gone.
const ABANDONED_FOR: Duration = Duration::from_secs(10);
/// The longest that dropping a journal blocks. The thread goes on without it.
pub(super) const CLOSING_TIME: Duration = Duration::from_secs(2);

type Reply<T> = oneshot::Sender<Result<T, JournalError>>;

enum Job {
    Read(Reply<Option<Snapshot>>),
    Swap(Arc<Write>, Reply<Swapped>),
    /// Dropped when the jobs before it have ended.
    Marker(oneshot::Sender<()>),
}

pub(super) struct Queue {
    shared: Arc<Shared>,
    pub(super) keys: Keys,
}

struct Shared {
    lanes: Lanes,
    /// The jobs that wait for their row's next turn. A row is here for as long as it has a task.
    rows: Mutex<HashMap<RowId, Vec<Job>>>,
    emptied: Condvar,
    has_relaxed_writes: AtomicBool,
}

impl Queue {
    pub(super) fn new(database: &Database) -> Self {
        let shared = Arc::new(Shared {
            lanes: Lanes::start(database),
            rows: Mutex::default(),
            emptied: Condvar::new(),
            has_relaxed_writes: AtomicBool::new(false),
        });
        Self { shared, keys: Keys::default() }
    }

    pub(super) fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        self.submit(id.clone(), RowId::of(id), Job::Read)
    }

    pub(super) fn swap(&self, swap: Swap) -> StoreFuture<Swapped> {
        let write = match Write::new(&self.keys, swap) {
            Ok(write) => Arc::new(write),
            Err(error) => return Box::pin(ready(Err(error))),
        };
        if write.swap.durability == Durability::Relaxed {
            self.shared.has_relaxed_writes.store(true, SeqCst);
        }
        self.submit(write.swap.id.clone(), write.row, |reply| Job::Swap(write, reply))
    }

    pub(super) fn flush(&self) -> StoreFuture<()> {
        let mut markers = Vec::new();
        for jobs in self.shared.rows().values_mut() {
            let (marker, reached) = oneshot::channel();
            jobs.push(Job::Marker(marker));
            markers.push(reached);
        }
        let shared = self.shared.clone();
        Box::pin(async move {
            join_all(markers).await;
            if shared.has_relaxed_writes.load(SeqCst) {
                table::sync(&shared.lanes.database).await?;
            }
            Ok(())
        })
    }

    fn submit<T: Send + 'static>(
        &self,
        id: RecordId,
        row: RowId,
        job: impl FnOnce(Reply<T>) -> Job,
    ) -> StoreFuture<T> {
        let (reply, answer) = oneshot::channel();
        let mut rows = self.shared.rows();
        let has_task = rows.contains_key(&row);
        rows.entry(row).or_default().push(job(reply));
        drop(rows);
        if !has_task {
            self.shared.lanes.database.spawn(self.shared.clone().serve(self.keys.clone(), id, row));
        }
        Box::pin(async { answer.await.map_err(|_| stopped())? })
    }
}

/// Waits, so that a program's last writes are made before it exits.
impl Drop for Queue {
    fn drop(&mut self) {
        let is_busy = |rows: &mut HashMap<_, _>| !rows.is_empty();
        drop(self.shared.emptied.wait_timeout_while(self.shared.rows(), CLOSING_TIME, is_busy));
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, keys: Keys, id: RecordId, row: RowId) {
        while let Some(jobs) = self.next_turn(row) {
            let mut turn = Turn::new(&self.lanes, &keys, &id, row);
            for job in jobs {
                match job {
                    Job::Read(reply) => answer(reply, turn.read(), Duration::ZERO).await,
                    Job::Swap(write, reply) => {
                        answer(reply, turn.swap(&write), ABANDONED_FOR).await
                    }
                    Job::Marker(marker) => drop(marker),
                }
            }
        }
    }

    fn next_turn(&self, row: RowId) -> Option<Vec<Job>> {
        let mut rows = self.rows();
        let jobs = std::mem::take(rows.get_mut(&row)?);
        if !jobs.is_empty() {
            return Some(jobs);
        }
        rows.remove(&row);
        if rows.is_empty() {
            self.emptied.notify_all();
        }
        None
    }

    fn rows(&self) -> MutexGuard<'_, HashMap<RowId, Vec<Job>>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives `work` up when its caller has been gone for `grace`.
async fn answer<T>(
    mut reply: Reply<T>,
    work: impl Future<Output = Result<T, JournalError>>,
    grace: Duration,
) {
    let abandoned = async {
        reply.closed().await;
        sleep(grace).await;
    };
    tokio::select! {
        biased;
        result = work => drop(reply.send(result)),
        () = abandoned => {}
    }
}
