//! The running system, and the broker that feeds it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use onceward::{Admin, Journal, PostgresJournal, SqliteJournal};
use tempfile::TempDir;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::audit::Report;
use crate::network::{Link, Network};
use crate::programs::{Action, Charge, Consumer, Message, Server, queue_consumer};
use crate::support::clients::{self, fast};
use crate::support::postgres::Cluster;

pub const CONSUMERS: usize = 4;
/// How many jobs the broker has out at once.
pub const WINDOW: usize = 64;
const REDELIVERY_DELAY: Duration = Duration::from_millis(250);
/// Longer than a consumer's waits between attempts, so that some calls never get through.
const SERVER_DOWNTIME: Duration = Duration::from_millis(700);
/// Only a fleet that is stuck takes this long over one message.
pub const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// A message, and the consumers that get it at the same moment.
pub type Job<'a> = (&'a Message, Vec<usize>);

#[derive(Debug, Clone, Copy)]
pub enum Strike {
    Consumer(usize),
    Server,
    Database,
}

pub struct Fleet {
    pub network: Network,
    pub reports: RefCell<Vec<Report>>,
    /// How many deliveries ended with their consumer's death.
    pub cut_short: Cell<usize>,
    /// Each is `None` while it is down.
    consumers: [watch::Sender<Option<Rc<Consumer>>>; CONSUMERS],
    server: Cell<Option<(Server, Link)>>,
    journal: String,
    cluster: Option<Arc<Cluster>>,
    directory: TempDir,
}

impl Fleet {
    /// Without a cluster, the journal is in SQLite.
    pub async fn start(network: Network, cluster: Option<Cluster>) -> Self {
        let directory = TempDir::new().unwrap();
        let file = || directory.path().join("journal.db").display().to_string();
        let fleet = Self {
            network,
            reports: RefCell::default(),
            cut_short: Cell::default(),
            consumers: Default::default(),
            server: Cell::default(),
            journal: cluster.as_ref().map_or_else(file, Cluster::url),
            cluster: cluster.map(Arc::new),
            directory,
        };
        fleet.start_server().await;
        join_all((0..CONSUMERS).map(|n| fleet.start_consumer(n))).await;
        fleet
    }

    pub fn state(&self, consumer: usize) -> PathBuf {
        self.directory.path().join(format!("consumer-{consumer}.db"))
    }

    pub async fn start_consumer(&self, n: usize) {
        let command = queue_consumer(&self.network.url(), &self.journal, &self.state(n));
        self.consumers[n].send_replace(Some(Rc::new(Consumer::start(command).await)));
    }

    pub async fn kill_consumer(&self, n: usize) {
        self.consumers[n].send_replace(None).unwrap().kill().await;
    }

    async fn start_server(&self) {
        let server = Server::start(self.directory.path(), &[]).await;
        let link = self.network.link_to(server.address);
        self.server.set(Some((server, link)));
    }

    /// `strikes` are by the number of the job that sets them off. The other jobs go on meanwhile.
    pub async fn work_through(&self, jobs: &[Job<'_>], strikes: &HashMap<usize, Strike>) {
        // A consumer that starts while the database is down would rightly give up.
        let one_at_a_time = Mutex::new(());
        let work = async |(number, (message, consumers)): (usize, &Job<'_>)| {
            let deliveries = consumers.iter().map(|&n| self.deliver_until_done(message, n));
            tokio::join!(join_all(deliveries), async {
                if let Some(&strike) = strikes.get(&number) {
                    let _turn = one_at_a_time.lock().await;
                    self.strike(strike).await;
                }
            });
        };
        stream::iter(jobs).enumerate().for_each_concurrent(WINDOW, work).await;
    }

    async fn strike(&self, strike: Strike) {
        match strike {
            Strike::Consumer(n) => {
                self.kill_consumer(n).await;
                self.start_consumer(n).await;
            }
            Strike::Server => {
                let (server, link) = self.server.take().unwrap();
                drop(link);
                server.kill().await;
                sleep(SERVER_DOWNTIME).await;
                self.start_server().await;
            }
            Strike::Database => {
                let cluster = self.cluster.clone().unwrap();
                let restart = move || {
                    cluster.crash();
                    cluster.start();
                };
                spawn_blocking(restart).await.unwrap();
            }
        }
    }

    /// A stranded message is left to recovery once a request for it has gone out.
    pub async fn deliver_until_done(&self, message: &Message, consumer: usize) {
        let is_left = || {
            let traffic = self.network.traffic();
            traffic.stranded.contains_key(&message.order)
                && traffic.requested.contains(&message.order)
        };
        let deliveries = async {
            loop {
                match self.deliver(message, consumer).await {
                    Some(Action::Ack | Action::DeadLetter) => break,
                    Some(Action::Redeliver) if is_left() => break,
                    Some(Action::Redeliver) | None => sleep(REDELIVERY_DELAY).await,
                }
            }
        };
        timeout(PATIENCE, deliveries).await.unwrap_or_else(|_| panic!("{message:?} is stuck"));
    }

    async fn deliver(&self, message: &Message, consumer: usize) -> Option<Action> {
        let mut slot = self.consumers[consumer].subscribe();
        let process = slot.wait_for(Option::is_some).await.unwrap().clone().unwrap();
        let charged = || self.network.traffic().charged.contains(&message.order);
        let charged_before = charged();
        let Some(receipt) = process.deliver(message).await else {
            self.cut_short.update(|count| count + 1);
            return None;
        };
        let action = receipt.action;
        let report = Report { consumer, receipt, charged_before, charged_after: charged() };
        self.reports.borrow_mut().push(report);
        Some(action)
    }

    /// One pass, which must leave nothing open. Returns how many operations it finished.
    pub async fn recover(&self) -> u64 {
        let journal: Box<dyn Journal> = match self.cluster {
            Some(_) => Box::new(PostgresJournal::connect_existing(&self.journal).await.unwrap()),
            None => Box::new(SqliteJournal::open_existing(&self.journal).await.unwrap()),
        };
        let client = clients::keyed(&self.network.url()).journal(&journal);
        let client = client.retry(fast().max_attempts(100)).build().unwrap();

        // Every consumer is dead, so no deadline need be waited for.
        let recovered = client.recover().older_than(Duration::ZERO).await.unwrap();

        let open = Admin::new(journal).list(Default::default()).next().await;
        assert!(open.is_none(), "{open:?} is open after {recovered:?}");
        recovered.applied()
    }

    /// Stops the server, and returns its charges.
    pub async fn close_the_books(&self) -> Vec<Charge> {
        let (server, _link) = self.server.take().unwrap();
        server.charges().await
    }
}
