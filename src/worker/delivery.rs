//! What a handler is told.

use std::fmt;

use crate::operation::RecordId;
use crate::{Error, Outcome, Response};

/// How a queued request ended, or that it is stuck. See [`Worker::on_outcome`](crate::Worker::on_outcome).
pub struct Delivery {
    pub(super) id: RecordId,
    pub(super) context: Option<String>,
    pub(super) result: Result<Response, Error>,
}

impl Delivery {
    /// The name given to [`operation`](crate::RequestBuilder::operation).
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        Some(&*self.id.scope).filter(|scope| !scope.is_empty())
    }

    /// The text given to [`Queued::context`](crate::Queued::context), if any.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// `Applied` and `NotApplied` stay true for good. `Unknown` may be followed by either, and
    /// may even arrive after it, so never let it overwrite one.
    pub fn outcome(&self) -> Outcome {
        self.result.as_ref().map_or_else(Error::outcome, |response| response.outcome)
    }

    /// The server's last word: its answer if the request was applied, or else its refusal.
    /// There is either this or an [`error`](Self::error).
    pub fn response(&self) -> Option<&Response> {
        self.result.as_ref().ok()
    }

    /// Why there is no [`response`](Self::response): the request was cancelled, its time ran
    /// out, its outcome is unknown, or it was applied and the answer is lost.
    pub fn error(&self) -> Option<&Error> {
        self.result.as_ref().err()
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("name", &self.name())
            .field("scope", &self.scope())
            .field("outcome", &self.outcome())
            .field("status", &self.response().map(Response::status))
            .field("error", &self.error().map(Error::kind))
            .finish_non_exhaustive()
    }
}
