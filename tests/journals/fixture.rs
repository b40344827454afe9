//! A journal of any kind, with a server to call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use onceward::testing::{ServerFault, TestServer};
use onceward::{
    Admin, Client, ClientBuilder, Error, ErrorKind, Journal, MemoryJournal, Operation, Operations,
    Outcome, RequestBuilder, Response, StatusCode,
};
use serde_json::json;

use crate::support::clients::{self, JournalFile, fast};
#[cfg(feature = "postgres")]
use crate::support::postgres::Schema;
use crate::support::tampering::Tampering;

/// Makes a test of each `async fn(Fixture)` for each journal.
macro_rules! on_every_journal {
    ($($test:ident),* $(,)?) => {
        on_journal!(memory: $($test),*);
        on_journal!(sqlite: $($test),*);
        #[cfg(feature = "postgres")]
        on_journal!(postgres: $($test),*);
    };
}

/// For tests that change rows by SQL.
macro_rules! on_sql_journals {
    ($($test:ident),* $(,)?) => {
        mod by_sql {
            use super::*;
            on_journal!(sqlite: $($test),*);
            #[cfg(feature = "postgres")]
            on_journal!(postgres: $($test),*);
        }
    };
}

macro_rules! on_journal {
    ($journal:ident: $($test:ident),*) => {
        mod $journal {$(
            #[tokio::test]
            async fn $test() {
                if let Some(fixture) = crate::fixture::Fixture::$journal().await {
                    super::$test(fixture).await;
                }
            }
        )*}
    };
}

pub const MINUTE: Duration = Duration::from_secs(60);
/// More records than one step of any store's listing or pruning.
pub const MANY: usize = 1100;

enum Backing {
    Memory,
    Sqlite(JournalFile),
    #[cfg(feature = "postgres")]
    Postgres(Schema),
}

pub struct Fixture {
    pub server: TestServer,
    pub journal: Arc<dyn Journal>,
    backing: Backing,
}

impl Fixture {
    pub async fn memory() -> Option<Self> {
        Some(Self::new(MemoryJournal::new(), Backing::Memory).await)
    }

    pub async fn sqlite() -> Option<Self> {
        let file = JournalFile::new();
        Some(Self::new(file.open().await, Backing::Sqlite(file)).await)
    }

    #[cfg(feature = "postgres")]
    pub async fn postgres() -> Option<Self> {
        let schema = Schema::new().await?;
        Some(Self::new(schema.open().await, Backing::Postgres(schema)).await)
    }

    async fn new(journal: impl Journal + 'static, backing: Backing) -> Self {
        Self { server: TestServer::start().await, journal: Arc::new(journal), backing }
    }

    /// The same journal, doing its work strictly in the order in which it is asked.
    pub async fn one_at_a_time(self) -> Self {
        #[cfg(feature = "postgres")]
        if let Backing::Postgres(schema) = &self.backing {
            let url = format!("{}&pool_max_conns=1", schema.url);
            let journal = onceward::PostgresJournal::connect(url).await.unwrap();
            return Self { journal: Arc::new(journal), ..self };
        }
        self
    }

    pub fn builder(&self) -> ClientBuilder {
        clients::keyed(self.server.url()).journal(&self.journal)
    }

    pub fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    /// A client that shares nothing with the others but what is stored.
    pub async fn separate_client(&self) -> Client {
        let builder = match &self.backing {
            Backing::Memory => self.builder(),
            Backing::Sqlite(file) => self.builder().journal(file.open().await),
            #[cfg(feature = "postgres")]
            Backing::Postgres(schema) => self.builder().journal(schema.open().await),
        };
        builder.build().unwrap()
    }

    pub fn admin(&self) -> Admin {
        Admin::new(&self.journal)
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.backing, Backing::Memory)
    }

    pub fn requests(&self) -> usize {
        self.server.requests().len()
    }

    /// No call may be running meanwhile.
    pub async fn age(&self, by: Duration) {
        if let Backing::Memory = self.backing {
            tokio::time::pause();
            tokio::time::advance(by).await;
            return tokio::time::resume();
        }
        self.tamper(Tampering::Age(by)).await;
    }

    pub async fn tamper(&self, tampering: Tampering<'_>) {
        match &self.backing {
            Backing::Memory => unreachable!("it has no rows"),
            Backing::Sqlite(file) => tampering.apply_to_sqlite(file),
            #[cfg(feature = "postgres")]
            Backing::Postgres(schema) => tampering.apply_to_postgres(schema).await,
        }
    }

    /// Has the server decline every new request, and store that under its key.
    pub async fn reject(&self, client: &Client, name: &str) {
        self.server.answer(StatusCode::PAYMENT_REQUIRED, json!({ "error": "declined" }));
        // Only a replay shows that a refusal is stored.
        self.server.script([ServerFault::LoseAck]);
        assert!(!charge(client, name).send().await.unwrap().is_success());
        self.server.answer(StatusCode::CREATED, json!({ "id": "paid" }));
    }
}

pub fn charge(client: &Client, name: &str) -> RequestBuilder {
    client.post("/charges").operation(name).body(format!("pay for {name}"))
}

/// Sends each request once under `fault`, which leaves it in doubt.
pub async fn leave_open(
    server: &TestServer,
    fault: ServerFault,
    requests: impl IntoIterator<Item = RequestBuilder>,
) {
    server.keep_failing(fault);
    for result in send_all(requests.into_iter().map(|r| r.retry(fast().max_attempts(1)))).await {
        assert_eq!(result.unwrap_err().outcome(), Outcome::Unknown);
    }
    server.heal();
}

pub async fn send_all(
    requests: impl IntoIterator<Item = RequestBuilder>,
) -> Vec<Result<Response, Error>> {
    stream::iter(requests).map(RequestBuilder::send).buffered(32).collect().await
}

pub async fn status(client: &Client, name: &str) -> Operation {
    client.status(name).await.unwrap().unwrap_or_else(|| panic!("no operation {name:?}"))
}

pub async fn names(mut operations: Operations) -> Vec<String> {
    let mut names = Vec::new();
    while let Some(operation) = operations.next().await {
        names.push(operation.unwrap().name().to_owned());
    }
    names
}

#[track_caller]
pub fn assert_ends(result: Result<Response, Error>, kind: ErrorKind, outcome: Outcome) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (kind, outcome), "{error}");
}

/// For background work, which gives no sign when it is done.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(MINUTE, wait).await.expect("the condition comes to hold");
}

impl Fixture {
    /// In every origin and scope.
    pub async fn all_open(&self) -> Vec<String> {
        let (mut listing, mut names) = (self.admin().list(Default::default()), Vec::new());
        while let Some(operation) = listing.next().await {
            names.push(operation.unwrap().name().to_owned());
        }
        names
    }
}
