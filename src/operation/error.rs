//! How work on a journal can fail.

use std::fmt::Display;

use super::RecordId;

/// A journal could not do what was asked. It says nothing of any operation's outcome.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct JournalError {
    kind: JournalErrorKind,
    message: String,
    /// Where the message goes on after naming its operation.
    why_from: usize,
    may_have_written: bool,
}

/// Why work on a journal failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JournalErrorKind {
    /// The store failed: it is locked, full, read-only or out of reach.
    Unavailable,
    /// A record is damaged, or is sealed with a key that is missing or wrong.
    Unreadable,
    /// The client has no journal, or no base URL to say whose names are meant.
    NotConfigured,
    /// There is no such operation.
    NotFound,
    /// The operation has changed since it was read. Read it again.
    Changed,
    /// A request may still be on its way, so "not applied" may yet become false.
    TooEarly,
    /// The operation is not in a state that allows this.
    WrongState,
}

impl JournalError {
    pub(crate) fn new(kind: JournalErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), why_from: 0, may_have_written: false }
    }

    pub(crate) fn about(id: &RecordId, kind: JournalErrorKind, message: impl Display) -> Self {
        let subject = format!("operation {:?}: ", id.name);
        Self { why_from: subject.len(), ..Self::new(kind, format_args!("{subject}{message}")) }
    }

    pub(crate) fn no_journal() -> Self {
        Self::new(JournalErrorKind::NotConfigured, "this client has no journal")
    }

    /// The store failed, and certainly wrote nothing.
    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(JournalErrorKind::Unavailable, message)
    }

    /// The store failed, but its write may have landed, or may yet.
    pub(crate) fn unacknowledged(message: impl Display) -> Self {
        Self { may_have_written: true, ..Self::unavailable(message) }
    }

    /// Why it failed.
    pub fn kind(&self) -> JournalErrorKind {
        self.kind
    }

    /// For someone who is looking at the operation.
    pub(crate) fn why(&self) -> &str {
        &self.message[self.why_from..]
    }

    pub(crate) fn may_have_written(&self) -> bool {
        self.may_have_written
    }
}
