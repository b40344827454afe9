//! A request as plain data.

use std::fmt;

use http::header::{CONTENT_TYPE, IF_MATCH, IF_NONE_MATCH, IF_UNMODIFIED_SINCE};
use http::{HeaderMap, Method};
use mime::Mime;
use url::Url;

use crate::body::Body;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

/// How `Content-Type` says that a body is read.
pub(crate) enum BodyFormat {
    Json,
    Form,
    Multipart { boundary: String },
    Other,
    Undeclared,
}

impl Request {
    pub(crate) fn body_format(&self) -> BodyFormat {
        let mime = match self.headers.get(CONTENT_TYPE) {
            None => return BodyFormat::Undeclared,
            Some(value) if value == "application/json" => return BodyFormat::Json,
            Some(_) => media_type(&self.headers),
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

    /// Whether the server would refuse this request once someone has written a newer value.
    pub(crate) fn has_precondition(&self) -> bool {
        // `If-Match: *` holds for every value, and `If-None-Match: "tag"` for every newer one.
        self.headers.get(IF_MATCH).is_some_and(|value| value != "*")
            || self.headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*")
            || self.headers.contains_key(IF_UNMODIFIED_SINCE)
    }
}

pub(crate) fn media_type(headers: &HeaderMap) -> Option<Mime> {
    headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()
}

/// Shows no query, header value or body, since any of them may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("host", &self.url.host_str())
            .field("path", &self.url.path())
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
