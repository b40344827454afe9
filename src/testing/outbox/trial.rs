//! Taking one row to its end, an attempt at a time, and keeping what its handler is to hear.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep};

use super::app::Queue;
use super::looks::Looks;
use super::trouble::Trouble;
use crate::testing::ServerFault::{Delay, LoseAck, LoseRequest};
use crate::testing::TestServer;
use crate::{
    Admin, BoxError, Client, ClientBuilder, Delivery, Finding, Operation, OperationState, Outbox,
    OutboxRow, Outcome, RetryPolicy, SqliteJournal, Worker,
};

/// So that a row is tried only when we say.
const LONG_WAIT: Duration = Duration::from_secs(60 * 60);
/// How long a dying worker's reply is held back, and how long its lease outlives it.
const MOMENT: Duration = Duration::from_millis(200);
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Trial {
    server: Arc<TestServer>,
    client: Client,
    outbox: Outbox,
    journal: Admin,
    looks: Looks,
    tell: UnboundedSender<Delivery>,
    told: UnboundedReceiver<Delivery>,
    _directory: TempDir,
}

impl Trial {
    pub(super) async fn start(
        server: Arc<TestServer>,
        client: ClientBuilder,
        queue: Queue,
    ) -> Result<Self, BoxError> {
        let (directory, looks) = (TempDir::new()?, Looks::default());
        let outbox = Outbox::sqlite(directory.path().join("app.db")).await?;
        let journal = SqliteJournal::open(directory.path().join("journal.db")).await?;
        let client = looks
            .watch(client, Arc::clone(&server))
            .journal(&journal)
            .retry(RetryPolicy::default().max_attempts(1))
            .quiet_period(Duration::ZERO)
            .configure_http(|http| http.no_proxy())
            .build()?;
        outbox.push(queue(&client)?).await?;

        let (journal, (tell, told)) = (Admin::new(journal), unbounded_channel());
        let trial =
            Self { server, client, outbox, journal, looks, tell, told, _directory: directory };
        match trial.row().await? {
            Some(row) if row.origin() == trial.server.url() => {
                row.reschedule(&trial.journal, Duration::ZERO).await?;
                Ok(trial)
            }
            _ => Err("the request is for another server; send it to `server.url()`".into()),
        }
    }

    pub(super) async fn finish(
        mut self,
        trouble: Trouble,
        ending: Outcome,
    ) -> Result<Vec<Delivery>, BoxError> {
        if ending == Outcome::NotApplied {
            self.server.ledger(|ledger| ledger.refusal = Some(StatusCode::BAD_REQUEST));
        }
        self.first_attempt(trouble, ending).await?;
        self.server.heal();
        self.looks.take_failure();
        self.healthy_attempts().await?;

        let deliveries: Vec<_> = std::iter::from_fn(|| self.told.try_recv().ok()).collect();
        let (effects, heard) = (self.server.effects(), deliveries.last().map(Delivery::outcome));
        if effects > 1 {
            Err(format!(
                "the request had {effects} effects: the server does not keep the contract"
            ))?
        }
        if heard != Some(ending) || (effects == 1) != (ending == Outcome::Applied) {
            let heard = heard.unwrap_or(Outcome::Unknown);
            Err(format!(
                "the request was to end {ending:?}, but had {effects} effects and ended {heard:?}: \
                 see the contract, and the server's answers"
            ))?
        }
        Ok(deliveries)
    }

    async fn first_attempt(&self, trouble: Trouble, ending: Outcome) -> Result<(), BoxError> {
        match trouble {
            Trouble::EarlyUnknown | Trouble::LateUnknown => return self.get_stuck(ending).await,
            Trouble::WorkerDiesAfterEffect => {
                self.server.script([Delay(MOMENT)]);
                return tokio::select! {
                    () = self.server.wait_for_requests(self.server.requests().len() + 1) => Ok(()),
                    ended = self.attempt(self.worker().lease(MOMENT)) => ended,
                };
            }
            Trouble::Server(fault) => self.server.script([fault]),
            Trouble::Search(fault) => self.server.script([LoseAck]).keep_failing(fault),
            _ => &self.server,
        };
        let (tell, dies) = (self.tell.clone(), trouble.repeats_the_ending());
        let worker = self.worker().on_outcome(async move |delivery| {
            tell.send(delivery)?;
            // To the row, a failed handler is the same as a death before the acknowledgement.
            if dies { Err("the worker died".into()) } else { Ok(()) }
        });
        self.attempt(worker).await
    }

    /// Has the handler told `Unknown`. A request with a key would only be sent again, so it is
    /// paused for one attempt.
    async fn get_stuck(&self, ending: Outcome) -> Result<(), BoxError> {
        self.server.script([if ending == Outcome::Applied { LoseAck } else { LoseRequest }]);
        self.looks.mute(true);
        self.attempt(self.worker()).await?;
        let row = self.row().await?.ok_or("the row ended without a reply")?;
        let operation = row.operation(&self.journal).await?.ok_or("the request was not sent")?;
        self.journal.set_paused(&operation.id, true).await?;
        self.attempt(self.worker()).await?;
        self.looks.mute(false);
        Ok(self.journal.set_paused(&operation.id, false).await?)
    }

    async fn healthy_attempts(&self) -> Result<(), BoxError> {
        let started = Instant::now();
        loop {
            self.attempt(self.worker()).await?;
            let Some(row) = self.row().await? else { return Ok(()) };
            if started.elapsed() > PATIENCE {
                Err(format!("the row never ends: {}", row.reason().unwrap_or("it is not sent")))?
            }
            self.resolve_if_stuck(&row).await?;
            sleep(BETWEEN_ATTEMPTS).await;
        }
    }

    async fn resolve_if_stuck(&self, row: &OutboxRow) -> Result<(), BoxError> {
        let failure = self.looks.take_failure();
        let operation = row.operation(&self.journal).await?;
        // A row that is still queued has been kept back by a dead worker's lease.
        let is_stuck =
            |it: &Operation| it.obstacle().is_some() && row.state() != OperationState::Queued;
        let Some(operation) = operation.filter(is_stuck) else { return Ok(()) };
        if let Some(why) = failure {
            Err(format!("the look-up {why}, though the server was healthy by then"))?
        }
        let finding = match self.server.ledger(|ledger| ledger.last_answer.clone()) {
            Some(answer) => Finding::applied_with("a person found it", answer),
            None => Finding::not_applied("a person found nothing"),
        };
        Ok(row.resolve(&self.journal, Some(operation.revision()), finding).await?)
    }

    fn worker(&self) -> Worker {
        let tell = self.tell.clone();
        let worker = self.client.worker(self.outbox.clone()).all_scopes().schedule([LONG_WAIT]);
        worker.on_outcome(async move |delivery| Ok(tell.send(delivery)?))
    }

    async fn attempt(&self, worker: Worker) -> Result<(), BoxError> {
        if let Some(row) = self.row().await? {
            row.retry(&self.journal).await?;
            worker.drain().await?;
        }
        Ok(self.looks.check_truth()?)
    }

    async fn row(&self) -> Result<Option<OutboxRow>, BoxError> {
        Ok(self.outbox.rows().next().await.transpose()?)
    }
}
