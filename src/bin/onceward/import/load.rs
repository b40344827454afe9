//! Reading a JSON or YAML file within limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{anyhow, ensure};
use encoding_rs::UTF_8;
use serde_json::Value;
use serde_saphyr::options::NonFiniteFloatPolicy;

const MAX_BYTES: usize = 64 << 20;
/// How many YAML events the aliases of one file may stand for.
const MAX_ALIASED_EVENTS: usize = 1_000_000;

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
        yaml(&text).map_err(|error| anyhow!("bad YAML: {error}"))
    }
}

fn yaml(text: &str) -> Result<Value, serde_saphyr::Error> {
    // The parser's own limits suit small settings files. Here the file's size bounds what is
    // written out, so only what aliases add needs a limit of its own.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_aliases: MAX_ALIASED_EVENTS,
            max_anchors: MAX_ALIASED_EVENTS,
            max_merge_keys: MAX_ALIASED_EVENTS,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_EVENTS },
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
}
