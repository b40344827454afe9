use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::KeyRule;
use crate::contract::{KeyScheme, check_key};
use crate::types::body::Body;
use crate::types::request::Request;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn scheme(rule: KeyRule) -> KeyScheme {
    rule.retention(std::time::Duration::MAX).complete().unwrap().scheme
}

fn request(content_type: &str, body: &str) -> Request {
    Request {
        method: Method::POST,
        url: "http://api.test/pay".parse().unwrap(),
        headers: HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]),
        body: Body::Bytes(body.to_owned().into()),
    }
}

fn text(request: &Request) -> &str {
    let Body::Bytes(bytes) = &request.body else { panic!("the body is no longer bytes") };
    str::from_utf8(bytes).unwrap()
}

fn placed(scheme: &KeyScheme, mut request: Request, key: &str) -> Request {
    assert_eq!(scheme.find(&request).unwrap(), None);
    scheme.place(&mut request, key).unwrap();
    assert_eq!(scheme.find(&request).unwrap().as_deref(), Some(key));
    request
}

/// JSON text with numbers that no machine type holds, and with loose spacing.
fn json_value() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?",
        r#""([a-zé{},: ]|\\u00e9|\\"|\\/){0,6}""#,
        "true|false|null",
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(|items| format!("[{}]", items.join(" ,"))),
            members(inner).prop_map(|members| format!("{{{members}}}")),
        ]
    })
}

fn members(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = ("[a-c]{1,2}", "[ \n\t]{0,2}", value)
        .prop_map(|(name, space, value)| format!("{space}\"{name}\":{space}{value}"));
    vec(member, 1..4).prop_map(|members| members.join(","))
}

const KEY: &str = "[a-z0-9][a-z0-9&=+%/ #-]{0,20}[a-z0-9]";

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn a_key_in_json_changes_no_other_byte(others in members(json_value()), key in KEY) {
        let body = format!(" {{{others}}}\n");
        let sent = placed(&scheme(KeyRule::body("/key")), request(JSON, &body), &key);
        prop_assert_eq!(text(&sent), format!(" {{\"key\":\"{key}\",{others}}}\n"));
    }

    #[test]
    fn a_nested_key_changes_no_other_byte(
        outer in members(json_value()),
        inner in members(json_value()),
        key in KEY,
    ) {
        let body = format!("{{{outer},\"order\": {{{inner}}}}}");
        let sent = placed(&scheme(KeyRule::body("/order/key")), request(JSON, &body), &key);
        prop_assert_eq!(text(&sent), format!("{{{outer},\"order\": {{\"key\":\"{key}\",{inner}}}}}"));
    }

    #[test]
    fn a_key_in_a_query_or_form_follows_what_was_there(
        fields in "([a-c]=([a-c+]|%20|%2f){0,4}&){0,3}z=1",
        key in KEY,
    ) {
        let mut original = request(FORM, &fields);
        original.url.set_query(Some(&fields));
        let in_query = placed(&scheme(KeyRule::query("key")), original.clone(), &key);
        let in_form = placed(&scheme(KeyRule::body("/key")), original, &key);
        for (changed, untouched) in
            [(in_query.url.query().unwrap(), text(&in_query)), (text(&in_form), in_form.url.query().unwrap())]
        {
            prop_assert_eq!(changed.rsplit_once("&key=").map(|split| split.0), Some(&*fields));
            prop_assert_eq!(untouched, &fields);
        }
    }

    #[test]
    fn any_body_is_refused_or_stays_json(body in r#"[{}\[\]",:ka1 ]{0,12}"#) {
        let (scheme, original) = (scheme(KeyRule::body("/k/a")), request(JSON, &body));
        if let Ok(None) = scheme.find(&original) {
            let sent = placed(&scheme, original, "key");
            prop_assert!(serde_json::from_str::<serde_json::Value>(text(&sent)).is_ok());
        }
    }
}

#[test]
fn missing_objects_are_made_and_null_is_replaced() {
    let scheme = scheme(KeyRule::body("/order/key"));
    for body in ["", "{}", "{ }", "null", r#"{"order":null}"#, r#"{"order":{"key":null}}"#] {
        assert_eq!(text(&placed(&scheme, request(JSON, body), "k")), r#"{"order":{"key":"k"}}"#);
    }
    assert_eq!(text(&placed(&scheme, request(FORM, ""), "k")), "order%5Bkey%5D=k");
}

#[test]
fn a_body_with_no_one_place_for_a_key_is_refused() {
    let scheme = scheme(KeyRule::body("/key"));
    for (content_type, body, cause) in [
        (JSON, "[1]", "no object"),
        (JSON, r#"{"key":7}"#, "not a string"),
        (JSON, r#"{"key":"a","k\u0065y":"b"}"#, "twice"),
        (JSON, r#"{"amount":"#, "not JSON"),
        (FORM, "key=a&key=b", "more than one"),
        ("text/xml", "<a/>", "a JSON object or a form"),
    ] {
        let error = scheme.find(&request(content_type, body)).unwrap_err().to_string();
        assert!(error.contains(cause), "{body}: {error}");
    }
}

#[test]
fn a_header_is_quoted_only_where_the_contract_says() {
    let header = |rule| placed(&scheme(rule), request(JSON, "{}"), "k").headers["x-key"].clone();
    assert_eq!(header(KeyRule::header("X-Key")), "k");
    assert_eq!(header(KeyRule::header("X-Key").quoted()), "\"k\"");
}

#[test]
fn a_key_that_could_change_on_its_way_is_refused() {
    for key in ["", " a", "a ", "a\nb", "a\"b", "a\\b", "é", "123456"] {
        assert!(check_key(key, 5).is_err(), "{key:?}");
    }
    assert!(check_key("a/b c", 5).is_ok());
}
