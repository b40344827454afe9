//! The digest against the algorithm of release 0.1, which made the fingerprints now in journals.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::digest;
use crate::types::digest::{Digest, Hasher};
use crate::types::json::{Node, Pointer};

fn released(text: &str, ignored: &[&Pointer]) -> Option<Digest> {
    let ignored: Vec<_> = ignored.iter().map(|pointer| pointer.steps()).collect();
    let mut hasher = Hasher::default();
    add_as_released(&mut hasher, text, &ignored, 0)?;
    Some(hasher.finish())
}

/// Parses the text again at each level.
fn add_as_released(
    hasher: &mut Hasher,
    text: &str,
    ignored: &[&[String]],
    depth: usize,
) -> Option<()> {
    if depth > 128 {
        return None;
    }
    let add_child = |hasher: &mut Hasher, name: &str, text, is_element: bool| {
        let below = ignored.iter().filter_map(|steps| steps.split_first());
        let below = below.filter(|(step, _)| *step == name || (is_element && *step == "*"));
        let below: Vec<_> = below.map(|(_, rest)| rest).collect();
        if below.iter().any(|rest| rest.is_empty()) {
            return Some(());
        }
        add_as_released(hasher.raw(":").field(name), text, &below, depth + 1)
    };
    match Node::parse(text).ok()? {
        Node::Object(mut members) => {
            members.sort_by(|a, b| a.0.cmp(&b.0));
            hasher.raw("{");
            members.iter().try_for_each(|(name, text)| add_child(hasher, name, *text, false))?;
            hasher.raw("}")
        }
        Node::Array(items) => {
            hasher.raw("[");
            let mut items = items.iter().enumerate();
            items
                .try_for_each(|(index, text)| add_child(hasher, &index.to_string(), text, true))?;
            hasher.raw("]")
        }
        Node::String(string) => hasher.raw("s").field(&*string),
        Node::Scalar(written) => hasher.raw("n").field(written),
        Node::Null => hasher.raw("0"),
    };
    Some(())
}

/// Asserts that both agree, and says whether the text counted as JSON.
#[track_caller]
fn agree(text: &str, ignored: &[&str]) -> bool {
    let pointers: Vec<Pointer> = ignored.iter().map(|pointer| pointer.parse().unwrap()).collect();
    let pointers: Vec<_> = pointers.iter().collect();
    let today = digest(text.as_bytes(), &pointers);
    assert_eq!(today, released(text, &pointers), "{text:.300}, ignoring {ignored:?}");
    today.is_some()
}

#[test]
fn the_edges_are_where_they_were() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    let deep_member = format!(r#"{{"a":{},"b":1}}"#, nested(100_000));
    let cases: [(&str, &[&str], bool); 13] = [
        (&nested(128), &[], true),
        (&nested(129), &[], false),
        (&deep_member, &[], false),
        (&deep_member, &["/a"], true),
        (r#"{"a":"\ud800"}"#, &[], false),
        (r#"{"a":"\ud800"}"#, &["/a"], true),
        (r#"{"a":{"\ud800":1}}"#, &["/a"], true),
        (r#"{"a":1,"\u0061":2,"a":0}"#, &[], true),
        ("[0,1,2,3,4,5,6,7,8,9,1e999,-0.10]", &["/10"], true),
        ("\u{c} null\u{c}", &[], true),
        ("[\u{c}]", &[], false),
        ("\u{feff}{}", &[], false),
        ("", &[], false),
    ];
    for (text, ignored, is_json) in cases {
        assert_eq!(agree(text, ignored), is_json, "{text:.60}");
    }
}

const SPACE: &str = "[ \n\t\r]{0,2}";
const STRING: &str = r#""(a|b|0|\*|é|[\[\]{},: ]|\\["\\/n]|\\u0061|\\ud83d\\ude00){0,3}""#;

/// Valid JSON, with any spacing and escapes, and with repeated names.
fn json_text() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        STRING,
        "null|true|false",
        r"-?(0|[1-9][0-9]{0,25})(\.[0-9]0?)?([eE][+-]?[0-9]{1,3})?"
    ];
    leaf.prop_recursive(5, 40, 4, |inner| {
        let padded = (SPACE, inner, SPACE).prop_map(|(a, value, b)| a + &value + &b);
        let name = prop_oneof![r#""[ab0*]""#, STRING];
        let member =
            (name, SPACE, padded.clone()).prop_map(|(name, a, value)| name + &a + ":" + &value);
        prop_oneof![
            vec(padded, 0..4).prop_map(|items| format!("[{}]", items.join(","))),
            vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

fn pointers() -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(&["/a", "/b", "/0", "/*", "/a/b", "/*/a", "/1/*", "/a/*/0"]), 0..3)
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn any_json_has_the_digest_that_it_had(text in json_text(), ignored in pointers()) {
        prop_assert!(agree(&text, &ignored));
    }

    #[test]
    fn damaged_json_has_the_digest_that_it_had_or_none(
        text in json_text(),
        ignored in pointers(),
        (at, removed) in (any::<Index>(), 0..3_usize),
        inserted in r#"[\[\]{}",:\\0e. \x00\x0c]{0,2}|\\ud800"#,
    ) {
        let mut chars: Vec<_> = text.chars().collect();
        let at = at.index(chars.len());
        chars.splice(at..chars.len().min(at + removed), inserted.chars());
        agree(&String::from_iter(chars), &ignored);
    }
}
