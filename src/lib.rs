//! An HTTP client for calls that must not happen twice.
//!
//! A caller that hears nothing back cannot know whether its request was lost or its reply was.
//! onceward repeats a request only where the server has promised that a repeat is harmless,
//! writes each idempotency key to disk before sending it, and says truthfully what became of the
//! operation.
//!
//! ```no_run
//! use onceward::{Client, Contract, Outcome, SqliteJournal};
//!
//! # async fn charge(secret: &str) -> Result<(), onceward::ConfigError> {
//! let client = Client::builder("https://api.stripe.com")
//!     .contract(Contract::stripe())
//!     .journal(SqliteJournal::open("payments.db").await?)
//!     .account("my-shop")
//!     .bearer_auth(secret)
//!     .build()?;
//!
//! let charge = [("amount", "2000"), ("currency", "usd"), ("source", "tok_visa")];
//! match client.post("/v1/charges").operation("charge/order-8812").form(&charge).send().await {
//!     Ok(response) if response.is_success() => println!("charged: {}", response.text()),
//!     Ok(response) => println!("not charged: {}", response.status()),
//!     Err(error) => match error.outcome() {
//!         Outcome::NotApplied => println!("not charged; try later"),
//!         Outcome::Applied => println!("charged, but the answer was lost"),
//!         Outcome::Unknown => println!("hold the order; the same call cannot charge twice"),
//!     },
//! }
//! # Ok(())
//! # }
//! ```
//!
//! - A [`Contract`] gives each request a [`Class`], which says whether it may be sent again, and
//!   each reply a [`Verdict`].
//! - A [`Journal`] remembers each operation by its [name](RequestBuilder::operation), across
//!   restarts and processes. [`Client::recover`] finishes what a crash left open.
//! - A [`RetryPolicy`] says how often and for how long to try.
//! - `Ok` is the server's last word. An [`Error`] has an [`Outcome`], which speaks for all
//!   attempts of all calls, not only the last.
//!
//! The features `rustls` and `sqlite` are on by default. The others are `postgres`, `rate-limit`,
//! `testing`, `backoff`, `cli`, and reqwest's `native-tls`, `system-proxy`, `gzip`, `brotli`,
//! `deflate` and `zstd`. `blocking` is the client without async, and `middleware`, `tower` and
//! `async-stripe` put it beneath other libraries. `encryption` encrypts the journal and the outbox.
//! `metrics` reports to the crate of that name, and `opentelemetry` links a queued request's
//! delivery to the span that queued it. `ui` is the operator's page.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    allow(dead_code, unused_imports, reason = "the engine's side of the outbox needs a database")
)]

#[cfg(any(feature = "async-stripe", feature = "middleware", feature = "tower"))]
mod adapters;
mod admin;
#[cfg(feature = "blocking")]
pub mod blocking;
mod client;
mod contract;
mod crypto;
mod db;
mod engine;
mod journal;
mod operation;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod outbox;
mod retry;
#[cfg(test)]
mod seeded;
#[cfg(test)]
mod simulation;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;
mod types;
#[cfg(all(feature = "ui", any(feature = "sqlite", feature = "postgres")))]
pub mod ui;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod worker;

pub use bytes::Bytes;
pub use http::{self, Method, StatusCode, header};
/// For [`ClientBuilder::configure_http`].
pub use reqwest;
pub use url::Url;

#[cfg(feature = "async-stripe")]
pub use self::adapters::StripeError;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::admin::{
    Action, Attention, Ending, Filter, Listing, OpenBreaker, OperationInfo, OutboxRow, OutboxRows,
    Position, ScopeSummary, Summary, WorkerStatus,
};
pub use self::admin::{Admin, Operations, Stats};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::client::Queued;
pub use self::client::{Client, ClientBuilder, Download, Recovered, Recovery, RequestBuilder};
pub use self::client::{OperationName, with_operation};
pub use self::contract::{Contract, KeyRule, Mode, Preset, ReplyRule, WaitUnit, WhenAbsent};
#[cfg(feature = "encryption")]
pub use self::crypto::KeyRing;
pub use self::engine::credentials::{Credentials, CredentialsRequest};
#[cfg(feature = "postgres")]
pub use self::journal::PostgresJournal;
#[cfg(feature = "sqlite")]
pub use self::journal::SqliteJournal;
pub use self::journal::{Journal, MemoryJournal};
pub use self::operation::{
    Event, EventKind, Finding, JournalError, JournalErrorKind, Obstacle, Operation, OperationState,
    Revision,
};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::outbox::{Backlog, Outbox};
pub use self::retry::RetryPolicy;
pub use self::telemetry::{CallSummary, Trigger};
pub use self::types::attempt::{Attempt, Fault};
pub use self::types::body::{Multipart, Part};
pub use self::types::class::{Class, Verdict};
pub use self::types::error::{Error, ErrorKind};
pub use self::types::invalid::{BoxError, ConfigError};
pub use self::types::outcome::Outcome;
pub use self::types::response::Response;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::worker::{Delivery, Worker};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::{admin::Migration, db::MigrationStep};

/// The samples in the README and the guides are compiled as tests.
#[cfg(doctest)]
mod guides {
    #[cfg(feature = "postgres")]
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/contracts.md")]
    struct Contracts;
    #[cfg(feature = "postgres")]
    #[doc = include_str!("../docs/journals.md")]
    struct Journals;
    #[cfg(all(feature = "encryption", feature = "sqlite"))]
    #[doc = include_str!("../docs/encryption.md")]
    struct Encryption;
    #[cfg(all(feature = "blocking", feature = "middleware"))]
    #[doc = include_str!("../docs/migrating.md")]
    struct Migrating;
    #[cfg(all(feature = "metrics", feature = "sqlite"))]
    #[doc = include_str!("../docs/monitoring.md")]
    struct Monitoring;
    #[doc = include_str!("../docs/operations.md")]
    struct Operations;
    #[cfg(feature = "postgres")]
    #[doc = include_str!("../docs/outbox.md")]
    struct Outbox;
    #[cfg(all(feature = "ui", feature = "sqlite"))]
    #[doc = include_str!("../docs/page.md")]
    struct Page;
    #[doc = include_str!("../docs/recovery.md")]
    struct Recovery;
}
