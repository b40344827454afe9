//! A record as a database holds it: JSON, beside the payload and the columns that SQL needs.

use std::sync::Arc;

use super::{JournalError, JournalErrorKind, Record, RecordId};

pub(super) fn encode(id: &RecordId, record: &Record) -> Result<String, JournalError> {
    serde_json::to_string(record).map_err(|error| {
        JournalError::about(id, JournalErrorKind::Unavailable, format_args!("unstorable: {error}"))
    })
}

pub(super) fn decode(id: &RecordId, json: &[u8]) -> Result<Arc<Record>, JournalError> {
    // serde's own message may quote what is stored.
    serde_json::from_slice(json).map_err(|error| {
        let why = format_args!("its record is damaged at byte {}", error.column());
        JournalError::about(id, JournalErrorKind::Unreadable, why)
    })
}
