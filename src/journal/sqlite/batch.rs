//! Work on the tables that waits for the journal's thread, and committing it together.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;
use std::{mem, slice};

use tokio::sync::oneshot;

use super::database::Database;
use super::error::SqliteError;
use super::lock::LOCK_TIMEOUT;
use super::tables::{Access, Tables, TaskError};
use crate::operation::{JournalError, RecordId};

const MAX_BATCH: usize = 1024;

pub(super) type Reply<T> = oneshot::Sender<Result<T, JournalError>>;

pub(super) struct Task {
    access: Access,
    /// The record that it may write. Writes to one record are done in order.
    writes: Option<RecordId>,
    asked: Instant,
    /// Whether it is known that it cannot be answered without the write lock.
    needs_lock: bool,
    work: Box<dyn Work>,
}

impl Task {
    /// `run` is run again if its transaction is rolled back.
    pub(super) fn new<T: Send + 'static>(
        access: Access,
        writes: Option<RecordId>,
        run: impl Fn(&mut Tables<'_>) -> Result<T, TaskError> + Send + 'static,
        reply: Reply<T>,
    ) -> Self {
        let work = Box::new(Closure { run, output: None, reply });
        Self { access, writes, asked: Instant::now(), needs_lock: false, work }
    }
}

trait Work: Send {
    /// Says whether it is done, which without the write lock it may not be.
    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<bool>;
    fn finish(self: Box<Self>, committed: Result<(), JournalError>);
}

struct Closure<F, T> {
    run: F,
    output: Option<Result<T, JournalError>>,
    reply: Reply<T>,
}

impl<F: Fn(&mut Tables<'_>) -> Result<T, TaskError> + Send, T: Send> Work for Closure<F, T> {
    fn run(&mut self, tables: &mut Tables<'_>) -> rusqlite::Result<bool> {
        self.output = match (self.run)(tables) {
            Ok(output) => Some(Ok(output)),
            Err(TaskError::Refused(error)) => Some(Err(error)),
            Err(TaskError::NeedsLock) => None,
            Err(TaskError::Failed(error)) => return Err(error),
        };
        Ok(self.output.is_some())
    }

    fn finish(self: Box<Self>, committed: Result<(), JournalError>) {
        let Self { output, reply, .. } = *self;
        if let Some(output) = committed.err().map(Err).or(output) {
            // The caller may have stopped waiting.
            let _ = reply.send(output);
        }
    }
}

/// In the order in which they were asked for.
#[derive(Default)]
pub(super) struct Tasks(pub(super) VecDeque<Task>);

impl Tasks {
    pub(super) fn all_ended_up_to(&self, moment: Instant) -> bool {
        self.0.iter().all(|task| task.asked > moment)
    }

    /// Does every task, but for those that must wait for another process.
    pub(super) fn run(&mut self, database: &mut Database) {
        let mut most = MAX_BATCH;
        while !self.0.is_empty() {
            let count = self.0.len().min(most);
            let batch = &mut self.0.make_contiguous()[..count];
            let access = batch.iter().map(|task| task.access).max().unwrap_or(Access::Read);
            match run_together(database, access, batch) {
                Err(SqliteError::Locked) => {
                    self.answer_without_lock(database);
                    let overdue =
                        self.0.iter().take_while(|task| task.asked.elapsed() >= LOCK_TIMEOUT);
                    return self.finish(overdue.count(), Err(SqliteError::Locked));
                }
                // One body too large for the disk must not fail the calls beside it.
                Err(SqliteError::Driver(_)) if count > 1 => most = 1,
                committed => self.finish(count, committed.map(drop)),
            }
        }
    }

    fn finish(&mut self, count: usize, committed: Result<(), SqliteError>) {
        let committed = committed.map_err(JournalError::from);
        self.0.drain(..count).for_each(|task| task.work.finish(committed.clone()));
    }

    /// Reads need no write lock, and nor does a swap that finds another record than it expects.
    fn answer_without_lock(&mut self, database: &mut Database) {
        if self.0.iter().all(|task| task.needs_lock) {
            return;
        }
        let mut awaiting_a_write = HashSet::new();
        for mut task in mem::take(&mut self.0) {
            task.needs_lock |= task.writes.as_ref().is_some_and(|id| awaiting_a_write.contains(id));
            if !task.needs_lock {
                match run_together(database, Access::Read, slice::from_mut(&mut task)) {
                    Ok(false) => task.needs_lock = true,
                    Err(SqliteError::Locked) => {}
                    ended => {
                        task.work.finish(ended.map(drop).map_err(Into::into));
                        continue;
                    }
                }
            }
            awaiting_a_write.extend(task.writes.clone());
            self.0.push_back(task);
        }
    }
}

/// Says whether all are done.
fn run_together(
    database: &mut Database,
    access: Access,
    tasks: &mut [Task],
) -> Result<bool, SqliteError> {
    database.transact(access, |tables| {
        tasks.iter_mut().try_fold(true, |done, task| Ok(task.work.run(tables)? && done))
    })
}
