//! Work in the order in which it was asked for, row by row. A row that is stuck holds up only its
//! own queue.

use std::collections::HashMap;
use std::future::ready;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::access::{Batchers, RowAccess, stopped};
use super::table::{self, RowId, Write};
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

enum Task {
    Read(Reply<Option<Snapshot>>),
    Swap(Arc<Write>, Reply<Swapped>),
    /// Dropped when the tasks before it have ended.
    Marker(oneshot::Sender<()>),
}

pub(super) struct Queue {
    shared: Arc<Shared>,
    pub(super) keys: Keys,
}

struct Shared {
    batchers: Batchers,
    /// The tasks that wait for each row. A row is here for as long as it is being served.
    rows: Mutex<HashMap<RowId, Vec<Task>>>,
    emptied: Condvar,
    has_relaxed_writes: AtomicBool,
}

impl Queue {
    pub(super) fn new(database: &Database) -> Self {
        let shared = Arc::new(Shared {
            batchers: Batchers::start(database),
            rows: Mutex::default(),
            emptied: Condvar::new(),
            has_relaxed_writes: AtomicBool::new(false),
        });
        Self { shared, keys: Keys::default() }
    }

    pub(super) fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        self.submit(id.clone(), RowId::of(id), Task::Read)
    }

    pub(super) fn swap(&self, swap: Swap) -> StoreFuture<Swapped> {
        let write = match Write::new(&self.keys, swap) {
            Ok(write) => Arc::new(write),
            Err(error) => return Box::pin(ready(Err(error))),
        };
        if write.swap.durability == Durability::Relaxed {
            self.shared.has_relaxed_writes.store(true, SeqCst);
        }
        self.submit(write.swap.id.clone(), write.row, |reply| Task::Swap(write, reply))
    }

    pub(super) fn flush(&self) -> StoreFuture<()> {
        let mut markers = Vec::new();
        for tasks in self.shared.rows().values_mut() {
            let (marker, reached) = oneshot::channel();
            tasks.push(Task::Marker(marker));
            markers.push(reached);
        }
        let shared = self.shared.clone();
        Box::pin(async move {
            join_all(markers).await;
            if shared.has_relaxed_writes.load(SeqCst) {
                table::sync(&shared.batchers.database).await?;
            }
            Ok(())
        })
    }

    fn submit<T: Send + 'static>(
        &self,
        id: RecordId,
        row: RowId,
        task: impl FnOnce(Reply<T>) -> Task,
    ) -> StoreFuture<T> {
        let (reply, answer) = oneshot::channel();
        let mut rows = self.shared.rows();
        let is_served = rows.contains_key(&row);
        rows.entry(row).or_default().push(task(reply));
        drop(rows);
        if !is_served {
            self.shared.batchers.database.spawn(self.shared.clone().serve(
                self.keys.clone(),
                id,
                row,
            ));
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
        while let Some(tasks) = self.take_waiting(row) {
            let mut access = RowAccess::new(&self.batchers, &keys, &id, row);
            for task in tasks {
                match task {
                    Task::Read(reply) => answer(reply, pin!(access.read()), Duration::ZERO).await,
                    Task::Swap(write, reply) => {
                        answer(reply, pin!(access.swap(&write)), ABANDONED_FOR).await
                    }
                    Task::Marker(marker) => drop(marker),
                }
            }
        }
    }

    fn take_waiting(&self, row: RowId) -> Option<Vec<Task>> {
        let mut rows = self.rows();
        let tasks = std::mem::take(rows.get_mut(&row)?);
        if !tasks.is_empty() {
            return Some(tasks);
        }
        rows.remove(&row);
        if rows.is_empty() {
            self.emptied.notify_all();
        }
        None
    }

    fn rows(&self) -> MutexGuard<'_, HashMap<RowId, Vec<Task>>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives `work` up when its caller has been gone for `grace`.
async fn answer<T>(
    mut reply: Reply<T>,
    work: Pin<&mut impl Future<Output = Result<T, JournalError>>>,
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
