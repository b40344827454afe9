//! A request as plain data.

use std::fmt;
use std::sync::Arc;

use http::header::{CONTENT_TYPE, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, Method};
use mime::Mime;
use serde::{Deserialize, Serialize};
use url::Url;

use super::body::Body;
use super::header_pairs;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

/// A request that its record and all its attempts share.
#[derive(Clone)]
pub(crate) struct SharedRequest {
    pub(crate) head: Arc<RequestHead>,
    pub(crate) body: Body,
}

/// As JSON, part of the journal's stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RequestHead {
    #[serde(with = "http_serde::method")]
    pub(crate) method: Method,
    pub(crate) url: Url,
    #[serde(with = "header_pairs")]
    pub(crate) headers: HeaderMap,
}

impl From<Request> for SharedRequest {
    fn from(Request { method, url, headers, body }: Request) -> Self {
        Self { head: Arc::new(RequestHead { method, url, headers }), body }
    }
}

impl SharedRequest {
    pub(crate) fn to_request(&self) -> Request {
        let RequestHead { method, url, headers } = (*self.head).clone();
        Request { method, url, headers, body: self.body.clone() }
    }
}

impl RequestHead {
    /// The method and the path.
    pub(crate) fn route(&self) -> Arc<str> {
        [self.method.as_str(), self.url.path()].join(" ").into()
    }

    /// Whether the server would refuse this request once someone has written a newer value.
    pub(crate) fn has_precondition(&self) -> bool {
        // `If-Match: *` holds for every value, and `If-None-Match: "tag"` for every newer one.
        self.headers.get(IF_MATCH).is_some_and(|value| value != "*")
            || self.headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*")
            || self.headers.contains_key(IF_UNMODIFIED_SINCE)
    }
}

/// How `Content-Type` says that a body is read.
pub(crate) enum BodyFormat {
    Json,
    Form,
    Multipart { boundary: String },
    Other,
    Undeclared,
}

impl BodyFormat {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mime = match headers.get(CONTENT_TYPE) {
            None => return BodyFormat::Undeclared,
            Some(value) if value == "application/json" => return BodyFormat::Json,
            Some(_) => media_type(headers),
        };
        let Some(mime) = mime else { return BodyFormat::Other };
        match (mime.type_(), mime.subtype(), mime.suffix(), mime.get_param(mime::BOUNDARY)) {
            (_, mime::JSON, ..) | (_, _, Some(mime::JSON), _) => BodyFormat::Json,
            (mime::APPLICATION, mime::WWW_FORM_URLENCODED, ..) => BodyFormat::Form,
            (mime::MULTIPART, _, _, Some(boundary)) => {
                BodyFormat::Multipart { boundary: boundary.to_string() }
            }
            _ => BodyFormat::Other,
        }
    }
}

pub(crate) fn media_type(headers: &HeaderMap) -> Option<Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

/// Shows no path, query, header value or body, since any of them may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("host", &self.url.host_str())
            .field("headers", &HeaderNames(&self.headers))
            .finish_non_exhaustive()
    }
}

/// Headers for `Debug`, without their values.
pub(crate) struct HeaderNames<'a>(pub(crate) &'a HeaderMap);

impl fmt::Debug for HeaderNames<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
