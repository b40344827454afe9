//! The keys, and the cipher. Sealed bytes are a random nonce, the ciphertext and its tag.

use std::fmt;
use std::sync::Arc;

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use rand::TryRng;
use rand::rngs::SysRng;

use super::{KeyId, Unsealable};
use crate::types::digest::Digest;

pub(super) const KEY_LENGTH: usize = 32;
/// Long enough to draw at random, however much one key seals.
const NONCE_LENGTH: usize = 24;

/// The keys that encrypt a journal, and the rows that its clients queue. Give it to the journal's
/// `with_keys`.
///
/// It is parsed from `id:BASE64,id:BASE64`. An id is a short name that is not secret, and a key is
/// 32 random bytes, as from `openssl rand -base64 32`. The first key seals, that is encrypts, all
/// that is written. Every key opens what it has sealed, and what is not sealed is still read.
///
/// ```
/// # async fn open() -> Result<(), onceward::BoxError> {
/// let keys: onceward::KeyRing = std::env::var("ONCEWARD_KEYS")?.parse()?;
/// let journal = onceward::SqliteJournal::open("payments.db").await?.with_keys(keys)?;
/// # Ok(())
/// # }
/// ```
///
/// A ring that begins with the word `plain`, as in `plain,id:BASE64`, opens but does not seal. It
/// is the first step of a rolling deploy.
///
/// The cipher is XChaCha20-Poly1305. `Debug` shows only the ids.
#[derive(Clone)]
pub struct KeyRing {
    pub(super) keys: Arc<[Key]>,
    pub(super) seals: bool,
}

impl KeyRing {
    pub(super) fn sealing(&self) -> Option<&Key> {
        self.keys.first().filter(|_| self.seals)
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub(super) fn find(&self, id: &KeyId) -> Option<&Key> {
        self.keys.iter().find(|key| key.id == *id)
    }
}

impl fmt::Debug for KeyRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.keys.iter().map(|key| &key.id.0).collect();
        f.debug_struct("KeyRing").field("ids", &ids).field("seals", &self.seals).finish()
    }
}

pub(crate) struct Key {
    id: KeyId,
    cipher: XChaCha20Poly1305,
}

impl Key {
    pub(super) fn new(id: KeyId, secret: [u8; KEY_LENGTH]) -> Self {
        Self { id, cipher: XChaCha20Poly1305::new(&secret.into()) }
    }

    pub(crate) fn id(&self) -> &KeyId {
        &self.id
    }

    /// `place` is a digest of where the bytes belong. They open nowhere else.
    pub(crate) fn seal(&self, place: Digest, plain: &[u8]) -> Result<Vec<u8>, Unsealable> {
        // From the system, since a forked process would repeat its parent's generator.
        let mut nonce = [0; NONCE_LENGTH];
        SysRng.try_fill_bytes(&mut nonce).map_err(|error| Unsealable(error.to_string()))?;
        let sealed = self.cipher.encrypt(&nonce.into(), Payload { msg: plain, aad: &place.0 });
        Ok([&nonce[..], &sealed.map_err(|error| Unsealable(error.to_string()))?].concat())
    }

    pub(super) fn open(&self, place: Digest, sealed: &[u8]) -> Option<Vec<u8>> {
        let (&nonce, msg) = sealed.split_first_chunk::<NONCE_LENGTH>()?;
        self.cipher.decrypt(&nonce.into(), Payload { msg, aad: &place.0 }).ok()
    }
}
