//! Scrubs that wait: for earlier writes, for the write lock, and then for readers to end.

use std::time::{Duration, Instant};

use super::batches::Jobs;
use super::database::Database;
use super::error::SqliteError;
use super::job::{OnReader, Reply};
use super::lock::PATIENCE;
use crate::operation::JournalError;

/// Enough for the brief reads of other onceward processes.
const BRIEF_READ: Duration = Duration::from_millis(250);
/// A try at emptying the log may sync, so other work runs between tries.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Scrubs {
    waiting: Vec<Scrub>,
    paused_until: Option<Instant>,
}

struct Scrub {
    on_reader: OnReader,
    asked: Instant,
    /// When the tables were clean. Only the log is left then.
    rewritten: Option<Instant>,
    reply: Reply<()>,
}

impl Scrubs {
    pub(super) fn push(&mut self, on_reader: OnReader, reply: Reply<()>) {
        self.waiting.push(Scrub { on_reader, asked: Instant::now(), rewritten: None, reply });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// One try serves all that are due.
    pub(super) fn run(&mut self, database: &mut Database, jobs: &Jobs) {
        let due = self.waiting.iter().take_while(|it| jobs.all_ended_up_to(it.asked)).count();
        if due == 0 || self.paused_until.is_some_and(|until| Instant::now() < until) {
            return;
        }
        let mut due: Vec<_> = self.waiting.drain(..due).collect();
        let tried = try_once(database, &mut due);
        let blocked_by_reader = matches!(tried, Err(SqliteError::LogInUse));
        let blocked = blocked_by_reader || matches!(tried, Err(SqliteError::Locked));
        self.paused_until = blocked_by_reader.then(|| Instant::now() + PAUSE);

        let tried = tried.map_err(JournalError::from);
        let mut again = Vec::new();
        for scrub in due {
            if blocked_by_reader && scrub.may_be_left() {
                let _ = scrub.reply.send(Ok(()));
            } else if blocked && scrub.asked.elapsed() < PATIENCE {
                again.push(scrub);
            } else {
                let _ = scrub.reply.send(tried.clone());
            }
        }
        self.waiting.splice(..0, again);
    }
}

impl Scrub {
    fn may_be_left(&self) -> bool {
        self.on_reader == OnReader::LeaveForLater
            && (self.rewritten.is_some_and(|since| since.elapsed() >= BRIEF_READ)
                || self.asked.elapsed() >= PATIENCE)
    }
}

fn try_once(database: &mut Database, scrubs: &mut [Scrub]) -> Result<(), SqliteError> {
    if scrubs.iter().any(|scrub| scrub.rewritten.is_none()) {
        database.rewrite_pending()?;
        for scrub in scrubs {
            scrub.rewritten.get_or_insert_with(Instant::now);
        }
    }
    database.empty_log()
}
