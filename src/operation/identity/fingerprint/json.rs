//! The digest of a JSON body, whatever its spacing, escapes and order of members.
//!
//! Stored fingerprints were made from exactly these bytes, so none of them may change.

#[cfg(test)]
mod tests;

use std::fmt::Write as _;

use crate::types::digest::{Digest, Hasher};
use crate::types::json::{Item, Kind, Outline, Pointer};

/// JSON nested deeper than this is compared byte for byte.
pub(super) const MAX_DEPTH: usize = 128;

/// `None` if the body must be compared byte for byte.
pub(super) fn digest(bytes: &[u8], ignored: &[&Pointer]) -> Option<Digest> {
    let outline = Outline::of(str::from_utf8(bytes).ok()?.trim_ascii())?;
    let ignored: Vec<_> = ignored.iter().map(|pointer| pointer.steps()).collect();
    let mut hasher = Hasher::default();
    add_value(&mut hasher, outline.root(), &ignored, 0)?;
    Some(hasher.finish())
}

/// `ignored` has the steps from `value` to each field that is left out.
fn add_value(
    hasher: &mut Hasher,
    value: Item<'_>,
    ignored: &[&[String]],
    depth: usize,
) -> Option<()> {
    if depth > MAX_DEPTH {
        return None;
    }
    let is_array = matches!(value.kind(), Kind::Array);
    let add_child = |hasher: &mut Hasher, name: &str, child| {
        let below = ignored.iter().filter_map(|steps| steps.split_first());
        let below = below.filter(|(step, _)| *step == name || (is_array && *step == "*"));
        let below: Vec<_> = below.map(|(_, rest)| rest).collect();
        if below.iter().any(|rest| rest.is_empty()) {
            return Some(());
        }
        add_value(hasher.raw(":").field(name), child, &below, depth + 1)
    };
    match value.kind() {
        Kind::Object => {
            let members = value.members().map(|(name, child)| Some((name.string()?, child)));
            let mut members = members.collect::<Option<Vec<_>>>()?;
            members.sort_by(|a, b| a.0.cmp(&b.0));
            hasher.raw("{");
            members.iter().try_for_each(|(name, child)| add_child(hasher, name, *child))?;
            hasher.raw("}")
        }
        Kind::Array => {
            hasher.raw("[");
            let mut name = String::new();
            for (index, child) in value.elements().enumerate() {
                name.clear();
                write!(name, "{index}").ok()?;
                add_child(hasher, &name, child)?;
            }
            hasher.raw("]")
        }
        Kind::String => hasher.raw("s").field(&*value.string()?),
        Kind::Scalar(written) => hasher.raw("n").field(written),
        Kind::Null => hasher.raw("0"),
    };
    Some(())
}
