//! What a run asks for, and whether a record is of the same request.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Fingerprint;
use super::fingerprint::Parts;
use crate::contract::{KeyPlace, Roles};
use crate::operation::Record;
use crate::types::body::Body;
use crate::types::json::Pointer;

/// What the contract said of a request's parts when its record was made. The record is compared
/// by this for good, so that no later contract parts it from its own request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Comparison {
    #[serde(flatten)]
    pub(crate) roles: Arc<Roles>,
    /// Only where it is in the query or the body, since other headers never count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<KeyPlace>,
}

impl Comparison {
    pub(crate) fn new(roles: &Arc<Roles>, key: Option<&KeyPlace>) -> Self {
        let key = key.filter(|place| !matches!(place, KeyPlace::Header(_)));
        Self { roles: Arc::clone(roles), key: key.cloned() }
    }
}

/// The query and the form with each list numbered, as in `k[][0]=a`, where that differs. Stored
/// records have that spelling.
#[derive(Clone, Default)]
pub(crate) struct OldSpelling {
    pub(crate) query: Option<String>,
    pub(crate) form: Option<Bytes>,
}

/// A request as it was given: with its secrets and its client's headers, and without our key.
pub(crate) struct Wanted {
    method: Method,
    pub(crate) url: Url,
    pub(crate) headers: Arc<HeaderMap>,
    pub(crate) body: Body,
    ignored: Vec<Pointer>,
    old_spelling: OldSpelling,
    pub(crate) today: Comparison,
    pub(crate) fingerprint: Fingerprint,
    /// Of the row that it comes from, as that is stored.
    pub(crate) as_queued: Option<Fingerprint>,
}

impl Wanted {
    pub(crate) fn new(
        (method, url, headers, body): (Method, Url, Arc<HeaderMap>, Body),
        (ignored, old_spelling): (Vec<Pointer>, OldSpelling),
        today: Comparison,
    ) -> Self {
        let (fingerprint, as_queued) = (Fingerprint::Unique, None);
        let wanted = Self {
            method,
            url,
            headers,
            body,
            ignored,
            old_spelling,
            today,
            fingerprint,
            as_queued,
        };
        Self {
            fingerprint: wanted.by(Some(&wanted.today), None, &wanted.url, &wanted.body),
            ..wanted
        }
    }

    pub(crate) fn matches(&self, record: &Record) -> bool {
        self.body_as_in(record).is_some()
    }

    /// The body as the record's request spelled it, if that is this request.
    pub(crate) fn body_as_in(&self, record: &Record) -> Option<Cow<'_, Body>> {
        let is_stored = |fingerprint: Fingerprint| fingerprint.matches(&record.fingerprint);
        let by = record.comparison.as_ref();
        let key = record.open().and_then(|open| Some(&open.scheme.as_ref()?.place));
        let is_own_row = |row: Fingerprint| is_stored(row) || row.tag() == record.row;
        let is_same = match by {
            _ if self.as_queued.is_some_and(is_own_row) => true,
            Some(by) if *by == self.today => is_stored(self.fingerprint),
            _ => is_stored(self.by(by, key, &self.url, &self.body)),
        };
        if is_same {
            return Some(Cow::Borrowed(&self.body));
        }

        let OldSpelling { query, form } = &self.old_spelling;
        let mut url = (query.is_some() || form.is_some()).then(|| self.url.clone())?;
        url.set_query(query.as_deref().or(self.url.query()));
        let body = form.clone().map_or_else(|| self.body.clone(), Body::Bytes);
        is_stored(self.by(by, key, &url, &body)).then_some(Cow::Owned(body))
    }

    /// A record without a comparison was made when only declared headers selected an account, and
    /// secrets in the query counted. If it is open, it says where its `key` went.
    fn by(
        &self,
        comparison: Option<&Comparison>,
        key: Option<&KeyPlace>,
        url: &Url,
        body: &Body,
    ) -> Fingerprint {
        let (url, key) = match comparison {
            Some(by) => (by.roles.split_query(url, by.key.as_ref()).0, by.key.as_ref()),
            None => (Cow::Borrowed(url), key.or(self.today.key.as_ref())),
        };
        let is_account = |name: &HeaderName, value: &HeaderValue| match comparison {
            Some(by) => by.roles.is_account(name, value),
            None => self.today.roles.declares_account(name),
        };
        let parts = Parts { method: &self.method, url: &url, headers: &self.headers, body };
        Fingerprint::of(parts, is_account, key, &self.ignored)
    }
}
