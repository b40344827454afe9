//! Finding a key in a request, and putting one there.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderName, HeaderValue};
use url::form_urlencoded;

use super::key::{KeyPlace, KeyScheme};
use crate::types::body::Body;
use crate::types::invalid::BadRequest;
use crate::types::json::{self, Pointer};
use crate::types::request::{BodyFormat, Request};

impl KeyScheme {
    /// The key that the caller has already put where the server looks for one.
    pub(crate) fn find(&self, request: &Request) -> Result<Option<String>, BadRequest> {
        match &self.place {
            KeyPlace::Header(name) => {
                let values = request.headers.get_all(&**name).iter();
                only(values.map(|value| self.unquote(&String::from_utf8_lossy(value.as_bytes()))))
            }
            KeyPlace::Query(name) => {
                field(request.url.query().unwrap_or_default().as_bytes(), name)
            }
            KeyPlace::Body(pointer) => match KeyedBody::of(request, pointer)? {
                KeyedBody::Form(bytes, name) => field(bytes, &name),
                KeyedBody::Json(text, pointer) => json::string_at(text, &pointer),
            },
        }
    }

    /// Takes out a key header that was set by hand, and says whether there was one. It is then
    /// placed like any other key, since as given it might lack its quotes, or be marked as a
    /// secret and so be left out of the journal.
    pub(crate) fn remove_header(&self, request: &mut Request) -> bool {
        matches!(&self.place, KeyPlace::Header(name) if request.headers.remove(&**name).is_some())
    }

    /// Adds `key` to a request in which [`find`](Self::find) found none. No other byte changes.
    pub(crate) fn place(&self, request: &mut Request, key: &str) -> Result<(), BadRequest> {
        match &self.place {
            KeyPlace::Header(name) => {
                let value = if self.quoted { format!("\"{key}\"") } else { key.to_owned() };
                request.headers.insert(
                    HeaderName::try_from(&**name).map_err(BadRequest::from_display)?,
                    HeaderValue::try_from(value).map_err(BadRequest::from_display)?,
                );
            }
            KeyPlace::Query(name) => drop(request.url.query_pairs_mut().append_pair(name, key)),
            KeyPlace::Body(pointer) => {
                let body = match KeyedBody::of(request, pointer)? {
                    KeyedBody::Json(text, pointer) => {
                        json::with_string_at(text, &pointer, key)?.into()
                    }
                    KeyedBody::Form(bytes, name) => {
                        let field = form_urlencoded::Serializer::new(String::new())
                            .append_pair(&name, key)
                            .finish();
                        let separator: &[u8] = if bytes.is_empty() { b"" } else { b"&" };
                        Bytes::from([bytes, separator, field.as_bytes()].concat())
                    }
                };
                request.body = Body::Bytes(body);
                request.headers.remove(CONTENT_LENGTH);
                request
                    .headers
                    .entry(CONTENT_TYPE)
                    .or_insert(HeaderValue::from_static("application/json"));
            }
        }
        Ok(())
    }

    fn unquote(&self, value: &str) -> String {
        let inner = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
        inner.filter(|_| self.quoted).unwrap_or(value).to_owned()
    }
}

/// A body that can hold a key, and the key's place in it.
enum KeyedBody<'a> {
    Json(&'a str, Pointer),
    Form(&'a [u8], String),
}

impl<'a> KeyedBody<'a> {
    fn of(request: &'a Request, pointer: &str) -> Result<Self, BadRequest> {
        let unfit = || {
            BadRequest::new(format!(
                "this route takes its key in the body at {pointer}, so the body must be a JSON object or a form"
            ))
        };
        let pointer: Pointer = pointer.parse().map_err(BadRequest::from_display)?;
        let Body::Bytes(bytes) = &request.body else { return Err(unfit()) };
        match BodyFormat::of(&request.headers) {
            BodyFormat::Form => Ok(Self::Form(bytes, pointer.form_field())),
            BodyFormat::Json | BodyFormat::Undeclared if bytes.is_empty() => {
                Ok(Self::Json("{}", pointer))
            }
            BodyFormat::Json | BodyFormat::Undeclared => {
                Ok(Self::Json(str::from_utf8(bytes).map_err(|_| unfit())?, pointer))
            }
            BodyFormat::Multipart { .. } | BodyFormat::Other => Err(unfit()),
        }
    }
}

fn field(encoded: &[u8], name: &str) -> Result<Option<String>, BadRequest> {
    let pairs = form_urlencoded::parse(encoded).filter(|(field, _)| field == name);
    only(pairs.map(|(_, value)| value.into_owned()))
}

fn only(mut keys: impl Iterator<Item = String>) -> Result<Option<String>, BadRequest> {
    match (keys.next(), keys.next()) {
        (key, None) => Ok(key),
        _ => Err(BadRequest::new("the request holds more than one idempotency key")),
    }
}

/// Refuses a caller's own key that could change on its way to the server.
pub(crate) fn check_key(key: &str, max_length: usize) -> Result<(), BadRequest> {
    let plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if key.is_empty() || key.len() > max_length {
        let length = key.len();
        Err(BadRequest::new(format!(
            "an idempotency key must be 1 to {max_length} bytes long, not {length}"
        )))
    } else if !key.bytes().all(plain) || key.trim() != key {
        Err(BadRequest::new(
            "an idempotency key must be printable ASCII, without quotes, backslashes or spaces at its ends",
        ))
    } else {
        Ok(())
    }
}
