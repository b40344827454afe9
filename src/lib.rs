//! An HTTP client that retries only where a repeat is harmless.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod attempt;
mod body;
mod client;
mod contract;
mod credentials;
mod digest;
mod engine;
mod error;
mod headers;
mod journal;
mod json;
#[cfg(feature = "rate-limit")]
mod rate_limit;
mod request;
mod response;
mod retry;
mod runtime;
#[cfg(feature = "testing")]
pub mod testing;
mod transport;

pub use bytes::Bytes;
pub use http::{self, Method, StatusCode, header};
pub use reqwest;
pub use url::Url;

pub use self::attempt::{Attempt, Fault};
pub use self::body::{Multipart, Part};
pub use self::client::{Client, ClientBuilder, Download, Recovered, Recovery, RequestBuilder};
pub use self::contract::{Class, Contract, KeyRule, ReplyRule, Verdict, WhenAbsent};
pub use self::credentials::{Credentials, CredentialsRequest};
pub use self::error::{BoxError, ConfigError, Error, ErrorKind, Outcome};
#[cfg(feature = "sqlite")]
pub use self::journal::SqliteJournal;
pub use self::journal::{
    Admin, Finding, Journal, JournalError, JournalErrorKind, MemoryJournal, Obstacle, Operation,
    Operations, Revision,
};
pub use self::response::Response;
pub use self::retry::RetryPolicy;
