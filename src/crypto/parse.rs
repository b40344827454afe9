//! A key ring from text. Errors give an entry's number and quote nothing, since any part of a
//! mistyped ring may be a key.

use std::str::FromStr;

use base64::engine::general_purpose::{GeneralPurpose, GeneralPurposeConfig};
use base64::engine::{DecodePaddingMode, Engine};

use super::KeyId;
use super::ring::{KEY_LENGTH, Key, KeyRing};
use crate::types::invalid::ConfigError;

const PLAIN: &str = "plain";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Commas or newlines part the entries, and spaces around them are ignored. The base64 may be
/// standard or URL-safe, with or without padding.
impl FromStr for KeyRing {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let entries = text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty());
        let mut entries = (1..).zip(entries).peekable();
        if entries.peek().is_none() {
            return Err(ConfigError::new("the key ring is empty; write it as id:BASE64"));
        }
        let seals = entries.next_if(|&(_, entry)| entry == PLAIN).is_none();
        let mut keys: Vec<Key> = Vec::new();
        for (number, entry) in entries {
            let bad = |why| ConfigError::new(format!("entry {number} of the key ring: {why}"));
            let key = key(entry).map_err(bad)?;
            if keys.iter().any(|earlier| earlier.id() == key.id()) {
                return Err(bad("an earlier key has the same id; give each its own".into()));
            }
            keys.push(key);
        }
        Ok(Self { keys: keys.into(), seals })
    }
}

fn key(entry: &str) -> Result<Key, String> {
    let (id, secret) = entry.split_once(':').unwrap_or((entry, ""));
    if id.trim() == PLAIN {
        return Err(format!("\"{PLAIN}\" may only be the first entry, and takes no key"));
    }
    if secret.is_empty() {
        return Err("write it as id:BASE64, with an id of your choice such as k1".into());
    }
    let id = KeyId::try_from(id.trim().to_owned())?;
    let secret = BASE64.decode(secret.trim().replace('-', "+").replace('_', "/"));
    let secret = secret.map_err(|_| "its key is not base64, or a comma is missing after it")?;
    let secret = secret.as_slice().try_into().map_err(|_| {
        let length = secret.len();
        format!("its key is {length} bytes, not {KEY_LENGTH}; `openssl rand -base64 32` makes one")
    })?;
    Ok(Key::new(id, secret))
}
