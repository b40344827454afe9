//! A queued request as text. This is a stored format, which every later release must read.
//!
//! It is a JSON envelope. From Rust it is ASCII, so that a database in any encoding takes it.

mod content;
pub(crate) mod reason;
mod sealed;

use std::borrow::Cow;
use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use url::Position;

use self::content::FromSql;
pub(crate) use self::content::{Content, Limits, Store};
use super::audience::Audience;
use super::route;
use super::traceparent::TraceParent;
use crate::crypto::{KeyId, Keys, Unopened, Unsealable};
use crate::operation::RecordId;
pub(crate) use crate::operation::identity::Source;
use crate::types::digest::Digest;
use crate::types::invalid::BadRequest;
use crate::types::runtime::FOREVER;

pub(crate) const FORMAT: u32 = 2;
/// The longest text that is written or read.
pub(crate) const MAX_SIZE: usize = 8 << 20;
/// With the longest scope, these two still fit in an entry of a PostgreSQL index.
const MAX_ORIGIN_LENGTH: usize = 300;
const MAX_ORDER_KEY_LENGTH: usize = 255;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) id: RecordId,
    pub(crate) content: Content,
    pub(crate) order_key: Option<String>,
    pub(crate) delay: Duration,
    /// `None` is the default.
    pub(crate) valid_for: Option<Duration>,
    pub(crate) queued_by: Option<TraceParent>,
    pub(crate) source: Source,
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
    #[error(transparent)]
    Unsealable(Unsealable),
}

impl Unreadable {
    const NOT_A_ROW: Self = Self::Damaged("it is not the text that `encode` gives");
}

/// Inserting copies the fields up to `audience` into columns.
#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    origin: Cow<'a, str>,
    scope: Cow<'a, str>,
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_key: Option<Cow<'a, str>>,
    delay_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid_ms: Option<u64>,
    #[serde(default)]
    route: String,
    #[serde(default)]
    audience: String,
    /// Format 1 has it, and sealed its content for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    keep_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed_with: Option<KeyId>,
    /// Its writer had a key ring, if only one that leaves rows plain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_keys: bool,
    /// Of the content, since base64 with a changed letter still decodes, to another amount.
    sha256: Option<Digest>,
    #[serde(borrow, default)]
    content: Cow<'a, str>,
    /// In place of those two.
    #[serde(skip_serializing)]
    request: Option<FromSql>,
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
            Ok(envelope @ Envelope { format: 1..=FORMAT, .. }) => Ok(envelope),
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
    pub(crate) const DEFAULT_VALID_FOR: Duration = Duration::from_secs(3 * 24 * 60 * 60);

    /// Refuses what no table could hold.
    pub(crate) fn check(&self) -> Result<(), BadRequest> {
        let is_bad_key = |key: &String| {
            !(1..=MAX_ORDER_KEY_LENGTH).contains(&key.len()) || key.contains(char::is_control)
        };
        if escape(&self.id.origin).len() > MAX_ORIGIN_LENGTH {
            Err(BadRequest::new(format!("its origin is over {MAX_ORIGIN_LENGTH} bytes long")))
        } else if self.order_key.as_ref().is_some_and(is_bad_key) {
            Err(BadRequest::new(format!(
                "the key of in_order must be 1 to {MAX_ORDER_KEY_LENGTH} bytes long, without control characters"
            )))
        } else {
            self.content.check_size()
        }
    }

    pub(crate) fn encode(&self, keys: &Keys) -> Result<String, Unreadable> {
        let millis = |duration: Duration| duration.min(FOREVER).as_millis() as u64;
        let mut envelope = Envelope {
            format: if self.source == Source::Format1 { 1 } else { FORMAT },
            origin: escape(&self.id.origin),
            scope: escape(&self.id.scope),
            name: escape(&self.id.name),
            order_key: self.order_key.as_deref().map(escape),
            delay_ms: millis(self.delay),
            valid_ms: self.valid_for.map(millis),
            route: self.route(),
            audience: self.audience(keys).to_string(),
            keep_ms: None,
            traceparent: self.queued_by.map(|span| span.to_string()),
            sealed_with: None,
            has_keys: keys.has_ring(),
            sha256: None,
            content: Cow::default(),
            request: None,
        };
        let content = self.content.encode().map_err(|_| Unreadable::NOT_A_ROW)?;
        envelope.put_content(keys, content).map_err(Unreadable::Unsealable)?;
        let text = serde_json::to_string(&envelope).map_err(|_| Unreadable::NOT_A_ROW)?;
        if text.len() > MAX_SIZE { Err(Unreadable::TooLarge) } else { Ok(text) }
    }

    /// No error quotes the text, which may hold what a customer typed.
    pub(crate) fn decode(keys: &Keys, text: &[u8]) -> Result<Self, Unreadable> {
        let mut envelope = Envelope::parse(text)?;
        let id = envelope.id();
        let content = match envelope.request.take() {
            Some(request) => request.try_into()?,
            None => Content::decode(envelope.open_content(keys)?.into())?,
        };
        // The origin decides whose credentials are sent to the URL.
        if content.url[..Position::AfterPort] != *id.origin {
            return Err(Unreadable::Damaged("its URL is not at its origin"));
        }
        let duration = |millis| Duration::from_millis(millis).min(FOREVER);
        Ok(Self {
            id,
            content,
            order_key: envelope.order_key.map(|key| unescape(key.as_bytes()).into()),
            delay: duration(envelope.delay_ms),
            valid_for: envelope.valid_ms.map(duration),
            queued_by: envelope.traceparent.as_deref().and_then(TraceParent::parse),
            source: match envelope.format {
                1 => Source::Format1,
                _ if Audience::parse(&envelope.audience).is_sql => Source::Sql,
                _ => Source::Rust,
            },
        })
    }

    /// Which workers may take it, once it is encoded with these keys.
    pub(crate) fn audience(&self, keys: &Keys) -> Audience {
        let Content { base, mode, account, .. } = &self.content;
        Audience {
            is_sql: self.source == Source::Sql,
            key: keys.sealing().map(|key| key.id().to_string()),
            ..Audience::of(*base, *mode, account.as_deref())
        }
    }

    pub(crate) fn route(&self) -> String {
        route::label(self.content.route.as_deref().unwrap_or(self.content.url.path()))
    }
}

/// Checks all that can be checked without keys, and gives the key that sealed it, if any.
pub(crate) fn check(text: &[u8]) -> Result<Option<KeyId>, Unreadable> {
    let envelope = Envelope::parse(text)?;
    match envelope.sealed_with {
        Some(_) => drop(envelope.stored_content()?),
        None => drop(Row::decode(&Keys::default(), text)?),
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
