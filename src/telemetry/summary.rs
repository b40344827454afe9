//! The account of one call that has ended.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use super::labels::{Labels, OTHER};
use crate::{Attempt, Error, Outcome, Response};

/// How a call ended, for [`on_call`](crate::ClientBuilder::on_call).
#[derive(Clone)]
pub struct CallSummary<'a> {
    pub(crate) trigger: Trigger,
    pub(crate) labels: &'a Labels,
    pub(crate) is_read: bool,
    pub(crate) result: Option<Result<&'a Response, &'a Error>>,
    pub(crate) duration: Duration,
}

impl<'a> CallSummary<'a> {
    /// What began it.
    pub fn trigger(&self) -> Trigger {
        self.trigger
    }

    /// The origin of the client's base URL, or `other` if the call went elsewhere. It is fit for
    /// a metric's label: after 100 origins in one process, any new one is `other` too.
    pub fn origin_label(&self) -> &'a str {
        self.labels.origin.as_deref().unwrap_or(OTHER)
    }

    /// The method and the template that [`param`](crate::RequestBuilder::param) filled in, or else
    /// the contract's route as it was declared, such as `POST /v1/**`, or else `other`. Unlike
    /// [`Attempt::route`] it is never the path, and so is fit for a metric's label. After 200
    /// templates in one process, any new one is passed over.
    pub fn route_label(&self) -> &'a str {
        self.labels.route.as_deref().unwrap_or(OTHER)
    }

    /// What became of a write, as far as this call knows: `Unknown` if it was dropped, or if it
    /// is a worker's attempt that leaves its row in the outbox unsettled. `None` for a read.
    pub fn outcome(&self) -> Option<Outcome> {
        (!self.is_read).then(|| match self.result {
            Some(Ok(response)) => response.outcome,
            Some(Err(error)) => error.outcome(),
            None => Outcome::Unknown,
        })
    }

    /// What the call returned. `None` if its future was dropped first, as by a timeout around it
    /// or a browser that disconnects.
    pub fn result(&self) -> Option<Result<&'a Response, &'a Error>> {
        self.result
    }

    /// The status of the last reply, or of the stored answer.
    pub fn status(&self) -> Option<StatusCode> {
        self.result?.map_or_else(Error::response, Some).map(Response::status)
    }

    /// Its attempts. There are none if the journal answered it. Those of a dropped call are not
    /// here, but [`on_attempt`](crate::ClientBuilder::on_attempt) has had each that ended.
    pub fn attempts(&self) -> &'a [Attempt] {
        self.result.map_or(&[], |result| result.map_or_else(Error::attempts, Response::attempts))
    }

    /// How long it took, with its waits and its work on the journal.
    pub fn duration(&self) -> Duration {
        self.duration
    }
}

impl fmt::Debug for CallSummary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallSummary")
            .field("trigger", &self.trigger)
            .field("origin", &self.origin_label())
            .field("route", &self.route_label())
            .field("outcome", &self.outcome())
            .field("status", &self.status())
            .field("duration", &self.duration)
            .finish_non_exhaustive()
    }
}

/// What began a call. `Display` spells it as the metrics do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// [`send`](crate::RequestBuilder::send), [`download`](crate::RequestBuilder::download) or an
    /// adapter.
    Send,
    /// [`Client::resume`](crate::Client::resume).
    Resume,
    /// [`Client::recover`](crate::Client::recover), for each operation that it resumes or looks up.
    Recovery,
    /// An attempt at a row of the outbox, by a worker or by `deliver`.
    Outbox,
}

impl Trigger {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Resume => "resume",
            Self::Recovery => "recovery",
            Self::Outbox => "outbox",
        }
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}
