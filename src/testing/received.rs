//! A request as the server saw it.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method};
use url::Url;

/// A request that reached a [`TestServer`](super::TestServer).
#[derive(Debug, Clone)]
pub struct Received {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    key: Option<String>,
}

impl Received {
    pub(super) fn new(request: &wiremock::Request, key_header: &HeaderName) -> Self {
        let key = request.headers.get(key_header).map(|value| {
            let text = String::from_utf8_lossy(value.as_bytes());
            let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
            unquoted.unwrap_or(&text).to_owned()
        });
        Self {
            method: request.method.clone(),
            url: request.url.clone(),
            headers: request.headers.clone(),
            body: Bytes::copy_from_slice(&request.body),
            key,
        }
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The path, without the query.
    pub fn path(&self) -> &str {
        self.url.path()
    }

    /// The query, still percent-encoded.
    pub fn query(&self) -> Option<&str> {
        self.url.query()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The idempotency key, without any quotes around it.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Whether both ask for the same thing, whatever their headers.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        (&self.method, &self.url, &self.body) == (&other.method, &other.url, &other.body)
    }
}
