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
        self.sha256 = Some(Hasher::default().raw(&stored).finish());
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
            .filter(|stored| Some(Hasher::default().raw(stored).finish()) == self.sha256)
            .ok_or(Unreadable::Damaged("its content does not match its checksum"))
    }

    fn place(&self) -> Digest {
        let [delay, valid, keep] = [Some(self.delay_ms), self.valid_ms, self.keep_ms]
            .map(|it| it.unwrap_or(u64::MAX).to_le_bytes());
        self.id().hasher("onceward row").field(delay).field(valid).field(keep).finish()
    }
}
