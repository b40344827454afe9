//! Jobs that wait, and committing them together.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;
use std::{mem, slice};

use super::database::Database;
use super::error::SqliteError;
use super::job::Job;
use super::lock::PATIENCE;
use super::tables::Access;
use crate::operation::JournalError;

const MAX_BATCH: usize = 1024;

/// In the order in which they were asked for.
#[derive(Default)]
pub(super) struct Jobs(VecDeque<Job>);

impl Jobs {
    pub(super) fn push(&mut self, job: Job) {
        self.0.push_back(job);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn all_ended_up_to(&self, moment: Instant) -> bool {
        self.0.iter().all(|job| job.asked > moment)
    }

    /// Does every job, but for those that must wait for another process.
    pub(super) fn run(&mut self, database: &mut Database) {
        let mut most = MAX_BATCH;
        while !self.0.is_empty() {
            let count = self.0.len().min(most);
            match run_together(database, &mut self.0.make_contiguous()[..count]) {
                Err(SqliteError::Locked) => {
                    self.answer_without_lock(database);
                    return self.fail_overdue();
                }
                // One body too large for the disk must not fail the calls beside it.
                Err(error) if count > 1 && error.may_be_one_job() => most = 1,
                committed => {
                    let committed = committed.map_err(JournalError::from);
                    self.0.drain(..count).for_each(|job| job.work.finish(committed.clone()));
                }
            }
        }
    }

    /// Reads need no write lock, and nor does a swap that finds another record than it expects.
    fn answer_without_lock(&mut self, database: &mut Database) {
        if self.0.iter().all(|job| job.needs_lock) {
            return;
        }
        let mut awaiting_a_write = HashSet::new();
        for mut job in mem::take(&mut self.0) {
            job.needs_lock |= job.writes.as_ref().is_some_and(|id| awaiting_a_write.contains(id));
            if !job.needs_lock {
                match run_with(database, Access::Read, slice::from_mut(&mut job)) {
                    Ok(false) => job.needs_lock = true,
                    Err(SqliteError::Locked) => {}
                    ended => {
                        job.work.finish(ended.map(drop).map_err(Into::into));
                        continue;
                    }
                }
            }
            awaiting_a_write.extend(job.writes.clone());
            self.0.push_back(job);
        }
    }

    fn fail_overdue(&mut self) {
        let overdue = self.0.iter().take_while(|job| job.asked.elapsed() >= PATIENCE).count();
        self.0.drain(..overdue).for_each(|job| job.work.finish(Err(SqliteError::Locked.into())));
    }
}

fn run_together(database: &mut Database, jobs: &mut [Job]) -> Result<(), SqliteError> {
    let access = jobs.iter().map(|job| job.access).max().unwrap_or(Access::Read);
    run_with(database, access, jobs).map(drop)
}

/// Says whether all are done.
fn run_with(
    database: &mut Database,
    access: Access,
    jobs: &mut [Job],
) -> Result<bool, SqliteError> {
    let mut done = true;
    database.transact(access, |tables| {
        for job in jobs {
            done &= job.work.run(tables)?;
        }
        Ok(())
    })?;
    Ok(done)
}
