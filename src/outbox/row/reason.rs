//! The column that says why a row waits. It may quote a handler's error, and so is sealed too.

use super::Unreadable;
use crate::crypto::{Envelope, Keys};
use crate::operation::RecordId;
use crate::types::digest::Digest;

/// A reason that cannot be sealed is left out, since the next attempt gives another.
pub(crate) fn seal(keys: &Keys, id: &RecordId, reason: String) -> String {
    let Some(key) = keys.sealing().filter(|_| !reason.is_empty()) else { return reason };
    key.envelope(place(id), reason.as_bytes()).map(|it| it.to_string()).unwrap_or_default()
}

pub(crate) fn open(keys: &Keys, id: &RecordId, column: &str) -> Result<String, Unreadable> {
    let Some(envelope) = parse(column)? else { return Ok(column.to_owned()) };
    let reason = envelope.open(keys, place(id)).map_err(Unreadable::SealedReason)?;
    Ok(String::from_utf8_lossy(&reason).into_owned())
}

#[cfg(feature = "encryption")]
pub(crate) fn has_first_key(keys: &Keys, column: &str) -> Result<bool, Unreadable> {
    Ok(column.is_empty() || keys.is_current(parse(column)?.as_ref().map(|it| &it.key)))
}

fn parse(column: &str) -> Result<Option<Envelope>, Unreadable> {
    let damaged = |_| Unreadable::Damaged("its sealed reason is cut short or changed");
    Envelope::parse(column.as_bytes()).map_err(damaged)
}

fn place(id: &RecordId) -> Digest {
    id.hasher("onceward reason").finish()
}
