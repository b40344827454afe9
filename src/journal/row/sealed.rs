//! A sealed record. This is a stored format, which every later release must read.
//!
//! The record opens only under its own name and revision, and the payload only beside that very
//! ciphertext.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Encoded, Row};
use crate::BoxError;
use crate::crypto::{Key, KeyId, Keys};
use crate::operation::{Entry, JournalError, RecordId, Revision};
use crate::types::digest::{Digest, Hasher};

/// How an envelope begins, and no plain record does.
const START: &str = r#"{"sealed_with":"#;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    sealed_with: KeyId,
    has_payload: bool,
    /// In base64.
    record: String,
}

/// `json` is the entry's record.
pub(super) fn seal(
    key: &Key,
    id: &RecordId,
    entry: &Entry,
    json: &[u8],
) -> Result<Encoded, BoxError> {
    let has_payload = !entry.payload.is_empty();
    let record = key.seal(record_place(id, entry.record.revision, has_payload), json)?;
    let record = BASE64_STANDARD.encode(record);
    let envelope = Envelope { sealed_with: key.id().clone(), has_payload, record };
    let payload = match has_payload {
        true => key.seal(envelope.payload_place(), &entry.payload)?.into(),
        false => Bytes::new(),
    };
    Ok(Encoded { json: serde_json::to_string(&envelope)?, payload })
}

impl Envelope {
    /// `None` if the row is plain.
    pub(super) fn of(row: &Row) -> Result<Option<Self>, JournalError> {
        let parse = || serde_json::from_slice(&row.json).map_err(|error| row.damaged(&error));
        row.json.starts_with(START.as_bytes()).then(parse).transpose()
    }

    pub(super) fn key(&self) -> &KeyId {
        &self.sealed_with
    }

    pub(super) fn open_record(&self, keys: &Keys, row: &Row) -> Result<Vec<u8>, JournalError> {
        let sealed = BASE64_STANDARD.decode(&self.record);
        let sealed = sealed.map_err(|_| row.unreadable("its sealed record is damaged"))?;
        keys.open(self.key(), record_place(&row.id, row.revision, self.has_payload), &sealed)
            .map_err(|why| row.unreadable(format_args!("its record is {why}")))
    }

    pub(super) fn open_payload(&self, keys: &Keys, row: &Row) -> Result<Vec<u8>, JournalError> {
        // Format 1 on SQLite left zeros in place of a payload that was erased.
        if !self.has_payload && row.payload.iter().all(|&byte| byte == 0) {
            return Ok(Vec::new());
        }
        keys.open(self.key(), self.payload_place(), &row.payload)
            .map_err(|why| row.unreadable(format_args!("its body is {why}")))
    }

    fn payload_place(&self) -> Digest {
        Hasher::default().field("onceward payload").field(&self.record).finish()
    }
}

fn record_place(id: &RecordId, revision: Revision, has_payload: bool) -> Digest {
    id.hasher("onceward record")
        .field(revision.generation.0.to_le_bytes())
        .field(revision.count.to_le_bytes())
        .field([u8::from(has_payload)])
        .finish()
}
