//! The one form in which sealed bytes are stored as text: `sealed:KEY_ID:BASE64`.

use std::fmt;

use base64::Engine;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use super::{Key, KeyId, Keys, Unopened, Unsealable};
use crate::types::digest::Digest;

const START: &str = "sealed:";

pub(crate) struct Envelope {
    pub(crate) key: KeyId,
    bytes: Vec<u8>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("sealed, and damaged: it is cut short or changed")]
pub(crate) struct DamagedEnvelope;

impl Key {
    /// It opens only for `place`, a digest of where it belongs.
    pub(crate) fn envelope(&self, place: Digest, plain: &[u8]) -> Result<Envelope, Unsealable> {
        Ok(Envelope { key: self.id().clone(), bytes: self.seal(place, plain)? })
    }
}

impl Envelope {
    pub(crate) fn open(&self, keys: &Keys, place: Digest) -> Result<Vec<u8>, Unopened> {
        keys.open(&self.key, place, &self.bytes)
    }

    /// `None` if the text is plain. No plain text that we store begins as an envelope does.
    pub(crate) fn parse(text: &[u8]) -> Result<Option<Self>, DamagedEnvelope> {
        let Some(rest) = text.strip_prefix(START.as_bytes()) else { return Ok(None) };
        let parts = str::from_utf8(rest).ok().and_then(|rest| rest.split_once(':'));
        let (key, base64) = parts.ok_or(DamagedEnvelope)?;
        Self::from_parts(key, base64).map(Some)
    }

    /// Format 1 kept the two apart, in records and in rows.
    pub(crate) fn from_parts(key: &str, base64: &str) -> Result<Self, DamagedEnvelope> {
        let key = key.to_owned().try_into().or(Err(DamagedEnvelope))?;
        Ok(Self { key, bytes: BASE64_STANDARD.decode(base64).or(Err(DamagedEnvelope))? })
    }

    pub(crate) fn base64(&self) -> impl fmt::Display {
        Base64Display::new(&self.bytes, &BASE64_STANDARD)
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{START}{}:{}", self.key, self.base64())
    }
}
