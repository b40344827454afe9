//! A row's content within its envelope: plain, or sealed for that envelope's name and times.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Envelope, Unreadable};
use crate::crypto::{Keys, Unsealable};
use crate::types::digest::{Digest, Hasher};

impl Envelope<'_> {
    /// Every other field must be set already.
    pub(super) fn put_content(&mut self, keys: &Keys, content: Vec<u8>) -> Result<(), Unsealable> {
        let stored = match keys.sealing() {
            Some(key) => key.seal(self.place(), &content)?,
            None => content,
        };
        self.sealed_with = keys.sealing().map(|key| key.id().clone());
        // Of the ciphertext, since a digest of the request would let it be guessed.
        self.sha256 = Hasher::default().raw(&stored).finish();
        self.content = BASE64_STANDARD.encode(stored).into();
        Ok(())
    }

    pub(super) fn open_content(&self, keys: &Keys) -> Result<Vec<u8>, Unreadable> {
        let stored = self.stored_content()?;
        let Some(key) = &self.sealed_with else { return Ok(stored) };
        keys.open(key, self.place(), &stored).map_err(Unreadable::Sealed)
    }

    pub(super) fn stored_content(&self) -> Result<Vec<u8>, Unreadable> {
        let stored = BASE64_STANDARD.decode(&*self.content).ok();
        stored
            .filter(|stored| Hasher::default().raw(stored).finish() == self.sha256)
            .ok_or(Unreadable::Damaged("its content does not match its checksum"))
    }

    fn place(&self) -> Digest {
        let [delay, valid, keep] =
            [self.delay_ms, self.valid_ms, self.keep_ms].map(u64::to_le_bytes);
        self.id().hasher("onceward row").field(delay).field(valid).field(keep).finish()
    }
}

/// The text under today's key. `None` if it has that key already.
#[cfg(feature = "encryption")]
pub(crate) fn reseal(keys: &Keys, text: &[u8]) -> Result<Option<String>, Unreadable> {
    use serde_json::{Map, Value, json};

    let mut envelope = Envelope::parse(text)?;
    if keys.is_current(envelope.sealed_with.as_ref()) {
        return Ok(None);
    }
    let content = envelope.open_content(keys)?;
    envelope.put_content(keys, content).map_err(Unreadable::Unsealable)?;

    // The fields of a newer release stay.
    let mut fields: Map<String, Value> =
        serde_json::from_slice(text).map_err(|_| Unreadable::NOT_A_ROW)?;
    fields.insert("sha256".into(), json!(envelope.sha256));
    fields.insert("content".into(), json!(envelope.content));
    match envelope.sealed_with {
        Some(key) => fields.insert("sealed_with".into(), json!(key)),
        None => fields.remove("sealed_with"),
    };
    let text = Value::Object(fields).to_string();
    if text.len() > super::MAX_SIZE { Err(Unreadable::TooLarge) } else { Ok(Some(text)) }
}
