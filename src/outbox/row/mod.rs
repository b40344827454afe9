//! A queued request as text. This is a stored format, which every later release must read.
//!
//! It is a JSON envelope in ASCII, so that a database in any encoding takes it. A reader ignores
//! fields that it does not know: one that it may not ignore needs a new [`FORMAT`].

mod content;
pub(crate) mod reason;
mod sealed;

use std::borrow::Cow;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Position;

#[cfg(feature = "encryption")]
pub(crate) use self::sealed::reseal;
use super::traceparent::TraceParent;
use crate::crypto::{KeyId, Keys, Unopened};
use crate::engine::Call;
use crate::operation::RecordId;
use crate::types::digest::Digest;
use crate::types::invalid::BadRequest;
use crate::types::runtime::FOREVER;

pub(crate) const FORMAT: u32 = 1;
/// The longest text that is written or read.
pub(crate) const MAX_SIZE: usize = 8 << 20;
/// With the longest scope, it still fits in an entry of a PostgreSQL index.
const MAX_ORIGIN_LENGTH: usize = 300;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub(crate) struct Row {
    pub(crate) call: Call,
    pub(crate) context: Option<String>,
    pub(crate) delay: Duration,
    pub(crate) valid_for: Duration,
    /// The `keep_settled` that it was queued under.
    pub(crate) keep: Duration,
    pub(crate) queued_by: Option<TraceParent>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("the row is damaged: {0}")]
    Damaged(&'static str),
    #[error("the row has format {0}, from a newer release of onceward; this one reads {FORMAT}")]
    Newer(u32),
    #[error("the row is larger than {} MiB", MAX_SIZE >> 20)]
    TooLarge,
    #[error("the row is {0}")]
    Sealed(Unopened),
    #[error("the row's reason is {0}")]
    SealedReason(Unopened),
    #[cfg(feature = "encryption")]
    #[error(transparent)]
    Unsealable(crate::crypto::Unsealable),
}

impl Unreadable {
    const NOT_A_ROW: Self = Self::Damaged("it is not the text that `encode` gives");
}

/// The insert statements copy `format`, `origin`, `scope`, `name` and `delay_ms` into columns.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    origin: Cow<'a, str>,
    scope: Cow<'a, str>,
    name: Cow<'a, str>,
    delay_ms: u64,
    valid_ms: u64,
    keep_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sealed_with: Option<KeyId>,
    /// Of the content, since base64 with a changed letter still decodes, to another amount.
    sha256: Digest,
    #[serde(borrow)]
    content: Cow<'a, str>,
}

/// All that the envelopes of other formats are sure to have.
#[derive(Deserialize)]
struct AnyFormat {
    format: u32,
}

impl<'a> Envelope<'a> {
    fn parse(text: &'a [u8]) -> Result<Self, Unreadable> {
        if text.len() > MAX_SIZE {
            return Err(Unreadable::TooLarge);
        }
        match serde_json::from_slice(text) {
            Ok(envelope @ Envelope { format: FORMAT, .. }) => Ok(envelope),
            _ => Err(match serde_json::from_slice(text) {
                Ok(AnyFormat { format }) if format > FORMAT => Unreadable::Newer(format),
                _ => Unreadable::NOT_A_ROW,
            }),
        }
    }

    fn id(&self) -> RecordId {
        let [origin, scope, name] =
            [&self.origin, &self.scope, &self.name].map(|it| unescape(it.as_bytes()).into());
        RecordId { origin, scope, name }
    }
}

impl Row {
    pub(crate) fn id(&self) -> RecordId {
        let Call { origin, scope, options, .. } = &self.call;
        let name = options.name.clone().unwrap_or_default();
        RecordId { origin: origin.clone(), scope: scope.clone(), name }
    }
}

pub(crate) fn encode(keys: &Keys, row: &Row) -> Result<String, BadRequest> {
    let id = row.id();
    let origin = escape(&id.origin);
    if origin.len() > MAX_ORIGIN_LENGTH {
        return Err(BadRequest::new(format!("its origin is over {MAX_ORIGIN_LENGTH} bytes long")));
    }
    let content = content::encode(&row.call, row.context.as_deref())?;
    let millis = |duration: Duration| duration.min(FOREVER).as_millis() as u64;
    let mut envelope = Envelope {
        format: FORMAT,
        origin,
        scope: escape(&id.scope),
        name: escape(&id.name),
        delay_ms: millis(row.delay),
        valid_ms: millis(row.valid_for),
        keep_ms: millis(row.keep),
        traceparent: row.queued_by.map(|span| span.to_string()),
        sealed_with: None,
        sha256: Digest([0; 32]),
        content: Cow::default(),
    };
    envelope.put_content(keys, content).map_err(BadRequest::from_display)?;
    let text = serde_json::to_string(&envelope).map_err(BadRequest::from_display)?;
    if text.len() > MAX_SIZE {
        return Err(BadRequest::from_display(Unreadable::TooLarge));
    }
    Ok(text)
}

/// No error quotes the text, which may hold what a customer typed.
pub(crate) fn decode(keys: &Keys, text: &[u8]) -> Result<Row, Unreadable> {
    let envelope = Envelope::parse(text)?;
    let (call, context) = content::decode(envelope.open_content(keys)?.into(), envelope.id())?;
    // The origin decides whose credentials are sent to the URL.
    if call.request.url[..Position::AfterPort] != *call.origin {
        return Err(Unreadable::Damaged("its URL is not at its origin"));
    }
    let [delay, valid_for, keep] = [envelope.delay_ms, envelope.valid_ms, envelope.keep_ms]
        .map(|millis| Duration::from_millis(millis).min(FOREVER));
    let queued_by = envelope.traceparent.as_deref().and_then(TraceParent::parse);
    Ok(Row { call, context, delay, valid_for, keep, queued_by })
}

/// Checks all that can be checked without keys, and gives the key that sealed it, if any.
pub(crate) fn check(text: &[u8]) -> Result<Option<KeyId>, Unreadable> {
    let envelope = Envelope::parse(text)?;
    match envelope.sealed_with {
        Some(_) => drop(envelope.stored_content()?),
        None => drop(decode(&Keys::default(), text)?),
    }
    Ok(envelope.sealed_with)
}

/// Any text as printable ASCII, for a column.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, ESCAPED).into()
}

pub(crate) fn unescape(column: &[u8]) -> Cow<'_, str> {
    percent_decode(column).decode_utf8_lossy()
}
