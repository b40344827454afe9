//! The column that says why a row waits. It may quote a handler's error, and so is sealed too, as
//! `sealed:ID:BASE64`. A plain one begins with our own words, and so never looks like that.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Unreadable;
use crate::crypto::{KeyId, Keys};
use crate::operation::RecordId;
use crate::types::digest::Digest;

const START: &str = "sealed:";

/// A reason that cannot be sealed is left out, since the next turn gives another.
pub(crate) fn seal(keys: &Keys, id: &RecordId, reason: String) -> String {
    let Some(key) = keys.sealing().filter(|_| !reason.is_empty()) else { return reason };
    key.seal(place(id), reason.as_bytes())
        .map(|sealed| format!("{START}{}:{}", key.id(), BASE64_STANDARD.encode(sealed)))
        .unwrap_or_default()
}

pub(crate) fn open(keys: &Keys, id: &RecordId, column: &str) -> Result<String, Unreadable> {
    let Some((key, sealed)) = parse(column)? else { return Ok(column.to_owned()) };
    let reason = keys.open(&key, place(id), &sealed).map_err(Unreadable::SealedReason)?;
    Ok(String::from_utf8_lossy(&reason).into_owned())
}

/// The column under today's key. `None` if it has that key already.
#[cfg(feature = "encryption")]
pub(crate) fn reseal(
    keys: &Keys,
    id: &RecordId,
    column: &str,
) -> Result<Option<String>, Unreadable> {
    if column.is_empty() || keys.is_current(parse(column)?.map(|(key, _)| key).as_ref()) {
        return Ok(None);
    }
    Ok(Some(seal(keys, id, open(keys, id, column)?)))
}

/// `None` if it is plain.
fn parse(column: &str) -> Result<Option<(KeyId, Vec<u8>)>, Unreadable> {
    let Some(rest) = column.strip_prefix(START) else { return Ok(None) };
    let parsed = rest.split_once(':').and_then(|(key, sealed)| {
        Some((key.to_owned().try_into().ok()?, BASE64_STANDARD.decode(sealed).ok()?))
    });
    parsed.map(Some).ok_or(Unreadable::Damaged("its sealed reason is cut short or changed"))
}

fn place(id: &RecordId) -> Digest {
    id.hasher("onceward reason").finish()
}
