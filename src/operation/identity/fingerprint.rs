//! Whether two calls under one name ask for the same thing.

mod json;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::contract::KeyPlace;
use crate::types::body::{Body, Piece};
use crate::types::digest::{Digest, Hasher, Tag};
use crate::types::json::Pointer;
use crate::types::request::{BodyFormat, Request};

/// Stored fingerprints must go on matching, so another way to compute one is another variant.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fingerprint {
    V1(Digest),
    /// A stream, which matches nothing.
    Unique,
    /// Of a queued request as it stands, for one who ends its row without a contract.
    AsQueued(Digest),
}

#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    pub(super) method: &'a Method,
    pub(super) url: &'a Url,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a Body,
}

impl<'a> From<&'a Request> for Parts<'a> {
    fn from(Request { method, url, headers, body }: &'a Request) -> Self {
        Self { method, url, headers, body }
    }
}

impl Fingerprint {
    /// Covers the method, the path, the query, the account headers and the body. Leaves out the
    /// key, the `ignored` fields, the order of members and fields, and a multipart boundary.
    pub(super) fn of(
        request: Parts<'_>,
        is_account: impl Fn(&HeaderName, &HeaderValue) -> bool,
        key: Option<&KeyPlace>,
        ignored: &[Pointer],
    ) -> Self {
        let (key_in_query, key_in_body) = match key {
            Some(KeyPlace::Query(name)) => (Some(Pointer::member(name)), None),
            Some(KeyPlace::Body(pointer)) => (None, pointer.parse().ok()),
            Some(KeyPlace::Header(_)) | None => (None, None),
        };
        let mut hasher = Hasher::default();
        hasher.field(request.method.as_str()).field(request.url.path());

        let query = request.url.query().unwrap_or_default().as_bytes();
        add_form(&mut hasher, query, &ignored.iter().chain(&key_in_query).collect::<Vec<_>>());

        let mut accounts: Vec<_> =
            request.headers.iter().filter(|(name, value)| is_account(name, value)).collect();
        accounts.sort_by_key(|(name, _)| name.as_str());
        for (name, value) in accounts {
            hasher.field("account").field(name).field(value);
        }

        let ignored: Vec<_> = ignored.iter().chain(&key_in_body).collect();
        let format = match BodyFormat::of(request.headers) {
            BodyFormat::Undeclared if key_in_body.is_some() => BodyFormat::Json,
            format => format,
        };
        match request.body {
            Body::Stream(_) => return Self::Unique,
            Body::Bytes(bytes) => add_bytes(&mut hasher, bytes, &format, &ignored),
            Body::Pieces(pieces) => pieces.iter().for_each(|piece| match piece {
                Piece::Bytes(bytes) => add_bytes(&mut hasher, bytes, &format, &ignored),
                Piece::File(file) => drop(hasher.field("file").field(file.digest.0)),
            }),
        }
        Self::V1(hasher.finish())
    }

    /// Covers every header, since any of them may select an account.
    pub(crate) fn as_queued(request: &Request) -> Self {
        match Self::of(request.into(), |_, _| true, None, &[]) {
            Self::V1(digest) => Self::AsQueued(digest),
            other => other,
        }
    }

    pub(crate) fn tag(self) -> Option<Tag> {
        match self {
            Self::V1(digest) | Self::AsQueued(digest) => Some(digest.into()),
            Self::Unique => None,
        }
    }

    pub(crate) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::V1(a), Self::V1(b)) | (Self::AsQueued(a), Self::AsQueued(b)) => a == b,
            _ => false,
        }
    }
}

fn add_bytes(hasher: &mut Hasher, bytes: &[u8], format: &BodyFormat, ignored: &[&Pointer]) {
    match format {
        BodyFormat::Form => add_form(hasher, bytes, ignored),
        BodyFormat::Multipart { boundary } => add_multipart(hasher, bytes, boundary, ignored),
        BodyFormat::Json => match json::digest(bytes, ignored) {
            Some(digest) => drop(hasher.field("json").field(digest.0)),
            None => drop(hasher.field("bytes").field(bytes)),
        },
        BodyFormat::Other | BodyFormat::Undeclared => drop(hasher.field("bytes").field(bytes)),
    }
}

fn add_form(hasher: &mut Hasher, encoded: &[u8], ignored: &[&Pointer]) {
    let ignored: Vec<_> = ignored.iter().map(|pointer| pointer.form_field()).collect();
    let mut fields: Vec<_> = encoded
        .split(|&byte| byte == b'&')
        .filter(|field| !field.is_empty())
        .map(|field| {
            let mut halves = field.splitn(2, |&byte| byte == b'=').map(decode);
            (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
        })
        .filter(|(name, _)| !ignored.iter().any(|field| is_within(name, field)))
        .collect();
    // The sort is stable, and `items[][price]` sorts as `items`: in a list, order has meaning.
    fields.sort_by(|a, b| list_name(&a.0).cmp(list_name(&b.0)));
    hasher.field("form").field((fields.len() as u64).to_le_bytes());
    for (name, value) in fields {
        hasher.field(name).field(value);
    }
}

/// Gives bytes, since as text any two malformed sequences would compare equal.
fn decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if encoded.contains(&b'+') {
        let words = encoded.split(|&byte| byte == b'+');
        words
            .map(|word| percent_decode(word).collect())
            .collect::<Vec<Vec<u8>>>()
            .join(&b' ')
            .into()
    } else {
        percent_decode(encoded).into()
    }
}

fn is_within(name: &[u8], field: &str) -> bool {
    matches!(name.strip_prefix(field.as_bytes()), Some([] | [b'[', ..]))
}

fn list_name(name: &[u8]) -> &[u8] {
    &name[..name.windows(2).position(|pair| pair == b"[]").unwrap_or(name.len())]
}

fn add_multipart(hasher: &mut Hasher, bytes: &[u8], boundary: &str, ignored: &[&Pointer]) {
    let head = |field| format!("\r\nContent-Disposition: form-data; name=\"{field}\"");
    let ignored: Vec<_> = ignored.iter().map(|pointer| head(pointer.form_field())).collect();
    let delimiter = format!("--{boundary}");
    let mut start = 0;
    for end in memchr::memmem::find_iter(bytes, &delimiter).chain([bytes.len()]) {
        let part = &bytes[start..end];
        if !ignored.iter().any(|head| part.starts_with(head.as_bytes())) {
            hasher.field("part").field(part);
        }
        start = end + delimiter.len();
    }
}
