//! A caller in a process of its own, with a SQLite journal.

use std::path::PathBuf;

use onceward::{Contract, Multipart, Outcome, SqliteJournal};
use serde::{Deserialize, Serialize};

use crate::charges::{NAME, full_message};
use crate::support::child::{self, Child};
use crate::support::clients::{DAY, JournalFile, builder, fast};
use crate::support::raw;

const ENTRY: &str = "caller::run_as_child";

/// One POST to `/charges`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub url: String,
    pub journal: PathBuf,
    pub route: Route,
    pub identity: Identity,
    pub payload: Payload,
    pub max_attempts: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Route {
    Keyed,
    Undeclared,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Identity {
    Named,
    OwnKey(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Payload {
    Filler(usize),
    File(PathBuf),
    Multipart(PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    pub peak_memory: Option<u64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Answered { success: bool, body: String },
    Failed { outcome: Outcome, message: String },
    NoJournal { message: String },
}

impl Ending {
    pub fn first_answer() -> Self {
        Self::Answered { success: true, body: raw::answer(1) }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Failed { outcome: Outcome::Unknown, .. })
    }
}

impl Call {
    /// Keyed and named, with a small body.
    pub fn new(url: &str, journal: &JournalFile) -> Self {
        Self {
            url: url.to_owned(),
            journal: journal.path(),
            route: Route::Keyed,
            identity: Identity::Named,
            payload: Payload::Filler(16),
            max_attempts: 8,
        }
    }

    pub fn spawn(&self) -> Child {
        Child::spawn(ENTRY, self)
    }

    pub async fn run(&self) -> Ending {
        self.spawn().report::<Report>().await.ending
    }

    pub async fn run_with_file_limit(&self, bytes: u64) -> Ending {
        Child::spawn_with_file_limit(ENTRY, self, bytes).report::<Report>().await.ending
    }

    async fn perform(self) -> Ending {
        let journal = match SqliteJournal::open(&self.journal).await {
            Ok(journal) => journal,
            Err(error) => return Ending::NoJournal { message: full_message(&error) },
        };
        let contract = match self.route {
            Route::Keyed => Contract::ietf(DAY),
            Route::Undeclared => Contract::http(),
        };
        let client = builder(&self.url).contract(contract).journal(journal).build().unwrap();
        let request = client.post("/charges").retry(fast().max_attempts(self.max_attempts));
        let request = match self.identity {
            Identity::Named => request.operation(NAME),
            Identity::OwnKey(key) => request.key(key),
        };
        let request = match self.payload {
            Payload::Filler(length) => request.body("x".repeat(length)),
            Payload::File(path) => request.file(path),
            Payload::Multipart(path) => {
                request.multipart(Multipart::new().text("purpose", "evidence").file("file", path))
            }
        };
        match request.send().await {
            Ok(answer) => Ending::Answered { success: answer.is_success(), body: answer.text() },
            Err(error) => {
                Ending::Failed { outcome: error.outcome(), message: full_message(&error) }
            }
        }
    }
}

#[tokio::test]
#[ignore = "the entry of a child process"]
async fn run_as_child() {
    if let Some(call) = child::job::<Call>() {
        let ending = call.perform().await;
        child::report(&Report { ending, peak_memory: child::peak_memory() });
    }
}
