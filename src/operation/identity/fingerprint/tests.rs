use futures_util::StreamExt;
use http::{HeaderMap, Method};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::json::MAX_DEPTH;
use super::*;
use crate::types::body::OneShot;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// A `POST /v1/charges` under a contract whose account header is `Stripe-Account`.
struct Case {
    request: Request,
    key: Option<KeyPlace>,
    ignored: Vec<Pointer>,
}

fn untyped(body: impl Into<String>) -> Case {
    let request = Request {
        method: Method::POST,
        url: "https://pay.example/v1/charges".parse().unwrap(),
        headers: HeaderMap::new(),
        body: Body::Bytes(body.into().into()),
    };
    Case { request, key: None, ignored: Vec::new() }
}

fn typed(content_type: &str, body: impl Into<String>) -> Case {
    untyped(body).header("content-type", content_type)
}

fn query(text: &str) -> Case {
    untyped("").at(&format!("/v1/charges?{text}"))
}

fn multipart(boundary: &str, fields: &[(&str, &str)]) -> Case {
    let parts = fields.iter().map(|(name, value)| {
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
        )
    });
    let body = format!("{}--{boundary}--\r\n", parts.collect::<String>());
    typed(&format!("multipart/form-data; boundary={boundary}"), body)
}

fn upload(path: &str, content: u8) -> Case {
    let file = json!({ "path": path, "len": 1, "digest": hex::encode([content; 32]) });
    let file = Piece::File(serde_json::from_value(file).unwrap());
    untyped("").body(Body::Pieces(vec![Piece::Bytes("head".into()), file]))
}

impl Case {
    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.request.headers.append(name, value.parse().unwrap());
        self
    }

    fn method(mut self, method: Method) -> Self {
        self.request.method = method;
        self
    }

    fn at(mut self, path: &str) -> Self {
        self.request.url = self.request.url.join(path).unwrap();
        self
    }

    fn body(mut self, body: Body) -> Self {
        self.request.body = body;
        self
    }

    fn keyed(self, place: KeyPlace) -> Self {
        Self { key: Some(place), ..self }
    }

    fn ignoring(mut self, pointer: &str) -> Self {
        self.ignored.push(pointer.parse().unwrap());
        self
    }

    fn fingerprint(&self) -> Fingerprint {
        let accounts = ["stripe-account", "stripe-context"].map(HeaderName::from_static);
        Fingerprint::of(
            (&self.request).into(),
            |name, _| accounts.contains(name),
            self.key.as_ref(),
            &self.ignored,
        )
    }

    fn is(&self, other: &Self) -> bool {
        self.fingerprint().matches(&other.fingerprint())
    }
}

#[track_caller]
fn assert_all_differ(cases: impl IntoIterator<Item = Case>) {
    let cases: Vec<_> = cases.into_iter().collect();
    for (i, a) in cases.iter().enumerate() {
        for (j, b) in cases.iter().enumerate() {
            assert_eq!(a.is(b), i == j, "cases {i} and {j}");
        }
    }
}

#[track_caller]
fn assert_all_alike(cases: impl IntoIterator<Item = Case>) {
    let cases: Vec<_> = cases.into_iter().collect();
    for (number, case) in cases.iter().enumerate() {
        assert!(case.is(&cases[0]), "case {number}");
    }
}

/// These are in users' journals. If one changes, their open operations all become mismatches.
#[test]
fn version_1_never_changes() {
    let delete = untyped("").method(Method::DELETE).at("/v1/a%20b?b=2&a=x+y");
    for (case, digest) in [
        (untyped(""), "187d3a9f25ba66f362a67ec5328aad17cdab3b806b491879caae0e9f96851eb3"),
        (
            delete.header("stripe-account", "acct_1"),
            "f04f292db86add618219307945247e6cba34f914f214c0c257fc2255b79a38fb",
        ),
        (
            typed("text/plain", "hello"),
            "0476c9e4cbd715dc2edfd288cefe980181429ee874a39fb1bfa7772251ca4aa6",
        ),
        (
            typed(FORM, "items[][b]=1&amount=20&items[][a]=2"),
            "5267ccaf75d05fd7351a97114e4f414d9bfb2fb33c66b3fd2839a7bcdd114e91",
        ),
        (
            typed(JSON, r#"{"b": "\u00e9", "a": [1.50, null, true]}"#),
            "81e8a8716332da560e2e917f1257a4cb01b98615046d31ec93c4c746e7e46db1",
        ),
        (
            multipart("xyz", &[("a", "1")]),
            "ac20f014aec253163096b30808193da2998668c0cbb16c984b1e65c872072278",
        ),
        (upload("/a", 7), "19cf0343fe1dfecfb7452866d7ee750b727954a3f9e4a398996f150d39184637"),
    ] {
        assert_eq!(json!(case.fingerprint()), json!({ "v1": digest }));
    }
}

#[test]
fn the_method_the_url_the_account_and_the_body_all_count() {
    assert_all_differ([
        untyped(""),
        untyped("").method(Method::PUT),
        untyped("").at("/v1/refunds"),
        untyped("").at("/v1/charges/"),
        query("a=1"),
        untyped("").header("stripe-account", "1"),
        untyped("").header("stripe-account", "2"),
        untyped("").header("stripe-context", "1"),
        untyped("a=1"),
        typed(FORM, "a=1"),
        upload("/a", 1),
        upload("/a", 2),
    ]);
}

#[test]
fn other_headers_their_order_and_a_files_path_do_not_count() {
    let both = |[a, b]: [&'static str; 2]| untyped("").header(a, a).header(b, b);
    assert_all_alike([
        both(["stripe-account", "stripe-context"]),
        both(["stripe-context", "stripe-account"]).header("traceparent", "1"),
    ]);
    assert_all_alike([upload("/a", 1), upload("/b", 1)]);
}

#[test]
fn a_stream_matches_nothing() {
    let stream =
        untyped("").body(Body::Stream(OneShot::new(futures_util::stream::empty().boxed())));
    assert!(!stream.is(&stream) && !stream.is(&untyped("")) && !untyped("").is(&stream));
}

#[test]
fn json_keeps_numbers_as_written_and_every_order_that_has_meaning() {
    let scalars = ["1", "1.0", "1e0", r#""1""#, "0", "null", r#""null""#, "{", "{ "];
    let beyond_f64 = ["18446744073709551616", "18446744073709551617"];
    let lists = ["[]", "[[]]", "[1,2]", "[2,1]", "[[1],2]", "[[1,2]]"];
    let objects = ["{}", r#"{"a":null}"#, r#"{"a":2}"#, r#"{"a":1,"a":2}"#, r#"{"a":2,"a":1}"#];
    let texts = [&scalars[..], &beyond_f64, &lists, &objects].concat();
    assert_all_differ(texts.into_iter().map(|text| typed(JSON, text)));
}

#[test]
fn only_the_content_type_makes_a_body_json() {
    let (tight, loose) = (r#"{"a":"é"}"#, r#" { "\u0061" : "\u00e9" } "#);
    assert_all_alike([typed(JSON, tight), typed("application/x+json; charset=utf-8", loose)]);
    assert_all_differ([untyped(tight), untyped(loose), typed(JSON, tight)]);
}

#[test]
fn json_that_is_too_deep_is_compared_byte_for_byte() {
    let nested = |depth, core| typed(JSON, ["[".repeat(depth), "]".repeat(depth)].join(core));
    assert_all_alike([nested(MAX_DEPTH, "1"), nested(MAX_DEPTH, " 1")]);
    assert_all_differ([nested(MAX_DEPTH + 1, "1"), nested(MAX_DEPTH + 1, " 1")]);
}

#[test]
fn forms_and_queries_are_decoded_and_keep_the_order_of_lists() {
    for case in [query, |text: &str| typed(FORM, text)] {
        assert_all_alike(["a[b]=x+y%21&c=", "&c&%61%5Bb%5D=x%20y!&"].map(case));
        let values =
            ["a=+", "a=%2B", "a=%FF", "a=%FE", "a=b=c", "a=b=d", "a%3Db=c", "a=b%26c", "a=b&c"];
        let lists = ["a=1&a=2", "a=2&a=1", "a[][x]=1&a[][y]=2", "a[][y]=2&a[][x]=1"];
        assert_all_differ(values.into_iter().chain(lists).map(case));
        assert_all_alike(["a[x]=1&a[y]=2", "a[y]=2&a[x]=1"].map(case));
    }
}

#[test]
fn an_ignored_field_is_ignored_at_its_own_place_alone() {
    let json =
        |value: Value| typed(JSON, value.to_string()).ignoring("/meta/at").ignoring("/list/*/at");
    assert_all_alike([
        json(json!({ "meta": { "at": 1 }, "list": [{ "at": 1 }, {}] })),
        json(json!({ "meta": {}, "list": [{ "at": [2] }, { "at": 3 }] })),
    ]);
    assert_all_differ([1, 2].into_iter().flat_map(|n| {
        [
            json!({ "at": n }),
            json!({ "meta": { "id": n } }),
            json!({ "list": { "a": { "at": n } } }),
        ]
        .map(json)
    }));
    let first = |text| typed(JSON, text).ignoring("/0");
    assert!(first("[1,2]").is(&first("[3,2]")) && !first("[1,2]").is(&first("[1,3]")));

    for case in [query, |text: &str| typed(FORM, text)] {
        let case = |text| case(text).ignoring("/meta/at");
        assert_all_alike(["", "meta[at]=1", "meta[at][zone]=2"].map(case));
        assert_all_differ(["", "at=1", "meta=1", "meta[at]x=1", "meta[attempt]=1"].map(case));
    }
}

#[test]
fn the_key_is_ignored_where_the_contract_puts_it() {
    let in_query = |case: Case| case.keyed(KeyPlace::Query("key".into()));
    assert_all_alike([query(""), query("key=1")].map(in_query));
    assert_all_differ([typed(FORM, ""), typed(FORM, "key=1")].map(in_query));

    let in_body = |case: Case| case.keyed(KeyPlace::Body("/key".into()));
    assert_all_alike(
        [typed(JSON, "{}"), typed(JSON, r#"{"key":1}"#), untyped(r#"{"key":2}"#)].map(in_body),
    );
    assert_all_differ([query(""), query("key=1")].map(in_body));
}

#[test]
fn multipart_is_blind_to_its_boundary_and_its_ignored_fields() {
    let form = |boundary, fields| multipart(boundary, fields).ignoring("/at");
    assert_all_alike([form("x", &[("a", "1"), ("at", "1")]), form("longer", &[("a", "1")])]);
    let fields: [&[_]; 4] = [&[], &[("a", "1")], &[("a", "2")], &[("attempt", "1")]];
    assert_all_differ(fields.map(|fields| form("x", fields)));
}

/// From few letters, so that two are often nearly equal.
fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        (0..2).prop_map(Value::from),
        r#"[0a":]{0,2}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map("[0a]{0,2}", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// With other spacing, and each object's members reversed.
fn respelled(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[ {} ]", items.iter().map(respelled).collect::<Vec<_>>().join(" , "))
        }
        Value::Object(members) => {
            let member = |(name, value)| format!("{} : {}", json!(name), respelled(value));
            format!("{{\n{}\n}}", members.iter().rev().map(member).collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn json_bodies_match_exactly_when_their_values_are_equal(values in vec(json_value(), 6)) {
        for a in &values {
            for b in &values {
                let alike = typed(JSON, a.to_string()).is(&typed(JSON, respelled(b)));
                prop_assert_eq!(alike, a == b, "{} and {}", a, b);
            }
        }
    }

    #[test]
    fn forms_match_exactly_when_each_name_has_the_same_values_in_order(
        (a, b) in vec(("[a&= ]{1,2}", "[a+%]?"), 0..5).prop_flat_map(|fields| {
            let count = fields.len();
            let some = proptest::sample::subsequence(fields.clone(), count.saturating_sub(1)..=count);
            (Just(fields), some.prop_shuffle())
        }),
    ) {
        let values = |fields: &[(String, String)], name: &str| -> Vec<String> {
            fields.iter().filter(|field| field.0 == name).map(|field| field.1.clone()).collect()
        };
        let equal = a.iter().all(|(name, _)| values(&a, name) == values(&b, name));
        let form = |fields| typed(FORM, serde_urlencoded::to_string(fields).unwrap());
        prop_assert_eq!(form(&a).is(&form(&b)), equal);
    }

    #[test]
    fn any_bytes_of_any_type_match_themselves(
        bytes in prop_oneof![vec(any::<u8>(), 0..40), r#"[-x\[\]{}":,\\u0d%&=+ ]{0,40}"#.prop_map(Vec::from)],
    ) {
        for content_type in [JSON, FORM, "multipart/form-data; boundary=x", "text/plain"] {
            let case = typed(content_type, "").body(Body::Bytes(bytes.clone().into())).ignoring("/x");
            prop_assert!(case.is(&case));
        }
    }
}
