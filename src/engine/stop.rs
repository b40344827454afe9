//! Why a run ends without an answer from the server.

use std::fmt::Display;

use super::run::Problem;
use crate::operation::identity::Foreign;
use crate::transport::FaultWithCause;
use crate::{Error, ErrorKind, JournalError, Obstacle, Outcome};

pub(super) enum Stop {
    /// The record already holds this request's outcome.
    Settled,
    /// The record is open, and may not be sent.
    Blocked(Obstacle),
    /// The record or the row is another account's.
    Foreign(Foreign),
    /// The record allows this run no claim, and says what it may report.
    Denied(ErrorKind, Outcome),
    Journal(JournalError),
    /// The credentials callback failed when it was asked for its mode.
    NoCredentials(FaultWithCause),
    /// With a detail of our own making, for the message.
    Other(ErrorKind, Option<String>),
}

impl Stop {
    pub(super) fn with_detail(kind: ErrorKind, detail: impl Display) -> Self {
        Self::Other(kind, Some(detail.to_string()))
    }

    /// Gives an error its kind, and what else is known of the cause.
    pub(super) fn explain(self, error: Error) -> Error {
        match self {
            Self::Settled => error.with_kind(ErrorKind::OtherRun),
            Self::Blocked(obstacle) => obstacle.explain(error),
            Self::Foreign(why) => error.with_kind(ErrorKind::CredentialChanged).with_detail(why),
            Self::Journal(cause) => error.with_kind(ErrorKind::Journal).because(cause),
            Self::NoCredentials(failure) => error
                .with_kind(ErrorKind::Credentials)
                .with_detail(Foreign::ModeUnknown)
                .with_cause(failure.cause),
            Self::Denied(kind, _) | Self::Other(kind, None) => error.with_kind(kind),
            Self::Other(kind, Some(detail)) => error.with_kind(kind).with_detail(detail),
        }
    }
}

impl From<ErrorKind> for Stop {
    fn from(kind: ErrorKind) -> Self {
        Self::Other(kind, None)
    }
}

impl From<JournalError> for Stop {
    fn from(error: JournalError) -> Self {
        Self::Journal(error)
    }
}

impl From<&Problem> for Stop {
    fn from(Problem { kind, detail }: &Problem) -> Self {
        Self::Other(*kind, detail.as_ref().map(ToString::to_string))
    }
}
