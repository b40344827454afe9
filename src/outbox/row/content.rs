//! The part of a row that may be sensitive: a line of JSON, and then the body as it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Unreadable;
use crate::contract::Mode;
use crate::operation::Fingerprint;
use crate::types::digest::Tag;
use crate::types::invalid::BadRequest;

const MAX_BODY_AND_CONTEXT: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Content {
    #[serde(with = "http_serde::method")]
    pub(crate) method: Method,
    pub(crate) url: Url,
    #[serde(with = "crate::types::header_pairs")]
    pub(crate) headers: HeaderMap,
    #[serde(skip)]
    pub(crate) body: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) route: Option<Arc<str>>,
    /// Each is the steps of a JSON pointer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignored: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) limits: Option<Limits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) store: Option<Store>,
    /// These three are of the client that queued it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<Tag>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<Arc<str>>,
    /// All that is left of the request, once it has been erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) erased: Option<Fingerprint>,
}

/// What matters of a request's own policy, since a worker makes one attempt at a time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) deadline: Duration,
}

/// What the journal may hold.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Store {
    pub(crate) request_body: bool,
    pub(crate) answer: bool,
}

/// The arguments of `onceward_queue`, which SQL writes as plain JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FromSql {
    method: String,
    url: String,
    headers: Option<BTreeMap<String, String>>,
    body: Option<String>,
    context: Option<String>,
}

impl Content {
    pub(crate) fn bare(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            context: None,
            key: None,
            route: None,
            ignored: Vec::new(),
            limits: None,
            store: None,
            base: None,
            mode: None,
            account: None,
            erased: None,
        }
    }

    pub(super) fn check_size(&self) -> Result<(), BadRequest> {
        let size = self.body.len() + self.context.as_ref().map_or(0, String::len);
        if size <= MAX_BODY_AND_CONTEXT {
            return Ok(());
        }
        Err(BadRequest::new(format!(
            "its body and context are {size} bytes, and a row holds at most {} MiB",
            MAX_BODY_AND_CONTEXT >> 20
        )))
    }

    pub(super) fn encode(&self) -> serde_json::Result<Vec<u8>> {
        Ok([&serde_json::to_vec(self)?[..], b"\n", &self.body].concat())
    }

    pub(super) fn decode(bytes: Bytes) -> Result<Self, Unreadable> {
        let decoded = memchr::memchr(b'\n', &bytes).and_then(|end| {
            let head = serde_json::from_slice(&bytes[..end]).ok()?;
            Some(Self { body: bytes.slice(end + 1..), ..head })
        });
        decoded.ok_or(Unreadable::Damaged("its content is not a request"))
    }
}

impl TryFrom<FromSql> for Content {
    type Error = Unreadable;

    fn try_from(
        FromSql { method, url, headers, body, context }: FromSql,
    ) -> Result<Self, Unreadable> {
        let method = method.parse().map_err(|_| Unreadable::Damaged("its method is not valid"))?;
        let url = url.parse().map_err(|_| Unreadable::Damaged("its URL is not valid"))?;
        let mut content = Self { context, ..Self::bare(method, url) };
        for (name, value) in headers.unwrap_or_default() {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            header
                .and_then(|(name, value)| content.headers.try_append(name, value).ok())
                .ok_or(Unreadable::Damaged("one of its headers is not valid"))?;
        }
        if let Some(body) = body {
            let json = HeaderValue::from_static("application/json");
            content.headers.entry(CONTENT_TYPE).or_insert(json);
            content.body = body.into();
        }
        Ok(content)
    }
}
