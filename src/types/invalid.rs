//! Mistakes in what the user gave us, found before there is an operation to have an outcome.

use std::fmt;

/// Any error, as a callback returns it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A client, contract or journal could not be set up. No operation is involved.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
    source: Option<BoxError>,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), source: None }
    }

    pub(crate) fn caused_by(self, source: impl Into<BoxError>) -> Self {
        Self { source: Some(source.into()), ..self }
    }
}

/// Why a request cannot be sent as written. It never quotes a value that may be secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadRequest(String);

impl BadRequest {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn from_display(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl From<BadRequest> for ConfigError {
    fn from(bad: BadRequest) -> Self {
        Self::new(bad.0)
    }
}
