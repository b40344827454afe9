//! What can go wrong, and whether a write may have landed all the same.

use std::error::Error;
use std::iter;
use std::sync::Arc;

use tokio_postgres::error::{Severity, SqlState};

use crate::db::FormatError;

/// Only after `Unacknowledged` may anything have been written.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum PostgresError {
    #[error("{}", explain(.0))]
    Database(Arc<tokio_postgres::Error>),
    #[error("a write was not acknowledged, and may have landed: {0}")]
    Unacknowledged(String),
    /// No statement was sent.
    #[error("{0}")]
    Connection(String),
    /// The server refused the role, its password or the database.
    #[error("{0}")]
    Login(String),
    /// The tables are missing, in doubt, or of another format.
    #[error("{0}")]
    Tables(String),
}

impl PostgresError {
    pub(crate) fn unacknowledged(error: tokio_postgres::Error) -> Self {
        Self::Unacknowledged(explain(&error))
    }

    pub(crate) fn may_have_written(&self) -> bool {
        matches!(self, Self::Unacknowledged(_))
    }

    /// The server's reason, if it refused a statement and so rolled its transaction back.
    pub(crate) fn refusal(&self) -> Option<&SqlState> {
        match self {
            Self::Database(error) => refusal(error),
            _ => None,
        }
    }

    /// For a `COMMIT`. A cancellation or a shutdown (class 57), or an internal error (58, XX),
    /// can come after the commit itself.
    pub(super) fn of_commit(error: tokio_postgres::Error) -> Self {
        let rolled_back = refusal(&error).is_some_and(|state| {
            *state != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN
                && !matches!(state.code().get(..2), Some("57" | "58" | "XX"))
        });
        if rolled_back { error.into() } else { Self::unacknowledged(error) }
    }
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(error.into())
    }
}

impl From<FormatError> for PostgresError {
    fn from(error: FormatError) -> Self {
        Self::Tables(error.to_string())
    }
}

/// Only the server's own `ERROR` counts: a pooler reports a lost server in class 08.
pub(super) fn refusal(error: &tokio_postgres::Error) -> Option<&SqlState> {
    let error = error.as_db_error()?;
    (error.parsed_severity() == Some(Severity::Error) && !error.code().code().starts_with("08"))
        .then(|| error.code())
}

/// The server's detail is left out, as it may quote a row.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(error) => error.message().to_owned(),
        None => iter::successors(Some(error as &dyn Error), |&error| error.source())
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": "),
    }
}
