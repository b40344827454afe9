//! A record as a database holds it: JSON, beside the payload and the columns that SQL needs.

mod sealed;

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;

use self::sealed::Envelope;
pub(super) use self::sealed::START as SEALED_START;
use super::store::{Filter, Listed, Sealing};
use crate::crypto::Keys;
use crate::operation::{
    Entry, JournalError, JournalErrorKind, Record, RecordId, Revision, Snapshot, Times,
};

const USUAL_LENGTH: usize = 1000;
/// How many of the latest records of each stage show whether a journal is sealed.
pub(super) const SAMPLE: i64 = 32;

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

/// `None` if the row is not sealed as the filter wants.
pub(super) fn listed(keys: &Keys, filter: &Filter, row: Row) -> Option<Listed> {
    let envelope = Envelope::of(&row);
    let sealing = match &envelope {
        Ok(envelope) if keys.is_current(envelope.as_ref().map(Envelope::key)) => Sealing::Current,
        _ => Sealing::Outdated,
    };
    filter.sealing.is_none_or(|wanted| wanted == sealing).then(|| Listed {
        record: envelope.and_then(|envelope| record(keys, &row, envelope.as_ref())),
        id: row.id,
        times: row.times,
    })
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
