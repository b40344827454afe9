//! Reading a JSON or YAML file within limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{anyhow, ensure};
use encoding_rs::UTF_8;
use serde_json::Value;

use super::yaml;

pub const MAX_BYTES: usize = 64 << 20;

pub fn document(path: &Path) -> anyhow::Result<Value> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    // A malformed byte becomes U+FFFD. In a description that is harmless, and in a path or a
    // key's name it matches nothing.
    let (text, ..) = UTF_8.decode(&bytes);
    let named_json =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if named_json || text.trim_start().starts_with('{') {
        serde_json::from_str(&text).map_err(|error| anyhow!("bad JSON: {error}"))
    } else {
        yaml::parse(&text).map_err(|why| anyhow!("bad YAML: {why}"))
    }
}
