//! The store: it hands work to the journal's thread. Records are encoded and decoded here, on the
//! callers' threads, to spare that one.

use std::future::ready;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io, thread};

use tokio::sync::oneshot;

use super::batch::{Reply, Task};
use super::database::{Database, Metadata};
use super::error::SqliteError;
use super::tables::{Access, Tables, TaskError};
use super::thread::{JournalThread, Maintenance, Message};
use crate::crypto::Keys;
use crate::db::Opening;
use crate::journal::store::{
    Cursor, Filter, Page, Prune, Pruned, StoreFuture, Swap, Swapped, Tally,
};
use crate::journal::{Durability, JournalId, Store, row};
use crate::operation::{JournalError, RecordId, Snapshot};

/// The longest that a drop waits for a slow disk. The thread then goes on without it.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(super) struct SqliteStore {
    pub(super) metadata: Metadata,
    pub(super) keys: Keys,
    queue: Sender<Message>,
    /// Disconnects when a drop need wait no longer.
    closed: Mutex<Receiver<()>>,
}

impl SqliteStore {
    pub(super) async fn start(path: PathBuf, opening: Opening) -> Result<Self, SqliteError> {
        let (queue, messages) = mpsc::channel();
        let (closing, closed) = mpsc::channel();
        let (report, opened) = oneshot::channel();
        let run = move || match Database::open(&path, &opening) {
            Err(error) => drop(report.send(Err(error))),
            Ok(database) => {
                let _ = report.send(Ok(database.metadata.clone()));
                JournalThread::new(database).serve(&messages, closing);
            }
        };
        thread::Builder::new().name("onceward-journal".into()).spawn(run)?;
        let metadata = opened.await.map_err(io::Error::other)??;
        Ok(Self { metadata, keys: Keys::default(), queue, closed: Mutex::new(closed) })
    }

    /// Queues the message at once, so it is acted on even if the future is dropped.
    fn ask<T: Send + 'static>(&self, message: impl FnOnce(Reply<T>) -> Message) -> StoreFuture<T> {
        let (reply, answer) = oneshot::channel();
        let _ = self.queue.send(message(reply));
        let stopped = |_| JournalError::unacknowledged("the journal's thread has stopped");
        Box::pin(async move { answer.await.map_err(stopped)? })
    }

    fn select<T: Send + 'static>(
        &self,
        run: impl Fn(&mut Tables<'_>) -> Result<T, TaskError> + Send + 'static,
    ) -> StoreFuture<T> {
        self.ask(|reply| Message::Task(Task::new(Access::Read, None, run, reply)))
    }

    fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        record: Option<RecordId>,
        run: impl Fn(&mut Tables<'_>, &Keys) -> Result<T, TaskError> + Send + 'static,
    ) -> StoreFuture<T> {
        let (access, keys) = (Access::Write(durability), self.keys());
        self.ask(|reply| Message::Task(Task::new(access, record, move |it| run(it, &keys), reply)))
    }
}

impl Store for SqliteStore {
    fn id(&self) -> JournalId {
        self.metadata.id
    }

    fn facts(&self) -> StoreFuture<Vec<String>> {
        self.select(|tables| tables.facts())
    }

    fn add_fact(&self, fact: String) -> StoreFuture<()> {
        self.write(Durability::Synced, None, move |tables, keys| tables.add_fact(keys, &fact))
    }

    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        let (id, keys) = (id.clone(), self.keys());
        let row = self.select(move |tables| tables.read(&id));
        Box::pin(async move { row.await?.map(|row| row::decode(&keys, row)).transpose() })
    }

    fn swap(&self, swap: Swap) -> StoreFuture<Swapped> {
        let encoded = match row::encode(&self.keys, &swap) {
            Ok(encoded) => encoded,
            Err(error) => return Box::pin(ready(Err(error))),
        };
        let (durability, id, keys) = (swap.durability, Some(swap.id.clone()), self.keys());
        let swapped = self.write(durability, id, move |it, keys| it.swap(keys, &swap, &encoded));
        Box::pin(async move {
            Ok(match swapped.await? {
                Swapped::Done(written) => Swapped::Done(written),
                Swapped::Lost(current) => {
                    Swapped::Lost(current.map(|row| row::decode(&keys, row)).transpose()?)
                }
            })
        })
    }

    fn list(&self, filter: &Filter, after: Cursor) -> StoreFuture<Page> {
        let (filter, for_sql, keys) = (filter.clone(), filter.clone(), self.keys());
        let rows = self.select(move |tables| tables.list(&for_sql, after));
        Box::pin(async move { Ok(row::page(&keys, &filter, rows.await?)) })
    }

    fn tally(&self) -> StoreFuture<Tally> {
        self.select(|tables| tables.tally())
    }

    fn prune(&self, prune: Prune, after: Cursor) -> StoreFuture<Pruned> {
        self.write(Durability::Relaxed, None, move |tables, keys| tables.prune(keys, prune, after))
    }

    fn scrub(&self) -> StoreFuture<()> {
        self.ask(|reply| Message::Maintenance(Maintenance::Scrub, reply))
    }

    fn keys(&self) -> Keys {
        self.keys.clone()
    }

    fn was_found_sealed(&self) -> bool {
        self.metadata.sealed
    }

    #[cfg(feature = "encryption")]
    fn unmark_sealed(&self) -> StoreFuture<()> {
        self.write(Durability::Synced, None, |tables, keys| tables.unmark_sealed(keys))
    }

    fn try_scrub(&self) -> StoreFuture<()> {
        self.ask(|reply| Message::Maintenance(Maintenance::TryScrub, reply))
    }

    fn flush(&self) -> StoreFuture<()> {
        self.ask(|reply| Message::Maintenance(Maintenance::Flush, reply))
    }
}

/// Waits, so that a program's last writes are made and its files are scrubbed before it exits.
impl Drop for SqliteStore {
    fn drop(&mut self) {
        let _ = self.queue.send(Message::Close);
        let closed = self.closed.get_mut().unwrap_or_else(PoisonError::into_inner);
        let _ = closed.recv_timeout(CLOSING_TIME);
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.path.fmt(f)
    }
}
