//! PayPal, where each API keeps keys for a time of its own.

use super::{DAY, HOUR, preset};
use crate::{Contract, KeyRule, ReplyRule, Verdict};

const VAULT: &[&str] = &["POST /v3/vault/payment-tokens", "POST /v3/vault/setup-tokens"];

const ORDERS: &[&str] = &[
    "POST /v2/checkout/orders",
    "POST /v2/checkout/orders/{id}/authorize",
    "POST /v2/checkout/orders/{id}/capture",
];

const SUBSCRIPTIONS: &[&str] = &[
    "POST /v1/billing/plans",
    "POST /v1/billing/subscriptions",
    "POST /v1/billing/subscriptions/{id}/capture",
    "POST /v1/catalogs/products",
];

/// Voiding is left out: PayPal's SDK gives it a key, but its specification does not.
const PAYMENTS: &[&str] = &[
    "POST /v2/payments/authorizations/{id}/capture",
    "POST /v2/payments/authorizations/{id}/reauthorize",
    "POST /v2/payments/captures/{id}/refund",
];

impl Contract {
    /// PayPal: the POSTs that list `PayPal-Request-Id` are keyed, for 3 hours in Vault, 6 in
    /// Orders, 72 in Subscriptions and Catalog, 30 days in Payouts and 45 in Payments v2. A repeat
    /// is answered with the resource as it is now.
    ///
    /// Sources: <https://developer.paypal.com/api/rest/reference/idempotency>,
    /// <https://github.com/paypal/paypal-rest-api-specifications>, and PayPal's Python SDK,
    /// `paypal-server-sdk` 2.4.
    pub fn paypal() -> Self {
        preset(|| {
            let kept = |retention| KeyRule::default().retention(retention);
            let running = ReplyRule::new(Verdict::InProgress).status(409);
            let duplicate =
                ReplyRule::new(Verdict::KeyMismatch).status(400).status(409).status(422);
            Self::http()
                .key(KeyRule::header("PayPal-Request-Id").retention(3 * HOUR).max_length(108))?
                .keyed_routes_under(kept(3 * HOUR), VAULT)?
                .keyed_routes_under(kept(6 * HOUR), ORDERS)?
                .keyed_routes_under(kept(72 * HOUR), SUBSCRIPTIONS)?
                .keyed_route("POST /v1/payments/payouts", kept(30 * DAY).max_length(1000))?
                .keyed_routes_under(kept(45 * DAY), PAYMENTS)?
                .reply(running.json("/details/*/issue", "PREVIOUS_REQUEST_IN_PROGRESS"))?
                .reply(duplicate.clone().json("/name", "DUPLICATE_REQUEST_ID"))?
                .reply(duplicate.json("/details/*/issue", "DUPLICATE_REQUEST_ID"))?
                .request_id_header("PayPal-Debug-Id")?
                .account_header("PayPal-Auth-Assertion")
        })
    }
}
