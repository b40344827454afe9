//! What callers ask of the journal's thread.

use std::time::Instant;

use tokio::sync::oneshot;

use super::tables::{Access, Tables};
use crate::operation::{JournalError, RecordId};

pub(super) type Reply<T> = oneshot::Sender<Result<T, JournalError>>;

pub(super) enum Message {
    Job(Job),
    Flush(Reply<()>),
    Scrub(OnReader, Reply<()>),
    Close,
}

/// What a scrub does when a reader keeps the log from being emptied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OnReader {
    WaitThenFail,
    LeaveForLater,
}

/// Work on the tables, which shares a transaction with whatever else is waiting.
pub(super) struct Job {
    pub(super) access: Access,
    /// The record that it may write. Writes to one record are done in order.
    pub(super) writes: Option<RecordId>,
    pub(super) asked: Instant,
    /// Whether it is known that it cannot be answered without the write lock.
    pub(super) needs_lock: bool,
    pub(super) work: Box<dyn Work>,
}

pub(super) trait Work: Send {
    /// Says whether it is done, which without the write lock it may not be. It is run again if
    /// its transaction is rolled back.
    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<bool>;
    fn finish(self: Box<Self>, committed: Result<(), JournalError>);
}

impl Job {
    pub(super) fn new<F, T>(
        access: Access,
        writes: Option<RecordId>,
        run: F,
        reply: Reply<T>,
    ) -> Self
    where
        F: FnMut(&mut Tables<'_>) -> rusqlite::Result<Option<T>> + Send + 'static,
        T: Send + 'static,
    {
        let work = Box::new(Closure { run, output: None, reply });
        Self { access, writes, asked: Instant::now(), needs_lock: false, work }
    }
}

struct Closure<F, T> {
    run: F,
    output: Option<T>,
    reply: Reply<T>,
}

impl<F, T> Work for Closure<F, T>
where
    F: FnMut(&mut Tables<'_>) -> rusqlite::Result<Option<T>> + Send,
    T: Send,
{
    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<bool> {
        self.output = (self.run)(tables)?;
        Ok(self.output.is_some())
    }

    fn finish(self: Box<Self>, committed: Result<(), JournalError>) {
        let Self { output, reply, .. } = *self;
        // The caller may have stopped waiting.
        let _ = reply.send(committed.and_then(|()| output.ok_or_else(stopped)));
    }
}

pub(super) fn stopped() -> JournalError {
    JournalError::unacknowledged("the journal's thread has stopped")
}
