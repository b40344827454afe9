//! A record as a database holds it: JSON, beside the payload and the columns that SQL needs.

mod sealed;

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;

use self::sealed::Envelope;
use super::store::WithoutTombstones as _;
use super::store::{Cursor, Durability, Filter, Listed, Page, Sealing, Swap};
use crate::crypto::Keys;
use crate::operation::{
    Entry, JournalError, JournalErrorKind, Record, RecordId, Revision, Snapshot, Times,
};

const USUAL_LENGTH: usize = 1000;
/// How many records one step of a listing gives.
pub(super) const LISTING_STEP: usize = 256;

/// The columns `record` and `payload`, to be written.
#[derive(Default)]
pub(super) struct Encoded {
    pub(super) json: String,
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
pub(super) fn encode(
    keys: &Keys,
    id: &RecordId,
    entry: Option<&Entry>,
) -> Result<Encoded, JournalError> {
    let Some(entry) = entry else { return Ok(Encoded::default()) };
    let unstorable = |error: &dyn Error| {
        JournalError::about(id, JournalErrorKind::Unavailable, format_args!("unstorable: {error}"))
    };
    let mut json = Vec::with_capacity(USUAL_LENGTH);
    serde_json::to_writer(&mut json, &entry.record).map_err(|error| unstorable(&error))?;
    if let Some(key) = keys.sealing() {
        return sealed::seal(key, id, entry, &json).map_err(|error| unstorable(&*error));
    }
    let json = String::from_utf8(json).map_err(|error| unstorable(&error))?;
    Ok(Encoded { json, payload: entry.payload.clone() })
}

pub(super) fn decode(keys: &Keys, row: Row) -> Result<Snapshot, JournalError> {
    let envelope = Envelope::of(&row)?;
    let record = record(keys, &row, envelope.as_ref())?;
    let payload = match envelope {
        Some(envelope) => envelope.open_payload(keys, &row)?,
        None => row.payload,
    };
    Ok(Snapshot { entry: Entry { record, payload: payload.into() }, times: row.times })
}

/// A step of a listing, from all that the database gave for it.
pub(super) fn page(keys: &Keys, filter: &Filter, rows: Vec<(Cursor, Row)>) -> Page {
    let next = rows.get(LISTING_STEP - 1).map(|(cursor, _)| *cursor);
    let listed = rows.into_iter().filter_map(|(cursor, row)| {
        let envelope = Envelope::of(&row);
        let sealing = match &envelope {
            Ok(it) if keys.is_current(it.as_ref().map(Envelope::key)) => Sealing::Current,
            _ => Sealing::Outdated,
        };
        filter.sealing.is_none_or(|wanted| wanted == sealing).then(|| Listed {
            record: envelope.and_then(|envelope| record(keys, &row, envelope.as_ref())),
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
    let record = record(keys, &row, Envelope::of(&row).ok()?.as_ref()).ok()?;
    let new = Entry { record, payload: Bytes::new() }.pruned();
    Some(Swap { id: row.id, expected: Some(row.revision), new, durability: Durability::Relaxed })
}

/// For a writer with no key ring, in a journal that is marked as sealed.
pub(super) fn needs_keys() -> JournalError {
    let why = "the journal is encrypted, and this process has no keys, so it would write plain \
               text; give it the key ring, by `with_keys` or ONCEWARD_KEYS";
    JournalError::new(JournalErrorKind::NotConfigured, why)
}

fn record(keys: &Keys, row: &Row, sealed: Option<&Envelope>) -> Result<Arc<Record>, JournalError> {
    let opened = sealed.map(|envelope| envelope.open_record(keys, row)).transpose()?;
    serde_json::from_slice(opened.as_ref().unwrap_or(&row.json))
        .map_err(|error| row.damaged(&error))
}

impl Row {
    /// serde's own message may quote what is stored.
    fn damaged(&self, error: &serde_json::Error) -> JournalError {
        self.unreadable(format_args!("its record is damaged at byte {}", error.column()))
    }

    fn unreadable(&self, why: impl std::fmt::Display) -> JournalError {
        JournalError::about(&self.id, JournalErrorKind::Unreadable, why)
    }
}
