//! A reply as the rules see it.

use std::borrow::Cow;
use std::cell::OnceCell;

use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Method, StatusCode};
use serde_json::Value;

use crate::types::request::media_type;

/// A reply, and as much of its request as reading it takes.
#[derive(Debug)]
pub(crate) struct Exchange<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) keyed: bool,
    /// Whether the request is of the safe class.
    pub(crate) read: bool,
    /// Whether an earlier attempt may have been applied.
    pub(crate) in_doubt: bool,
    pub(crate) status: StatusCode,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
    /// Whether `body` is only the start of the body.
    pub(crate) partial: bool,
}

impl Exchange<'_> {
    /// Whether the reply has this header with this value, in any letter case.
    pub(super) fn says(&self, header: &str, wanted: &str) -> bool {
        let mut values = self.headers.get_all(header).iter();
        values.any(|value| value.as_bytes().eq_ignore_ascii_case(wanted.as_bytes()))
    }

    /// Decompressing a reply removes this header.
    fn is_compressed(&self) -> bool {
        self.headers.contains_key(CONTENT_ENCODING)
            && !self.says(CONTENT_ENCODING.as_str(), "identity")
    }

    fn charset(&self) -> Option<&'static Encoding> {
        let media_type = media_type(self.headers)?;
        Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
    }
}

/// A reply's body, which is decoded when the first rule looks into it.
pub(super) struct LazyBody<'a> {
    exchange: &'a Exchange<'a>,
    text: OnceCell<Cow<'a, str>>,
    json: OnceCell<Option<Value>>,
}

impl<'a> LazyBody<'a> {
    pub(super) fn of(exchange: &'a Exchange<'a>) -> Self {
        Self { exchange, text: OnceCell::new(), json: OnceCell::new() }
    }

    /// Whether the body holds `wanted`, or `None` if it may be in a part that cannot be read.
    pub(super) fn contains(&self, wanted: &str) -> Option<bool> {
        let exchange = self.exchange;
        if exchange.is_compressed() && !exchange.body.is_empty() {
            return None;
        }
        let decode = || exchange.charset().unwrap_or(UTF_8).decode(exchange.body).0;
        let found = self.text.get_or_init(decode).contains(wanted);
        (found || !exchange.partial).then_some(found)
    }

    /// `Null` if the body is plainly not JSON, and `None` if it may be but cannot be read.
    pub(super) fn json(&self) -> Option<&Value> {
        self.json.get_or_init(|| parse(self.exchange)).as_ref()
    }
}

/// Accepts a byte-order mark, malformed UTF-8 and trailing text.
fn parse(exchange: &Exchange<'_>) -> Option<Value> {
    // JSON is UTF-8 whatever its label says (RFC 8259, section 11), but for the rare UTF-16.
    let wide = exchange.charset().filter(|charset| !charset.is_ascii_compatible());
    let text = wide.unwrap_or(UTF_8).decode(exchange.body).0;
    let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
    match text.as_bytes() {
        [] | [b'{' | b'[', ..] if exchange.partial => None,
        [b'{' | b'[', ..] => serde_json::Deserializer::from_str(text).into_iter().next()?.ok(),
        [_, ..] if exchange.is_compressed() => None,
        _ => Some(Value::Null),
    }
}
