//! An outbox and a journal of either kind, a server to call, and a handler that takes notes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{
    Admin, Client, ClientBuilder, Delivery, Journal, Outbox, OutboxRow, Outcome, RequestBuilder,
    Worker,
};

use crate::support::clients;
use crate::support::outbox::AppDatabase;

pub async fn run_on(database: AppDatabase, test: impl AsyncFnOnce(Fixture)) {
    in_time(test(Fixture::new(database).await)).await;
}

pub const MOMENT: Duration = Duration::from_millis(20);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);

pub struct Fixture {
    pub server: TestServer,
    pub outbox: Outbox,
    pub journal: Arc<dyn Journal>,
    pub heard: Heard,
    pub database: AppDatabase,
}

impl Fixture {
    pub async fn new(database: AppDatabase) -> Self {
        Self {
            server: TestServer::start().await,
            outbox: database.outbox().await,
            journal: database.journal().await,
            heard: Heard::default(),
            database,
        }
    }

    pub fn builder(&self) -> ClientBuilder {
        clients::keyed(self.server.url()).journal(&self.journal)
    }

    /// Its POSTs are keyed.
    pub fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    /// Its POSTs may not be repeated.
    pub fn unkeyed(&self) -> ClientBuilder {
        clients::builder(self.server.url()).journal(&self.journal)
    }

    pub fn admin(&self) -> Admin {
        Admin::new(&self.journal).with_outbox(self.outbox.clone())
    }

    /// It polls, tries a row again and loses a lease only when the test moves time.
    pub fn worker(&self, client: &Client) -> Worker {
        let heard = self.heard.clone();
        let worker = client.worker(self.outbox.clone()).poll_every(HOUR).schedule([HOUR]);
        worker.lease(HOUR).grace(HOUR).on_outcome(async move |delivery| {
            heard.note(delivery);
            Ok(())
        })
    }

    pub async fn drain(&self, client: &Client) {
        self.worker(client).drain().await.unwrap();
    }

    /// Drains once every wait of [`worker`](Self::worker) is over.
    pub async fn drain_later(&self, client: &Client) {
        self.database.age_rows(2 * HOUR).await;
        self.drain(client).await;
    }

    pub async fn queue(&self, client: &Client, name: &str) {
        self.database.commit([row(client, name)]).await;
    }

    /// Named `order/0` and so on.
    pub async fn queue_many(&self, client: &Client, count: usize) {
        self.database.commit((0..count).map(|n| row(client, &format!("order/{n}")))).await;
    }

    pub async fn rows(&self) -> Vec<OutboxRow> {
        let (mut rows, mut all) = (self.outbox.rows(), Vec::new());
        while let Some(row) = rows.next().await {
            all.push(row.unwrap());
        }
        all
    }

    pub async fn only_row(&self) -> OutboxRow {
        let [row] = self.rows().await.try_into().unwrap();
        row
    }

    pub async fn assert_empty(&self) {
        assert_eq!(format!("{:?}", self.rows().await), "[]");
        assert_eq!(self.database.count("onceward_outbox_requests").await, 0);
    }

    pub async fn row_named(&self, name: &str) -> OutboxRow {
        self.outbox.rows().named(name).next().await.unwrap().unwrap()
    }

    /// The names of the [`charge`]s that have arrived, in order.
    pub fn sent(&self) -> Vec<String> {
        let name = |body: &[u8]| String::from_utf8_lossy(body).replace("pay for ", "");
        self.server.requests().iter().map(|it| name(it.body())).collect()
    }

    /// Each row of `onceward_outcomes`, as its name and its outcome.
    pub async fn outcomes(&self) -> Vec<String> {
        self.database
            .texts("SELECT name || ' ' || outcome FROM onceward_outcomes ORDER BY id")
            .await
    }

    pub fn requests(&self) -> usize {
        self.server.requests().len()
    }
}

#[derive(Clone, Default)]
pub struct Heard(Arc<Mutex<Vec<Delivery>>>);

impl Heard {
    pub fn note(&self, delivery: Delivery) {
        self.0.lock().unwrap().push(delivery);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub async fn at_least(&self, count: usize) {
        eventually(async || self.len() >= count).await;
    }

    /// What was heard since the last look.
    pub fn take(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn names(&self) -> Vec<String> {
        self.take().iter().map(|it| it.name().to_owned()).collect()
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.take().iter().map(Delivery::outcome).collect()
    }

    #[track_caller]
    pub fn only(&self) -> Delivery {
        let [delivery] = self.take().try_into().unwrap();
        delivery
    }
}

pub fn charge(client: &Client, name: &str) -> RequestBuilder {
    client.post("/charges").operation(name).body(format!("pay for {name}"))
}

pub fn row(client: &Client, name: &str) -> String {
    charge(client, name).queue().encode().unwrap()
}

/// For background work, which gives no sign when it is done.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub async fn in_time(test: impl Future<Output = ()>) {
    tokio::time::timeout(3 * MINUTE, Box::pin(test)).await.expect("the test ends");
}

/// Runs the worker for as long as `test` does, and then stops it.
pub async fn while_running(worker: Worker, test: impl Future<Output = ()>) {
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let worker = tokio::spawn(worker.run_until(stopped));
    test.await;
    drop(stop);
    worker.await.unwrap().unwrap();
}
