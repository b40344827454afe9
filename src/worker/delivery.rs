//! What a handler is told.

use std::fmt;

use crate::operation::RecordId;
use crate::outbox::receipt::Receipt;
use crate::types::error::Error;
use crate::types::outcome::Outcome;
use crate::types::response::Response;

/// How a queued request ended, or that it is stuck. See [`Worker::on_outcome`](crate::Worker::on_outcome).
pub struct Delivery {
    pub(super) id: RecordId,
    pub(super) context: Option<String>,
    pub(super) result: Result<Response, Error>,
    pub(super) receipt: Receipt,
}

impl Delivery {
    /// The name given to [`operation`](crate::RequestBuilder::operation).
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        self.id.scope()
    }

    /// The text given to [`Queued::context`](crate::Queued::context), if any.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// The one parameter of `Outbox::POSTGRES_ACKNOWLEDGE` and `Outbox::SQLITE_ACKNOWLEDGE`. Run
    /// that statement in the handler's transaction, and the transaction commits exactly once.
    pub fn receipt(&self) -> &str {
        &self.receipt.text
    }

    /// `Applied` and `NotApplied` stay true for good. `Unknown` may be followed by either.
    pub fn outcome(&self) -> Outcome {
        self.receipt.hearing.outcome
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
