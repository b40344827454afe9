//! Headers as stored: a list of names and values, each byte of a value as one character.

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy, is_str_latin1};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub(crate) fn serialize<S: Serializer>(map: &HeaderMap, serializer: S) -> Result<S::Ok, S::Error> {
    serializer
        .collect_seq(map.iter().map(|(name, value)| (name.as_str(), decode_latin1(value.as_ref()))))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<HeaderMap, D::Error> {
    let mut map = HeaderMap::new();
    for (name, value) in Vec::<(String, String)>::deserialize(from)? {
        if !is_str_latin1(&value) {
            return Err(Error::custom("a header's value is not a list of bytes"));
        }
        let name = HeaderName::try_from(name).map_err(Error::custom)?;
        let value = HeaderValue::from_bytes(&encode_latin1_lossy(&value)).map_err(Error::custom)?;
        map.try_append(name, value).map_err(Error::custom)?;
    }
    Ok(map)
}
