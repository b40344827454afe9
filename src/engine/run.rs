//! One try at finishing an operation, by a call, a pass of recovery or a worker's turn. Nothing in
//! it changes once it has begun.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::credentials::CredentialSource;
use crate::contract::KeyScheme;
use crate::operation::rules::{NewRecord, Role};
use crate::operation::{Generation, Record, RecordId};
use crate::telemetry::route_label;
use crate::types::request::SharedRequest;
use crate::types::response::CallReport;
use crate::types::runtime::Moment;
use crate::{Class, Contract, RetryPolicy};

pub(super) struct Run<'a> {
    pub(super) role: Role,
    /// With its key, and without its secrets. A run that joins a record sends the stored one.
    pub(super) request: SharedRequest,
    pub(super) origin: Arc<str>,
    pub(super) scope: Arc<str>,
    pub(super) class: Class,
    pub(super) scheme: Option<KeyScheme>,
    /// What attempts are labelled with.
    pub(super) route: Arc<str>,
    /// The path's template, if the call had one.
    pub(super) template: Option<Arc<str>>,
    /// The contract's route as it was declared, if one matches.
    pub(super) declared_route: Option<Arc<str>>,
    pub(super) name: Option<Arc<str>>,
    pub(super) key: Option<Arc<str>>,

    pub(super) contract: &'a Contract,
    /// The request's secret headers, and then the client's.
    pub(super) secrets: Cow<'a, HeaderMap>,
    /// Those of them that the request brought.
    pub(super) own_secrets: Vec<HeaderName>,
    pub(super) credentials: Option<&'a CredentialSource>,

    pub(super) policy: RetryPolicy,
    pub(super) started: Moment,
    /// How long attempts may start, from the operation's first try.
    pub(super) valid_for: Option<Duration>,
    /// The same, from `started`.
    pub(super) send_within: Option<Duration>,
    pub(super) download: bool,

    /// `None` if the journal has no part in it.
    pub(super) recorded: Option<(RecordId, Subject)>,
    pub(super) store_answer: bool,
    pub(super) keep: Duration,
}

/// Which operation a run is about.
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Subject {
    /// Its own request, for which it may create a record.
    Request(NewRecord),
    /// One that is on record already.
    Stored(Generation),
}

impl Subject {
    pub(super) fn is(&self, record: &Record) -> bool {
        match self {
            Self::Request(new) => new.matches(record),
            Self::Stored(generation) => record.revision.generation == *generation,
        }
    }

    /// Whether any other run can know of it.
    pub(super) fn is_named(&self) -> bool {
        !matches!(self, Self::Request(NewRecord { named: false, .. }))
    }
}

impl Run<'_> {
    pub(super) fn is_read(&self) -> bool {
        self.class == Class::Safe
    }

    pub(super) fn is_about(&self, record: &Record) -> bool {
        self.recorded.as_ref().is_some_and(|(_, subject)| subject.is(record))
    }

    /// Unlike `route`, it is never the path.
    pub(super) fn route_label(&self) -> Option<Arc<str>> {
        route_label(self.template.as_ref().map(|_| &self.route), self.declared_route.as_ref())
    }

    /// Until the deadline.
    pub(super) fn time_left(&self, now: Moment) -> Duration {
        self.policy.deadline.saturating_sub(now.since(self.started))
    }

    /// Before any attempt.
    pub(super) fn report(&self) -> CallReport {
        CallReport {
            class: Some(self.class),
            operation: self.name.clone(),
            key: self.key.clone(),
            attempts: Vec::new(),
        }
    }
}
