//! A record as a database holds it: JSON, beside the payload and the columns that SQL needs.
//!
//! A sealed record opens only under its own name and revision, and its payload only beside that
//! very ciphertext.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;

use super::store::{Cursor, Durability, Filter, Listed, Page, Sealing, Swap};
use crate::crypto::{DamagedEnvelope, Envelope, Keys};
use crate::operation::{
    Entry, JournalError, JournalErrorKind, Record, RecordId, Revision, Snapshot, Times,
};
use crate::types::digest::{Digest, Hasher};
use crate::types::invalid::BoxError;

const USUAL_LENGTH: usize = 1000;
/// How many records one step of a listing gives.
pub(super) const LISTING_STEP: usize = 256;

/// A record and its payload, to be written.
#[derive(Default)]
pub(super) struct Encoded {
    /// Or the envelope that holds it.
    pub(super) json: Vec<u8>,
    /// Empty only if the entry's is.
    pub(super) payload: Bytes,
}

/// A row as it was read. In a listing it has no payload.
pub(super) struct Row {
    pub(super) id: RecordId,
    /// From the columns, which a swap goes by.
    pub(super) revision: Revision,
    pub(super) json: Vec<u8>,
    pub(super) payload: Vec<u8>,
    pub(super) times: Times,
}

/// Gives empty columns for a deletion.
pub(super) fn encode(keys: &Keys, swap: &Swap) -> Result<Encoded, JournalError> {
    let Some(Entry { record, payload }) = &swap.new else { return Ok(Encoded::default()) };
    let encode = || -> Result<_, BoxError> {
        let mut json = Vec::with_capacity(USUAL_LENGTH);
        serde_json::to_writer(&mut json, record)?;
        let Some(key) = keys.sealing() else {
            return Ok(Encoded { json, payload: payload.clone() });
        };
        let place = record_place(&swap.id, record.revision, !payload.is_empty());
        let envelope = key.envelope(place, &json)?;
        let payload = match payload.is_empty() {
            true => Bytes::new(),
            false => key.seal(payload_place(&envelope), payload)?.into(),
        };
        Ok(Encoded { json: envelope.to_string().into(), payload })
    };
    encode().map_err(|why| {
        JournalError::about(
            &swap.id,
            JournalErrorKind::Unavailable,
            format_args!("unstorable: {why}"),
        )
    })
}

pub(super) fn decode(keys: &Keys, row: Row) -> Result<Snapshot, JournalError> {
    let envelope = row.envelope()?;
    let (record, has_payload) = row.record(keys, envelope.as_ref())?;
    let payload = match envelope {
        None => row.payload,
        // Format 1 on SQLite left zeros in place of a payload that was erased.
        Some(_) if !has_payload && row.payload.iter().all(|&byte| byte == 0) => Vec::new(),
        Some(envelope) => keys
            .open(&envelope.key, payload_place(&envelope), &row.payload)
            .map_err(|why| row.unreadable(format_args!("its body is {why}")))?,
    };
    Ok(Snapshot { entry: Entry { record, payload: payload.into() }, times: row.times })
}

/// A step of a listing, from all that the database gave for it.
pub(super) fn page(keys: &Keys, filter: &Filter, rows: Vec<(Cursor, Row)>) -> Page {
    let next = rows.get(LISTING_STEP - 1).map(|(cursor, _)| *cursor);
    let listed = rows.into_iter().filter_map(|(cursor, row)| {
        let envelope = row.envelope();
        let sealing = match &envelope {
            Ok(it) if keys.is_current(it.as_ref().map(|it| &it.key)) => Sealing::Current,
            _ => Sealing::Outdated,
        };
        filter.sealing.is_none_or(|wanted| wanted == sealing).then(|| Listed {
            record: envelope.and_then(|envelope| Ok(row.record(keys, envelope.as_ref())?.0)),
            id: row.id,
            times: row.times,
            cursor,
        })
    });
    Page { records: listed.collect(), next }
}

/// The swap that prunes a settled row, whose payload it does not need. `None` if the row cannot be
/// read, since its name might then be lost.
pub(super) fn pruning(keys: &Keys, row: Row) -> Option<Swap> {
    let (record, _) = row.record(keys, row.envelope().ok()?.as_ref()).ok()?;
    if record.is_withdrawn() {
        // Or its row would be sent after all.
        return None;
    }
    let new = Entry { record, payload: Bytes::new() }.pruned();
    Some(Swap { id: row.id, expected: Some(row.revision), new, durability: Durability::Relaxed })
}

/// For a writer with no key ring, in a journal that is marked as sealed.
pub(super) fn needs_keys() -> JournalError {
    let why = "the journal is encrypted, and this process has no keys, so it would write plain \
               text; give it the key ring, by `with_keys` or ONCEWARD_KEYS";
    JournalError::new(JournalErrorKind::NotConfigured, why)
}

impl Row {
    /// `None` if the row is plain.
    fn envelope(&self) -> Result<Option<Envelope>, JournalError> {
        #[derive(Deserialize)]
        struct Format1<'a> {
            sealed_with: &'a str,
            record: &'a str,
        }
        let envelope = if self.json.starts_with(br#"{"sealed_with":"#) {
            let old = serde_json::from_slice(&self.json).or(Err(DamagedEnvelope));
            old.and_then(|old: Format1<'_>| {
                Envelope::from_parts(old.sealed_with, old.record).map(Some)
            })
        } else {
            Envelope::parse(&self.json)
        };
        envelope.map_err(|why| self.unreadable(format_args!("its record is {why}")))
    }

    /// With whether it was sealed as having a payload.
    fn record(
        &self,
        keys: &Keys,
        envelope: Option<&Envelope>,
    ) -> Result<(Arc<Record>, bool), JournalError> {
        let opened = envelope.map(|envelope| {
            let open = |has_payload| {
                let place = record_place(&self.id, self.revision, has_payload);
                envelope.open(keys, place).map(|json| (json, has_payload))
            };
            open(true).or_else(|_| open(false))
        });
        let opened = opened.transpose();
        let opened = opened.map_err(|why| self.unreadable(format_args!("its record is {why}")))?;
        let (json, has_payload) = opened.as_ref().map_or((&self.json, false), |it| (&it.0, it.1));
        // serde's own message may quote what is stored.
        let record = serde_json::from_slice(json).map_err(|error| {
            self.unreadable(format_args!("its record is damaged at byte {}", error.column()))
        })?;
        Ok((record, has_payload))
    }

    fn unreadable(&self, why: impl Display) -> JournalError {
        JournalError::about(&self.id, JournalErrorKind::Unreadable, why)
    }
}

fn record_place(id: &RecordId, revision: Revision, has_payload: bool) -> Digest {
    id.hasher("onceward record")
        .field(revision.generation.0.to_le_bytes())
        .field(revision.count.to_le_bytes())
        .field([u8::from(has_payload)])
        .finish()
}

fn payload_place(envelope: &Envelope) -> Digest {
    Hasher::default().field("onceward payload").field(envelope.base64().to_string()).finish()
}
