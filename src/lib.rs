//! An HTTP client that retries only where a repeat is harmless.

mod attempt;
mod body;
mod contract;
mod digest;
mod error;
mod json;
mod request;
mod response;
#[cfg(feature = "testing")]
pub mod testing;

pub use bytes::Bytes;
pub use http::{self, Method, StatusCode, header};
pub use url::Url;

pub use self::attempt::{Attempt, Fault};
pub use self::body::{Multipart, Part};
pub use self::contract::{Class, Contract, KeyRule, ReplyRule, Verdict, WhenAbsent};
pub use self::error::{BoxError, ConfigError, Error, ErrorKind, Outcome};
pub use self::response::Response;
