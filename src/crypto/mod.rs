//! Encryption at rest: sealing bytes for one place in a store, and opening them again.
//!
//! Every build can tell sealed bytes from plain ones. Only the feature `encryption` has keys.

mod envelope;
#[cfg(feature = "encryption")]
mod parse;
#[cfg_attr(not(feature = "encryption"), path = "no_ring.rs")]
mod ring;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::envelope::{DamagedEnvelope, Envelope};
pub(crate) use self::ring::Key;
#[cfg(feature = "encryption")]
pub use self::ring::KeyRing;
#[cfg(not(feature = "encryption"))]
use self::ring::KeyRing;
use crate::types::digest::Digest;

/// The keys that a journal was given, if any.
#[derive(Clone, Default)]
pub(crate) struct Keys(pub(crate) Option<KeyRing>);

impl Keys {
    pub(crate) fn has_ring(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.0.iter().flat_map(KeyRing::keys).map(|key| key.id().to_string()).collect()
    }

    /// `None` if what is written stays plain.
    pub(crate) fn sealing(&self) -> Option<&Key> {
        self.0.as_ref()?.sealing()
    }

    /// Whether a write would be sealed with this key. `None` stands for plain.
    pub(crate) fn is_current(&self, id: Option<&KeyId>) -> bool {
        self.sealing().map(Key::id) == id
    }

    /// `place` is the digest that the bytes were [sealed](Key::seal) for.
    pub(crate) fn open(
        &self,
        id: &KeyId,
        place: Digest,
        bytes: &[u8],
    ) -> Result<Vec<u8>, Unopened> {
        let why = match self.0.as_ref().map(|ring| ring.find(id)) {
            Some(Some(key)) => match key.open(place, bytes) {
                Some(plain) => return Ok(plain),
                None => "which does not open it: the key is wrong, or the data was changed",
            },
            Some(None) => "which is not in the key ring",
            None if cfg!(feature = "encryption") => "and no keys were given",
            None => "and this program was built without onceward's feature `encryption`",
        };
        Err(Unopened { id: id.clone(), why })
    }
}

/// A key's name, which is stored beside what it seals. It is too short to be a key by mistake.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct KeyId(String);

impl TryFrom<String> for KeyId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        match (1..=32).contains(&id.len()) && id.bytes().all(allowed) {
            true => Ok(Self(id)),
            false => Err("an id is 1 to 32 letters, digits, '-', '_' or '.'"),
        }
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Reads on from "its record is".
#[derive(Debug, Clone, thiserror::Error)]
#[error("sealed with the key \"{id}\", {why}")]
pub(crate) struct Unopened {
    id: KeyId,
    why: &'static str,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("it cannot be sealed: {0}")]
pub(crate) struct Unsealable(String);
