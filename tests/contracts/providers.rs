//! One table of what each provider documents, and the checks that every row must pass.

use onceward::testing::Received;
use onceward::{Client, Contract, Error, ErrorKind, Method, Outcome, Preset, Response};
use serde_json::json;

use crate::presets::replayed;
use crate::provider::{Behaviour, Provider, Reply, created, header, reply, with_header};

struct Row {
    preset: &'static str,
    header: &'static str,
    /// The requests on which the server honours a key.
    keyed: &'static [&'static str],
    /// Requests on which it does not, or does not promise to.
    unkeyed: &'static [&'static str],
    retention: &'static str,
    max_length: usize,
    /// Whether another credential has other keys.
    per_credential: bool,
    /// The answer to a repeat of a success.
    repeat: fn(&str) -> Reply,
}

const USUAL: Row = Row {
    preset: "",
    header: "idempotency-key",
    keyed: &[],
    unkeyed: &[],
    retention: "24h",
    max_length: 255,
    per_credential: false,
    repeat: created,
};

const TABLE: &[Row] = &[
    Row {
        preset: "checkout",
        header: "cko-idempotency-key",
        keyed: &["POST /payments", "POST /payments/pay_1/refunds", "POST /transfers"],
        unkeyed: &["POST /payments/pay_1/reversals", "POST /customers"],
        ..USUAL
    },
    Row {
        preset: "column",
        keyed: &["POST /transfers/ach", "POST /transfers/wire/w1/reverse", "POST /loans/l1/sales"],
        unkeyed: &["POST /counterparties", "POST /transfers/ach/a1/cancel"],
        retention: "30d",
        ..USUAL
    },
    Row {
        preset: "courier",
        keyed: &["POST /send", "POST /automations/invoke"],
        unkeyed: &["PATCH /profiles/u1"],
        ..USUAL
    },
    Row {
        preset: "dwolla",
        keyed: &["POST /transfers", "POST /customers/c1/funding-sources"],
        unkeyed: &["POST /token"],
        ..USUAL
    },
    Row {
        preset: "klarna",
        header: "klarna-idempotency-key",
        keyed: &[
            "POST /ordermanagement/v1/orders/o1/captures",
            "PATCH /ordermanagement/v1/orders/o1/authorization",
        ],
        unkeyed: &["POST /payments/v1/sessions"],
        ..USUAL
    },
    Row {
        preset: "knock",
        keyed: &["POST /v1/workflows/welcome/trigger"],
        unkeyed: &["POST /v1/workflows/welcome/cancel", "POST /v1/schedules"],
        repeat: replayed,
        ..USUAL
    },
    Row {
        preset: "line",
        header: "x-line-retry-key",
        keyed: &["POST /v2/bot/message/push", "POST /v2/bot/message/broadcast"],
        unkeyed: &["POST /v2/bot/message/reply"],
        max_length: 36,
        repeat: |id| {
            let accepted = reply(409, json!({"sentMessages": [{ "id": id }]}));
            with_header(accepted, "x-line-accepted-request-id", "r1")
        },
        ..USUAL
    },
    Row {
        preset: "modern_treasury",
        keyed: &["POST /api/payment_orders", "POST /api/ledger_transactions/t1/reversal"],
        unkeyed: &["PATCH /api/payment_orders/p1"],
        per_credential: true,
        ..USUAL
    },
    Row {
        preset: "orb",
        keyed: &["POST /v1/subscriptions", "PATCH /v1/invoices/i1"],
        unkeyed: &["POST /subscriptions"],
        retention: "2d",
        max_length: 64,
        repeat: replayed,
        ..USUAL
    },
    Row {
        preset: "resend",
        keyed: &["POST /inboxes/i1/drafts/d1/send", "POST /inboxes/i1/threads/t1/emails/e1/reply"],
        unkeyed: &["POST /inboxes"],
        max_length: 256,
        repeat: replayed,
        ..USUAL
    },
    Row {
        preset: "stripe",
        keyed: &["POST /v1/charges"],
        unkeyed: &["POST /oauth/token", "POST /oauth/deauthorize"],
        repeat: replayed,
        ..USUAL
    },
];

impl Row {
    fn contract(&self) -> Contract {
        Contract::preset(self.preset, None).unwrap()
    }

    async fn provider(&'static self) -> Provider {
        let key = |request: &Received| {
            let line = format!("{} {}", request.method(), request.path());
            let credential = header(request, "authorization").filter(|_| self.per_credential);
            let key = header(request, self.header).filter(|_| self.keyed.contains(&&*line))?;
            Some(key + &credential.unwrap_or_default())
        };
        let behaviour = Behaviour { key, repeat: self.repeat, mismatch: None };
        Provider::start(self.contract(), behaviour).await
    }
}

fn split(request: &str) -> (Method, &str) {
    let (method, path) = request.split_once(' ').unwrap();
    (method.parse().unwrap(), path)
}

async fn send(client: &Client, request: &str, token: &str) -> Result<Response, Error> {
    let (method, path) = split(request);
    let request = client.request(method, path).operation("pay/1").bearer_auth(token);
    request.json(&json!({ "amount": 100 })).send().await
}

#[tokio::test]
async fn a_keyed_request_has_one_effect_through_a_lost_reply_and_a_busy_key() {
    for row in TABLE {
        for request in row.keyed {
            let provider = row.provider().await;
            provider.lose_ack_then([reply(409, json!({}))]);

            let response = send(&provider.client(), request, "a").await.unwrap();

            assert!(response.is_success() && response.text().contains("id_1"), "{request}");
            assert_eq!(provider.requests_and_effects(), (3, 1), "{request}");
            let is_marked = (row.repeat)("id").headers().contains_key("idempotent-replayed");
            assert!(response.replayed() || !is_marked, "{request}");
        }
    }
}

#[tokio::test]
async fn any_other_write_is_sent_once_and_without_a_key() {
    for row in TABLE {
        for request in row.unkeyed {
            let provider = row.provider().await;
            provider.lose_ack_then([]);

            let error = send(&provider.client(), request, "a").await.unwrap_err();

            assert_eq!(error.outcome(), Outcome::Unknown, "{request}");
            assert_eq!(provider.requests_and_effects(), (1, 1), "{request}");
            assert_eq!(header(&provider.server.requests()[0], row.header), None, "{request}");
        }
    }
}

#[tokio::test]
async fn a_key_that_stays_busy_is_never_a_refusal_and_a_rate_limit_always_is() {
    for row in TABLE {
        for (status, outcome) in [(409, Outcome::Unknown), (429, Outcome::NotApplied)] {
            let provider = row.provider().await;
            provider.interject(vec![reply(status, json!({})); 8]);

            let error = send(&provider.client(), row.keyed[0], "a").await.unwrap_err();

            assert_eq!(error.outcome(), outcome, "{} {status}", row.preset);
        }
    }
}

#[tokio::test]
async fn orbs_batch_with_a_bad_event_may_be_partly_taken() {
    let orb = TABLE.iter().find(|row| row.preset == "orb").unwrap().provider().await;
    let failed = json!({"validation_failed": [{"idempotency_key": "e2"}]});
    orb.interject([reply(400, failed.clone()), reply(400, failed)]);

    let other = send(&orb.client(), "POST /v1/subscriptions", "a").await.unwrap();
    let batch = send(&orb.client(), "POST /v1/ingest", "a").await.unwrap_err();

    assert_eq!((other.is_success(), batch.outcome()), (false, Outcome::Unknown));
    assert_eq!(orb.server.requests().len(), 2);
}

#[tokio::test]
async fn an_error_after_a_lost_reply_is_unknown_and_a_new_credential_adds_no_effect() {
    for row in TABLE {
        let provider = row.provider().await;
        let client = provider.client();
        provider.lose_ack_then([reply(422, json!({}))]);

        let error = send(&client, row.keyed[0], "a").await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Unknown, "{}", row.preset);

        let later = send(&client, row.keyed[0], "b").await;
        let later = later.map(|response| response.is_success()).map_err(|error| error.kind());
        let expected =
            if row.per_credential { Err(ErrorKind::CredentialChanged) } else { Ok(true) };
        assert_eq!((later, provider.requests_and_effects().1), (expected, 1), "{}", row.preset);
    }
}

#[tokio::test]
async fn a_key_is_kept_and_limited_as_documented() {
    for row in TABLE {
        let (method, path) = split(row.keyed[0]);
        let rule = row.contract().explain(&method, path);
        assert!(rule.contains(&format!("kept for {}", row.retention)), "{rule}");

        let provider = row.provider().await;
        let send = |length| provider.client().post(path).key("k".repeat(length)).send();
        assert!(send(row.max_length).await.unwrap().is_success(), "{}", row.preset);
        assert_eq!(send(row.max_length + 1).await.unwrap_err().kind(), ErrorKind::InvalidRequest);
    }
}

#[test]
fn every_file_in_the_folder_is_a_preset_with_a_summary_and_a_source() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/presets")).unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    let names: Vec<_> = Preset::all().map(|preset| format!("{}.toml", preset.name())).collect();
    assert_eq!(files, names.iter().map(String::as_str).collect::<Vec<_>>());

    for preset in Preset::all() {
        assert_eq!(Preset::named(preset.name()).unwrap().text(), preset.text());
        assert!(preset.text().starts_with("# ") && preset.summary().ends_with('.'), "{preset:?}");
        let describes_no_provider = preset.name() == "idempotency_key";
        assert!(preset.text().contains("# Source") || describes_no_provider, "{preset:?}");
    }
}
