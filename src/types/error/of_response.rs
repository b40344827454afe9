//! The errors that come from a response in hand. Each keeps the response's outcome.

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind};
use crate::Response;

impl Response {
    /// The body as JSON. A byte-order mark and a declared charset are understood, and an empty
    /// body, as of a 204, reads as `null`.
    ///
    /// An error keeps this response's outcome: a charge whose receipt cannot be parsed is still
    /// [`Applied`](crate::Outcome::Applied).
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        // JSON is UTF-8 by its standard, and servers mislabel it.
        let charset = if str::from_utf8(self.bytes()).is_ok() { UTF_8 } else { self.charset() };
        let parsed = match charset.decode(self.bytes()) {
            // An error, and not a value with U+FFFD in it.
            (_, _, true) => serde_json::from_slice(self.bytes()),
            (text, ..) if text.trim_ascii().is_empty() => serde_json::from_str("null"),
            (text, ..) => serde_json::from_str(&text),
        };
        parsed.map_err(|error| {
            self.clone().into_error(ErrorKind::Decode).with_cause(Some(error.into()))
        })
    }

    /// This response if it [`is_success`](Self::is_success), or else an error that holds it.
    pub fn error_for_status(self) -> Result<Self, Error> {
        if self.is_success() { Ok(self) } else { Err(self.into_error(ErrorKind::Status)) }
    }

    fn into_error(self, kind: ErrorKind) -> Error {
        Error::new(kind, self.outcome, self.call.clone()).with_response(Some(self))
    }
}
