//! One try at finishing an operation, by a call, recovery or a worker. Nothing in it changes once
//! it has begun.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName};

use super::credentials::CredentialSource;
use crate::contract::{Fields, KeyScheme};
use crate::operation::identity::Caller;
use crate::operation::rules::{NewRecord, Role};
use crate::operation::{Generation, Record, RecordId};
use crate::telemetry::route_label;
use crate::types::base::Base;
use crate::types::invalid::BadRequest;
use crate::types::request::SharedRequest;
use crate::types::response::CallReport;
use crate::types::runtime::Moment;
use crate::{Class, Contract, ErrorKind, Mode, RetryPolicy};

pub(super) struct Run<'a> {
    pub(super) role: Role,
    /// Why it may send nothing, whatever its record says.
    pub(super) problem: Option<Problem>,
    /// With its key, and without its secrets. A run that joins a record sends the stored one.
    pub(super) request: SharedRequest,
    pub(super) secrets: RunSecrets<'a>,
    pub(super) origin: Arc<str>,
    pub(super) scope: Arc<str>,
    pub(super) name: Option<Arc<str>>,
    pub(super) key: Option<Arc<str>>,
    pub(super) contract: &'a Contract,
    pub(super) class: Class,
    pub(super) scheme: Option<KeyScheme>,

    pub(super) base: &'a Base,
    /// What attempts are labelled with.
    pub(super) route: Arc<str>,
    /// The path's template, if the call had one.
    pub(super) template: Option<Arc<str>>,
    /// The contract's route as it was declared, if one matches.
    pub(super) declared_route: Option<Arc<str>>,

    pub(super) policy: RetryPolicy,
    pub(super) started: Moment,
    /// How long attempts may start, from the operation's first try.
    pub(super) valid_for: Option<Duration>,
    /// The same, from `started`.
    pub(super) send_within: Option<Duration>,
    pub(super) download: bool,
    /// `None` if the journal has no part in it.
    pub(super) recorded: Option<Box<Recorded>>,
}

pub(super) struct Problem {
    pub(super) kind: ErrorKind,
    pub(super) detail: Option<BadRequest>,
}

impl From<ErrorKind> for Problem {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, detail: None }
    }
}

/// What goes on each of a run's requests, and is never stored.
pub(super) struct RunSecrets<'a> {
    /// The request's secret headers, and then the client's.
    pub(super) headers: Cow<'a, HeaderMap>,
    /// Those of them that the request brought.
    pub(super) own: Vec<HeaderName>,
    pub(super) query: Fields,
    pub(super) callback: Option<&'a CredentialSource>,
}

/// A run's part in the journal.
pub(super) struct Recorded {
    pub(super) id: RecordId,
    pub(super) subject: Subject,
    pub(super) caller: Caller,
    /// That of the client which queued it.
    pub(super) queued_in: Option<Mode>,
    pub(super) store_answer: bool,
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
            Self::Request(new) => new.wanted.matches(record),
            Self::Stored(generation) => record.revision.generation == *generation,
        }
    }
}

impl Recorded {
    /// Whether this is the run's own record: of its request, and for its account.
    pub(super) fn is(&self, record: &Record) -> bool {
        !record.is_free() && self.subject.is(record) && self.caller.owns(record).is_ok()
    }

    pub(super) fn new_record(&self) -> Option<&NewRecord> {
        if let Subject::Request(new) = &self.subject { Some(new) } else { None }
    }

    /// Whether any other run can know of it.
    pub(super) fn is_named(&self) -> bool {
        self.new_record().is_none_or(|new| new.named)
    }
}

impl Run<'_> {
    pub(super) fn is_read(&self) -> bool {
        self.class == Class::Safe
    }

    /// Unlike `route`, it is never the path.
    pub(super) fn route_label(&self) -> Option<Arc<str>> {
        route_label(self.template.as_ref().map(|_| &self.route), self.declared_route.as_ref())
    }

    /// Until the deadline.
    pub(super) fn time_left(&self, now: Moment) -> Duration {
        self.policy.deadline.saturating_sub(now.since(self.started))
    }

    /// Of `send_within`.
    pub(super) fn valid_left(&self, now: Moment) -> Option<Duration> {
        Some(self.send_within?.saturating_sub(now.since(self.started)))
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
