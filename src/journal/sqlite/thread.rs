//! The one thread that touches a journal's files. It never blocks on a lock: what needs one is
//! tried again shortly, and other work goes on meanwhile.

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use tokio::sync::oneshot;

use super::batch::{Reply, Task, Tasks};
use super::database::Database;
use super::error::SqliteError;
use super::lock::{LOCK_TIMEOUT, POLL};

/// How long a drop waits for another process to let go of the lock.
const GRACE: Duration = Duration::from_secs(1);
/// Enough for the brief reads of other onceward processes.
const BRIEF_READ: Duration = Duration::from_millis(250);
/// A try at emptying the log may sync, so other work runs between tries.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) enum Message {
    Task(Task),
    Maintenance(Maintenance, Reply<()>),
    Close,
}

/// Work on the files, which waits for the tasks before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Maintenance {
    Flush,
    /// Empties the log, which holds old copies of pages.
    Scrub,
    /// The same, unless a long read is in the way.
    TryScrub,
}

struct Waiting {
    kind: Maintenance,
    asked: Instant,
    reply: Reply<()>,
    blocked_by_reader: Option<Instant>,
}

pub(super) struct JournalThread {
    database: Database,
    tasks: Tasks,
    maintenance: Vec<Waiting>,
    next_scrub: Instant,
}

impl JournalThread {
    pub(super) fn new(database: Database) -> Self {
        Self {
            database,
            tasks: Tasks::default(),
            maintenance: Vec::new(),
            next_scrub: Instant::now(),
        }
    }

    /// Whoever drops the journal waits until `closing` is dropped.
    pub(super) fn serve(mut self, messages: &Receiver<Message>, closing: Sender<()>) {
        while self.receive(messages) {
            self.work();
        }
        let (mut closing, since) = (Some(closing), Instant::now());
        let mut finish = |journal: &mut Self| {
            journal.work();
            while !journal.is_idle() {
                closing.take_if(|_| since.elapsed() >= GRACE);
                thread::sleep(POLL);
                journal.work();
            }
        };
        finish(&mut self);
        if self.database.needs_scrub {
            let (reply, mut scrubbed) = oneshot::channel();
            self.add(Maintenance::TryScrub, reply);
            finish(&mut self);
            if let Ok(Err(error)) = scrubbed.try_recv() {
                tracing::warn!(%error, "could not scrub the journal as it closed");
            }
        }
        self.database.close();
    }

    /// Takes all that has arrived. Says whether the journal is still open.
    fn receive(&mut self, messages: &Receiver<Message>) -> bool {
        let first = if self.is_idle() {
            Some(messages.recv().unwrap_or(Message::Close))
        } else {
            messages.recv_timeout(POLL).ok()
        };
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::Task(task) => self.tasks.0.push_back(task),
                Message::Maintenance(kind, reply) => self.add(kind, reply),
                Message::Close => return false,
            }
        }
        true
    }

    fn add(&mut self, kind: Maintenance, reply: Reply<()>) {
        self.maintenance.push(Waiting {
            kind,
            asked: Instant::now(),
            reply,
            blocked_by_reader: None,
        });
    }

    fn work(&mut self) {
        self.tasks.run(&mut self.database);
        for mut waiting in mem::take(&mut self.maintenance) {
            match self.try_maintenance(&mut waiting) {
                Some(done) => drop(waiting.reply.send(done.map_err(Into::into))),
                None => self.maintenance.push(waiting),
            }
        }
    }

    /// `None` if it must wait.
    fn try_maintenance(&mut self, waiting: &mut Waiting) -> Option<Result<(), SqliteError>> {
        if !self.tasks.all_ended_up_to(waiting.asked) {
            return None;
        }
        if waiting.kind == Maintenance::Flush {
            return Some(self.database.flush());
        }
        let is_overdue = waiting.asked.elapsed() >= LOCK_TIMEOUT;
        if Instant::now() < self.next_scrub && !is_overdue {
            return None;
        }
        match self.database.empty_log() {
            Err(SqliteError::LogInUse) => {
                self.next_scrub = Instant::now() + PAUSE;
                let blocked = waiting.blocked_by_reader.get_or_insert_with(Instant::now).elapsed();
                match waiting.kind {
                    Maintenance::TryScrub if is_overdue || blocked >= BRIEF_READ => Some(Ok(())),
                    _ => is_overdue.then_some(Err(SqliteError::LogInUse)),
                }
            }
            Err(SqliteError::Locked) if !is_overdue => None,
            done => Some(done),
        }
    }

    fn is_idle(&self) -> bool {
        self.tasks.0.is_empty() && self.maintenance.is_empty()
    }
}
