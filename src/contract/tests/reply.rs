use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};

use crate::Verdict::{self, *};
use crate::contract::Exchange;
use crate::contract::reply::Reading;
use crate::{Contract, ReplyRule, WhenAbsent};

const RETRIED: bool = true;
const FINAL: bool = false;

/// A whole reply to a keyed `POST /v1/charges` that is not in doubt, until a test says otherwise.
#[derive(Clone)]
struct Case {
    method: Method,
    path: &'static str,
    keyed: bool,
    in_doubt: bool,
    status: u16,
    headers: HeaderMap,
    body: &'static str,
    partial: bool,
}

fn keyed(status: u16) -> Case {
    Case {
        method: Method::POST,
        path: "/v1/charges",
        keyed: true,
        in_doubt: false,
        status,
        headers: HeaderMap::new(),
        body: "",
        partial: false,
    }
}

fn unkeyed(method: Method, status: u16) -> Case {
    Case { method, keyed: false, ..keyed(status) }
}

impl Case {
    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.append(name, value.parse().unwrap());
        self
    }

    fn replayed(self) -> Self {
        self.header("idempotent-replayed", "true")
    }

    fn body(self, body: &'static str) -> Self {
        Self { body, ..self }
    }

    fn reading(&self, contract: &Contract) -> Reading {
        contract.read(&Exchange {
            method: &self.method,
            path: self.path,
            keyed: self.keyed,
            read: self.method.is_safe(),
            in_doubt: self.in_doubt,
            status: StatusCode::from_u16(self.status).unwrap(),
            headers: &self.headers,
            body: self.body.as_bytes(),
            partial: self.partial,
        })
    }

    fn under(&self, contract: &Contract) -> (Verdict, bool) {
        let reading = self.reading(contract);
        (reading.verdict, reading.retry)
    }
}

fn common() -> Contract {
    Contract::idempotency_key(Duration::from_secs(3600))
}

#[test]
fn each_status_alone_has_its_verdict() {
    for status in 200..600 {
        let expected = match status {
            200..=299 => (Applied, FINAL),
            408 | 499 => (Indeterminate, RETRIED),
            425 | 429 => (Refused, RETRIED),
            400..=499 => (Refused, FINAL),
            300..=399 | 501 | 505 => (Indeterminate, FINAL),
            _ => (Indeterminate, RETRIED),
        };
        assert_eq!(keyed(status).under(&Contract::http()), expected, "{status}");
        assert_eq!(unkeyed(Method::PUT, status).under(&common()), expected, "{status}");
    }
}

#[test]
fn a_timeout_status_leaves_doubt_over_a_write_even_as_a_replay() {
    for status in [408, 499] {
        assert_eq!(keyed(status).replayed().under(&common()), (Indeterminate, FINAL));
    }
    assert_eq!(unkeyed(Method::GET, 408).under(&common()), (Refused, RETRIED));
    assert_eq!(unkeyed(Method::GET, 499).under(&common()), (Refused, FINAL));
}

#[test]
fn gone_is_success_only_for_a_delete_in_doubt() {
    for status in [404, 410] {
        let doubting = |method| Case { in_doubt: true, ..unkeyed(method, status) };
        assert_eq!(doubting(Method::DELETE).under(&common()), (Applied, FINAL));
        assert_eq!(doubting(Method::PUT).under(&common()), (Refused, FINAL));
        assert_eq!(unkeyed(Method::DELETE, status).under(&common()), (Refused, FINAL));
    }
}

#[test]
fn a_replayed_failure_is_final() {
    for status in [400, 402, 404, 422, 429] {
        assert_eq!(keyed(status).replayed().under(&common()), (Rejected, FINAL), "{status}");
    }
    assert_eq!(keyed(500).replayed().under(&common()), (Indeterminate, FINAL));
    assert!(keyed(201).replayed().reading(&common()).replayed);
}

#[test]
fn the_replay_marker_needs_a_key_a_contract_and_the_word_true() {
    let unmarked = [
        (unkeyed(Method::PUT, 402).replayed(), common()),
        (keyed(402).replayed(), Contract::http()),
        (keyed(402).header("idempotent-replayed", "false"), common()),
    ];
    for (case, contract) in unmarked {
        assert_eq!(case.under(&contract), (Refused, FINAL));
        assert!(!case.reading(&contract).replayed);
    }
    assert!(keyed(402).header("idempotent-replayed", "True").reading(&common()).replayed);
}

#[test]
fn verdicts_about_a_key_are_named_by_the_contract_and_need_a_key() {
    let stripe = Contract::stripe();
    let mismatch = keyed(400).body(r#"{"error":{"type":"idempotency_error"}}"#);
    for (case, expected) in [
        (keyed(409), (InProgress, RETRIED)),
        (keyed(402), (Rejected, FINAL)),
        (mismatch, (KeyMismatch, FINAL)),
    ] {
        assert_eq!(case.under(&stripe), expected);
        assert_eq!(Case { keyed: false, ..case }.under(&stripe), (Refused, FINAL));
    }
    assert_eq!(Case { path: "/v2/payments", ..keyed(402) }.under(&stripe), (Indeterminate, FINAL));
    assert_eq!(keyed(400).body("<html>").under(&stripe), (Refused, FINAL));
}

#[test]
fn a_read_is_never_in_doubt_over_a_redirect() {
    assert_eq!(unkeyed(Method::GET, 304).under(&common()), (Refused, FINAL));
}

#[test]
fn a_hint_outranks_the_status_but_not_a_settled_answer() {
    let stripe = Contract::stripe();
    let hinted = |case: Case, hint| case.header("stripe-should-retry", hint).under(&stripe);
    assert_eq!(hinted(keyed(503), "false"), (Indeterminate, FINAL));
    assert_eq!(hinted(keyed(409), "false"), (InProgress, FINAL));
    assert_eq!(hinted(keyed(400), "true"), (Refused, RETRIED));
    assert_eq!(hinted(keyed(402), "true"), (Refused, RETRIED));
    assert_eq!(hinted(keyed(200), "true"), (Applied, FINAL));
    assert_eq!(hinted(keyed(503), "perhaps"), (Indeterminate, RETRIED));
}

#[test]
fn an_absent_hint_can_mean_no_for_keyed_requests() {
    let contract = common().retry_hint("Transient-Error", WhenAbsent::NoRetry).unwrap();
    assert_eq!(keyed(503).under(&contract), (Indeterminate, FINAL));
    assert_eq!(
        keyed(503).header("transient-error", "true").under(&contract),
        (Indeterminate, RETRIED)
    );
    assert_eq!(unkeyed(Method::GET, 503).under(&contract), (Indeterminate, RETRIED));
}

#[test]
fn the_first_match_wins_and_the_users_rules_come_first() {
    let rule = |verdict| ReplyRule::new(verdict).status(409);
    let contract = common()
        .reply(rule(Rejected).header("X-Reason", "Closed"))
        .and_then(|contract| contract.reply(rule(Refused).json("/code", 7).retry(true)))
        .unwrap();
    let coded = keyed(409).body(r#"{"code":"7"}"#);
    assert_eq!(coded.clone().header("x-reason", "closed").under(&contract), (Rejected, FINAL));
    assert_eq!(coded.under(&contract), (Refused, RETRIED));
    assert_eq!(keyed(409).under(&contract), (InProgress, RETRIED));
}

#[test]
fn a_rule_looks_inside_arrays_and_yields_the_existing_id() {
    let reading = keyed(409)
        .body(
            r#"{"error":{"errors":[{"reason":"other"},{"reason":"idempotent_creation_conflict",
                "links":{"conflicting_resource_id":"PM1"}}]}}"#,
        )
        .reading(&Contract::gocardless(Duration::from_secs(3600)));
    assert_eq!((reading.verdict, reading.existing_id.as_deref()), (Applied, Some("PM1")));
}

#[test]
fn a_body_that_cannot_be_parsed_leaves_doubt_over_a_write_but_not_a_read() {
    let contract = common().reply(ReplyRule::new(Refused).json("/ok", false)).unwrap();
    assert_eq!(keyed(200).body("{ok").under(&contract), (Indeterminate, RETRIED));
    assert_eq!(keyed(200).body("{ok").replayed().under(&contract), (Indeterminate, FINAL));
    assert_eq!(unkeyed(Method::GET, 200).body("{ok").under(&contract), (Applied, FINAL));
}

#[test]
fn a_cut_body_that_might_have_matched_leaves_doubt() {
    let gocardless = Contract::gocardless(Duration::from_secs(3600));
    let cut = |body| Case { partial: true, ..keyed(409).body(body) }.under(&gocardless).0;
    assert_eq!(cut(r#"{"error":{"err"#), Indeterminate);
    assert_eq!(cut(""), Indeterminate);
    assert_eq!(cut("<html>"), Refused);
}

#[test]
fn a_body_that_is_still_compressed_leaves_doubt() {
    let contract = common().reply(ReplyRule::new(Refused).json("/ok", false)).unwrap();
    let encoded =
        |name, body| keyed(200).header("content-encoding", name).body(body).under(&contract).0;
    assert_eq!(encoded("gzip", "\x1f"), Indeterminate);
    assert_eq!(encoded("gzip", ""), Applied);
    assert_eq!(encoded("identity", "done"), Applied);
}

#[test]
fn a_rule_that_names_the_existing_id_marks_a_replay_even_if_the_id_is_cut_off() {
    let rule = ReplyRule::new(Applied).status(409).existing_id("/id");
    let read = |case: Case, rule| {
        let reading = case.reading(&common().reply(rule).unwrap());
        (reading.verdict, reading.replayed, reading.existing_id)
    };
    let (whole, cut) =
        (keyed(409).body(r#"{"id":7}"#), Case { partial: true, ..keyed(409).body("{") });
    assert_eq!(read(whole.clone(), rule.clone()), (Applied, true, Some("7".into())));
    assert_eq!(read(cut.clone(), rule.clone()), (Applied, true, None));
    assert_eq!(read(cut, rule.json("/code", 1)), (Indeterminate, false, None));
    assert_eq!(read(whole, ReplyRule::new(Applied).status(409)), (Applied, false, None));
}

#[test]
fn a_text_is_ruled_out_only_by_a_whole_and_readable_body() {
    let contract = common().reply(ReplyRule::new(Refused).contains("<Error>")).unwrap();
    let whole = |body| keyed(200).body(body);
    let cut = |body| Case { partial: true, ..whole(body) };
    for (case, verdict) in [
        (whole("<Error><Code>"), Refused),
        (whole("<error>"), Applied),
        (whole(""), Applied),
        (cut("<Error><Co"), Refused),
        (cut("<Err"), Indeterminate),
        (cut(""), Indeterminate),
        (whole("\x1f").header("content-encoding", "gzip"), Indeterminate),
    ] {
        assert_eq!(case.under(&contract).0, verdict, "{:?}", case.body);
    }
}

#[test]
fn one_failed_condition_rules_out_a_match_whatever_cannot_be_read() {
    let rule = ReplyRule::new(Refused).contains("declined").json("/ok", false);
    let contract = common().reply(rule).unwrap();
    assert_eq!(keyed(200).body("{accepted").under(&contract).0, Applied);
    assert_eq!(keyed(200).body("{declined").under(&contract).0, Indeterminate);
}

#[test]
fn json_in_utf_16_is_read_by_its_label() {
    let contract = common().reply(ReplyRule::new(Refused).json("/e", 1)).unwrap();
    let reply = keyed(200).header("content-type", "application/json; charset=utf-16le");
    assert_eq!(reply.body("{\0\"\0e\0\"\0:\0\x31\0}\0").under(&contract), (Refused, FINAL));
}

#[test]
fn a_rule_with_a_route_reads_no_other() {
    for (route, verdict) in [("POST /v1/charges", Refused), ("POST /v1/refunds", Applied)] {
        let contract = common().reply(ReplyRule::new(Refused).status(200).route(route)).unwrap();
        assert_eq!(keyed(200).under(&contract).0, verdict);
    }
}
