use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use onceward::Class::{Idempotent, Keyed, NonIdempotent, Safe};
use onceward::testing::Received;
use onceward::{
    Contract, Credentials, CredentialsRequest, Error, ErrorKind, KeyRule, Method, Outcome, Response,
};
use serde_json::{Value, json};

use crate::provider::{Behaviour, Provider, Reply, created, header, reply, with_header};
use crate::routes::assert_classes;
use crate::support::clients::DAY;

pub fn idempotency_key(request: &Received) -> Option<String> {
    header(request, "idempotency-key")
}

pub fn replayed(id: &str) -> Reply {
    with_header(created(id), "idempotent-replayed", "true")
}

pub async fn pay(provider: &Provider, path: &str) -> Result<Response, Error> {
    provider.client().post(path).json(&json!({ "amount": 100 })).send().await
}

#[track_caller]
pub fn assert_first_answer(response: Result<Response, Error>) {
    let response = response.unwrap();
    assert!(response.is_success(), "{response:?}");
    assert_eq!(response.json::<Value>().unwrap()["id"], "id_1");
}

/// On a route that the provider does not protect, a lost reply must end the call.
async fn assert_sent_once(provider: &Provider, path: &str) {
    let (requests, effects) = provider.requests_and_effects();
    provider.lose_ack_then([]);
    assert_eq!(pay(provider, path).await.unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(provider.requests_and_effects(), (requests + 1, effects + 1));
    let sent = provider.server.requests().pop().unwrap();
    assert_eq!(idempotency_key(&sent).or(header(&sent, "paypal-request-id")), None);
    assert_eq!(sent.body(), r#"{"amount":100}"#);
}

/// Two callers that share no journal use one key for two amounts.
pub async fn assert_key_mismatch(provider: &Provider, path: &str) {
    let (requests, effects) = provider.requests_and_effects();
    let send =
        |amount| provider.client().post(path).key("k").json(&json!({ "amount": amount })).send();
    assert!(send(1).await.unwrap().is_success());
    let error = send(2).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::KeyMismatch, Outcome::Unknown));
    assert_eq!(provider.requests_and_effects(), (requests + 2, effects + 1));
}

async fn adyen() -> Provider {
    let behaviour = Behaviour { key: idempotency_key, repeat: created, mismatch: None };
    Provider::start(Contract::adyen(), behaviour).await
}

#[tokio::test]
async fn adyen_is_retried_while_it_calls_the_error_transient() {
    let adyen = adyen().await;
    let transient = |status, code| {
        with_header(reply(status, json!({ "errorCode": code })), "transient-error", "true")
    };
    adyen.lose_ack_then([transient(409, "704"), transient(422, "704"), transient(503, "703")]);
    assert_first_answer(pay(&adyen, "/v71/payments").await);
    assert_eq!(adyen.requests_and_effects(), (5, 1));
    assert_sent_once(&adyen, "/v71/validateShopperId").await;
    assert_sent_once(&adyen, "/sync").await;
}

#[test]
fn adyen_keys_only_checkout_and_transfers() {
    assert_classes(
        &Contract::adyen(),
        &[
            ("POST /v72/payments/P1/captures", Keyed),
            ("POST /checkout/v71/payments/P1/captures", Keyed),
            ("POST /btl/v4/transfers", Keyed),
            ("POST /checkout/v71/validateShopperId", NonIdempotent),
            ("POST /checkout/possdk/v68/sessions", NonIdempotent),
            ("POST /v3/merchants/M1/stores", NonIdempotent),
            ("POST /pal/servlet/Payout/v68/payout", NonIdempotent),
        ],
    );
}

#[tokio::test]
async fn adyen_is_not_retried_without_its_hint_and_a_422_has_two_meanings() {
    let adyen = adyen().await;
    adyen.interject(
        [(500, "905"), (422, "704"), (422, "101")]
            .map(|(status, code)| reply(status, json!({ "errorCode": code }))),
    );
    assert_eq!(pay(&adyen, "/v71/payments").await.unwrap_err().outcome(), Outcome::Unknown);
    assert_eq!(pay(&adyen, "/v71/payments").await.unwrap_err().outcome(), Outcome::Unknown);
    assert!(!pay(&adyen, "/v71/payments").await.unwrap().is_success());
    assert_eq!(adyen.requests_and_effects(), (3, 0));
}

#[tokio::test]
async fn paypal_captures_once_and_repeats_only_what_lists_its_header() {
    let issue = |status, issue| reply(status, json!({"details": [{ "issue": issue }]}));
    let behaviour = Behaviour {
        key: |request: &Received| header(request, "paypal-request-id"),
        repeat: |id| reply(200, json!({"id": id, "status": "COMPLETED"})),
        mismatch: Some(issue(422, "DUPLICATE_REQUEST_ID")),
    };
    let paypal = Provider::start(Contract::paypal(), behaviour).await;
    paypal.lose_ack_then([issue(409, "PREVIOUS_REQUEST_IN_PROGRESS")]);
    assert_first_answer(pay(&paypal, "/v2/payments/authorizations/A1/capture").await);
    assert_eq!(paypal.requests_and_effects(), (3, 1));
    assert_sent_once(&paypal, "/v2/invoicing/invoices/I1/send").await;
    assert_key_mismatch(&paypal, "/v2/checkout/orders").await;
}

#[test]
fn each_route_has_its_providers_retention() {
    for (contract, path, retention) in [
        (Contract::stripe(), "/v1/charges", "24h"),
        (Contract::stripe(), "/v2/core/accounts", "30d"),
        (Contract::adyen(), "/checkout/v71/payments", "7d"),
        (Contract::mollie(), "/v2/payments", "1h"),
        (Contract::resend(), "/emails/batch", "24h"),
        (Contract::resend(), "/events/send", "1h"),
        (Contract::gocardless(DAY), "/instalment_schedules/create_with_dates", "24h"),
        (Contract::gocardless(DAY), "/instalment_schedules/create_with_schedule", "24h"),
        (Contract::paypal(), "/v3/vault/setup-tokens", "3h"),
        (Contract::paypal(), "/v2/checkout/orders/1/capture", "6h"),
        (Contract::paypal(), "/v1/billing/subscriptions", "3d"),
        (Contract::paypal(), "/v1/payments/payouts", "30d"),
        (Contract::paypal(), "/v2/payments/captures/1/refund", "45d"),
    ] {
        let rule = contract.explain(&Method::POST, path);
        assert!(rule.contains(&format!("kept for {retention}")), "{path}: {rule}");
    }
}

async fn square() -> Provider {
    let behaviour = Behaviour {
        key: |request: &Received| {
            let body: Value = serde_json::from_slice(request.body()).unwrap();
            body["idempotency_key"].as_str().map(str::to_owned)
        },
        repeat: created,
        mismatch: Some(reply(400, json!({"errors": [{"code": "IDEMPOTENCY_KEY_REUSED"}]}))),
    };
    Provider::start(Contract::square(DAY), behaviour).await
}

#[tokio::test]
async fn square_gets_its_key_in_a_body_that_is_otherwise_untouched() {
    let square = square().await;
    let members = r#""amount": 123456789012345678901234567890, "rate": 0.10}"#;
    square.lose_ack_then([]);
    let response = square.client().post("/v2/payments").body(format!("{{{members}")).send().await;
    let key = response.as_ref().unwrap().key().unwrap().to_owned();
    assert_first_answer(response);
    assert_eq!(square.requests_and_effects(), (2, 1));
    for request in square.server.requests() {
        assert_eq!(request.body(), &format!(r#"{{"idempotency_key":"{key}",{members}"#));
    }
    assert_key_mismatch(&square, "/v2/payments").await;
    assert_sent_once(&square, "/v2/payments/cancel").await;
}

#[tokio::test]
async fn a_key_already_in_the_body_is_the_callers_own() {
    let square = square().await;
    let body = r#"{"amount":1,"idempotency_key":"order-7"}"#;
    square.lose_ack_then([]);
    let response = square.client().post("/v2/payments").body(body).send().await.unwrap();
    assert_eq!(response.key(), Some("order-7"));
    assert_eq!(square.requests_and_effects(), (2, 1));
    assert!(square.server.requests().iter().all(|request| request.body() == body));

    for (path, longest) in [
        ("/v2/payments", 45),
        ("/v2/team-members", 45),
        ("/v2/orders/o1/custom-attributes/a", 45),
        ("/v2/terminals/checkouts", 64),
        ("/v2/gift-cards/activities", 128),
        ("/v2/orders/o1/pay", 192),
        ("/v2/bookings", 255),
    ] {
        let other = self::square().await;
        let send = |length| other.client().post(path).key("k".repeat(length)).body("{}").send();
        assert!(send(longest).await.unwrap().is_success(), "{path}");
        assert_eq!(send(longest + 1).await.unwrap_err().kind(), ErrorKind::InvalidRequest);
    }
}

#[test]
fn square_keys_some_puts() {
    assert_classes(
        &Contract::square(DAY),
        &[
            ("PUT /v2/vendors/7", Keyed),
            ("PUT /v2/vendors/bulk-update", Idempotent),
            ("POST /v2/payments/7/complete", NonIdempotent),
            ("GET /v2/payments", Safe),
        ],
    );
}

#[tokio::test]
async fn gocardless_says_already_created_and_names_the_resource() {
    let behaviour = Behaviour {
        key: idempotency_key,
        repeat: |id| {
            let links = json!({ "conflicting_resource_id": id });
            let errors = json!([{"reason": "idempotent_creation_conflict", "links": links}]);
            reply(409, json!({"error": {"type": "invalid_state", "errors": errors}}))
        },
        mismatch: None,
    };
    let gocardless = Provider::start(Contract::gocardless(DAY), behaviour).await;
    let client = gocardless.client();
    gocardless.lose_ack_then([]);
    // The second answer comes from the journal.
    for _ in 0..2 {
        let response = client.post("/payments").operation("rent/may").send().await.unwrap();
        assert!(response.is_success());
        assert_eq!((response.status().as_u16(), response.existing_id()), (409, Some("id_1")));
        assert_eq!(gocardless.requests_and_effects(), (2, 1));
    }

    gocardless
        .interject([reply(409, json!({"error": {"errors": [{"reason": "bank_account_exists"}]}}))]);
    assert!(!pay(&gocardless, "/customer_bank_accounts").await.unwrap().is_success());
    assert_sent_once(&gocardless, "/payments/PM1/actions/retry").await;
}

async fn mollie() -> Provider {
    let behaviour = Behaviour {
        key: |request: &Received| {
            Some(header(request, "authorization")? + &idempotency_key(request)?)
        },
        repeat: replayed,
        mismatch: None,
    };
    Provider::start(Contract::mollie(), behaviour).await
}

#[tokio::test]
async fn mollie_replays_under_the_same_token() {
    let mollie = mollie().await;
    mollie.lose_ack_then([reply(409, json!({"title": "Conflict"}))]);
    let client = mollie.builder().bearer_auth("token").build().unwrap();
    let response = client.post("/v2/payments").send().await;
    assert!(response.as_ref().unwrap().replayed());
    assert_first_answer(response);
    assert_eq!(mollie.requests_and_effects(), (3, 1));
}

#[tokio::test]
async fn mollies_duplicate_refund_is_refused_and_not_tried_until_the_guard_lapses() {
    let mollie = mollie().await;
    mollie.interject([reply(409, json!({"detail": "A duplicate refund has been detected"}))]);
    let client = mollie.builder().bearer_auth("token").build().unwrap();
    let response = client.post("/v2/payments/tr_1/refunds").send().await.unwrap();
    assert_eq!((response.status().as_u16(), mollie.requests_and_effects()), (409, (1, 0)));
}

#[tokio::test]
async fn mollie_is_not_asked_again_under_a_refreshed_token() {
    let mollie = mollie().await;
    let issued = Arc::new(AtomicUsize::new(0));
    let builder = mollie.builder().credentials(move |_: CredentialsRequest| {
        let token = format!("token-{}", issued.fetch_add(1, Ordering::Relaxed));
        async move { Ok(Credentials::bearer(token)) }
    });
    let client = builder.build().unwrap();
    mollie.lose_ack_then([]);
    for _ in 0..2 {
        let error = client.post("/v2/payments").operation("rent/may").send().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.outcome()),
            (ErrorKind::CredentialChanged, Outcome::Unknown)
        );
        assert_eq!(mollie.requests_and_effects(), (1, 1));
    }
}

#[tokio::test]
async fn resend_has_two_meanings_for_409() {
    let conflict = |name| reply(409, json!({"statusCode": 409, "name": name}));
    let mismatch = Some(conflict("invalid_idempotent_request"));
    let behaviour = Behaviour { key: idempotency_key, repeat: created, mismatch };
    let resend = Provider::start(Contract::resend(), behaviour).await;
    resend.lose_ack_then([conflict("concurrent_idempotent_requests")]);
    assert_first_answer(pay(&resend, "/emails").await);
    assert_eq!(resend.requests_and_effects(), (3, 1));
    assert_key_mismatch(&resend, "/emails/batch").await;
    assert_sent_once(&resend, "/broadcasts/1/send").await;
}

#[tokio::test]
async fn a_key_can_go_in_the_query_as_googles_apis_have_it() {
    let key = KeyRule::query("requestId").retention(DAY).max_length(36);
    let contract = Contract::http().keyed_route("POST /v1/projects/{project}/jobs", key).unwrap();
    let behaviour = Behaviour {
        key: |request: &Received| Some(request.query()?.split_once("requestId=")?.1.to_owned()),
        repeat: created,
        mismatch: None,
    };
    let google = Provider::start(contract, behaviour).await;
    google.lose_ack_then([]);
    let response = pay(&google, "/v1/projects/p/jobs?jobId=a%20b").await;
    let query = format!("jobId=a%20b&requestId={}", response.as_ref().unwrap().key().unwrap());
    assert_first_answer(response);
    assert_eq!(google.requests_and_effects(), (2, 1));
    assert!(google.server.requests().iter().all(|request| request.query() == Some(&query)));
}
