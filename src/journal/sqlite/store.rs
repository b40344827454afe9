//! The store: it hands work to the journal's thread. Records are encoded and decoded here, on the
//! callers' threads, to spare that one.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io, thread};

use tokio::sync::oneshot;

use super::database::Database;
use super::error::SqliteError;
use super::job::{Job, Message, OnReader, Reply, stopped};
use super::open::IfMissing;
use super::tables::{Access, SwappedRow, Tables};
use super::worker::Worker;
use crate::crypto::Keys;
use crate::journal::store::{
    Cursor, Filter, Page, Prune, Pruned, StoreFuture, Swap, Swapped, Tally,
};
use crate::journal::{Durability, Store, row};
use crate::operation::{JournalError, RecordId, Snapshot};

/// The longest that a drop waits for a slow disk. The thread then goes on without it.
const CLOSING_TIME: Duration = Duration::from_secs(5);

pub(super) struct SqliteStore {
    path: PathBuf,
    pub(super) keys: Keys,
    found_sealed: bool,
    queue: Sender<Message>,
    /// Disconnects when a drop need wait no longer.
    closed: Mutex<Receiver<()>>,
}

impl SqliteStore {
    /// `path` is absolute.
    pub(super) async fn start(path: PathBuf, if_missing: IfMissing) -> Result<Self, SqliteError> {
        let (queue, messages) = mpsc::channel();
        let (closing, closed) = mpsc::channel();
        let (report, opened) = oneshot::channel();
        let file = path.clone();
        thread::Builder::new().name("onceward-journal".into()).spawn(
            move || match Database::open(&file, if_missing) {
                Err(error) => drop(report.send(Err(error))),
                Ok(database) => {
                    let _ = report.send(Ok(()));
                    Worker::new(database).serve(&messages, closing);
                }
            },
        )?;
        opened.await.map_err(io::Error::other)??;
        let (keys, closed) = (Keys::default(), Mutex::new(closed));
        let mut store = Self { path, keys, found_sealed: false, queue, closed };
        let sealed = store.submit(Access::Read, None, |it| it.latest_are_sealed().map(Some));
        // A damaged table is for the call that needs it to report.
        store.found_sealed = sealed.await.unwrap_or(false);
        Ok(store)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Queues the message at once, so it is acted on even if the future is dropped.
    fn ask<T, M: FnOnce(Reply<T>) -> Message>(
        &self,
        message: M,
    ) -> impl Future<Output = Result<T, JournalError>> + use<T, M> {
        let (reply, answer) = oneshot::channel();
        let _ = self.queue.send(message(reply));
        async { answer.await.map_err(|_| stopped())? }
    }

    fn submit<F, T>(
        &self,
        access: Access,
        writes: Option<RecordId>,
        run: F,
    ) -> impl Future<Output = Result<T, JournalError>> + use<F, T>
    where
        F: FnMut(&mut Tables<'_>) -> rusqlite::Result<Option<T>> + Send + 'static,
        T: Send + 'static,
    {
        self.ask(move |reply| Message::Job(Job::new(access, writes, run, reply)))
    }
}

impl Store for SqliteStore {
    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        let (id, keys) = (id.clone(), self.keys());
        let row = self.submit(Access::Read, None, move |tables| tables.read(&id).map(Some));
        Box::pin(async move { row.await?.map(|row| row::decode(&keys, row)).transpose() })
    }

    fn swap(&self, swap: Swap) -> StoreFuture<Swapped> {
        let encoded = match row::encode(&self.keys, &swap.id, swap.new.as_ref()) {
            Ok(encoded) => encoded,
            Err(error) => return Box::pin(ready(Err(error))),
        };
        let (access, id, keys) = (Access::Write(swap.durability), swap.id.clone(), self.keys());
        let swapped = self.submit(access, Some(id), move |tables| tables.swap(&swap, &encoded));
        Box::pin(async move {
            Ok(match swapped.await? {
                SwappedRow::Done(written) => Swapped::Done(written),
                SwappedRow::Lost(current) => {
                    Swapped::Lost(current.map(|row| row::decode(&keys, row)).transpose()?)
                }
            })
        })
    }

    fn list(&self, filter: &Filter, after: Cursor) -> StoreFuture<Page> {
        let (filter, for_sql, keys) = (filter.clone(), filter.clone(), self.keys());
        let step =
            self.submit(Access::Read, None, move |tables| tables.list(&for_sql, after).map(Some));
        Box::pin(async move {
            let (rows, next) = step.await?;
            let listed = rows.into_iter().filter_map(|row| row::listed(&keys, &filter, row));
            Ok(Page { records: listed.collect(), next })
        })
    }

    fn tally(&self) -> StoreFuture<Tally> {
        Box::pin(self.submit(Access::Read, None, |tables| tables.tally().map(Some)))
    }

    fn prune(&self, prune: Prune, after: Cursor) -> StoreFuture<Pruned> {
        let access = Access::Write(Durability::Relaxed);
        Box::pin(self.submit(access, None, move |tables| tables.prune(prune, after)))
    }

    fn scrub(&self) -> StoreFuture<()> {
        Box::pin(self.ask(|reply| Message::Scrub(OnReader::WaitThenFail, reply)))
    }

    fn keys(&self) -> Keys {
        self.keys.clone()
    }

    fn was_found_sealed(&self) -> bool {
        self.found_sealed
    }

    fn try_scrub(&self) -> StoreFuture<()> {
        Box::pin(self.ask(|reply| Message::Scrub(OnReader::LeaveForLater, reply)))
    }

    fn flush(&self) -> StoreFuture<()> {
        Box::pin(self.ask(Message::Flush))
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
        self.path.fmt(f)
    }
}
