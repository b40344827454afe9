//! The one thread that touches a journal's files. It never blocks on a lock: what needs one is
//! tried again shortly, and other work goes on meanwhile.

use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::batches::Jobs;
use super::database::Database;
use super::job::{Message, OnReader, Reply};
use super::lock::POLL;
use super::scrubs::Scrubs;

/// How long a drop waits for another process to let go of the lock.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    database: Database,
    jobs: Jobs,
    flushes: Vec<(Instant, Reply<()>)>,
    scrubs: Scrubs,
}

impl Worker {
    pub(super) fn new(database: Database) -> Self {
        Self { database, jobs: Jobs::default(), flushes: Vec::new(), scrubs: Scrubs::default() }
    }

    /// Whoever drops the journal waits until `closing` is dropped.
    pub(super) fn serve(mut self, messages: &Receiver<Message>, closing: Sender<()>) {
        while self.receive(messages) {
            self.work();
        }
        let (mut closing, since) = (Some(closing), Instant::now());
        let mut finish = |worker: &mut Self| {
            worker.work();
            while !worker.is_idle() {
                closing.take_if(|_| since.elapsed() >= GRACE);
                thread::sleep(POLL);
                worker.work();
            }
        };
        finish(&mut self);
        if self.database.needs_scrub() {
            let (reply, mut scrubbed) = oneshot::channel();
            self.scrubs.push(OnReader::LeaveForLater, reply);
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
                Message::Job(job) => self.jobs.push(job),
                Message::Flush(reply) => self.flushes.push((Instant::now(), reply)),
                Message::Scrub(on_reader, reply) => self.scrubs.push(on_reader, reply),
                Message::Close => return false,
            }
        }
        true
    }

    fn work(&mut self) {
        self.jobs.run(&mut self.database);
        let due = self.flushes.extract_if(.., |(asked, _)| self.jobs.all_ended_up_to(*asked));
        for (_, reply) in due {
            let _ = reply.send(self.database.flush().map_err(Into::into));
        }
        self.scrubs.run(&mut self.database, &self.jobs);
    }

    /// A flush waits only for jobs.
    fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.scrubs.is_empty()
    }
}
