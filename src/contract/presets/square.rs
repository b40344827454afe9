//! Square, which takes its key in the body, on some operations only.

use std::time::Duration;

use super::preset;
use crate::{Class, Contract, KeyRule, ReplyRule, Verdict};

const SHORT_KEYS: &[&str] = &["POST /v2/cards", "POST /v2/payments", "POST /v2/refunds"];

/// `POST /v2/payments/cancel` is left out: its `idempotency_key` names the payment to cancel.
const OTHERS: &[&str] = &[
    "POST /v2/bank-accounts",
    "POST /v2/bookings",
    "POST /v2/bookings/custom-attribute-definitions",
    "PUT /v2/bookings/custom-attribute-definitions/{key}",
    "PUT /v2/bookings/{id}",
    "POST /v2/bookings/{id}/cancel",
    "PUT /v2/bookings/{id}/custom-attributes/{key}",
    "POST /v2/catalog/batch-upsert",
    "POST /v2/catalog/object",
    "POST /v2/customers",
    "POST /v2/customers/custom-attribute-definitions",
    "PUT /v2/customers/custom-attribute-definitions/{key}",
    "POST /v2/customers/groups",
    "POST /v2/customers/{id}/custom-attributes/{key}",
    "POST /v2/devices/codes",
    "POST /v2/disputes/{id}/evidence-text",
    "POST /v2/gift-cards",
    "POST /v2/gift-cards/activities",
    "POST /v2/inventory/adjustment-reasons/create",
    "PUT /v2/inventory/adjustments/update",
    "POST /v2/inventory/batch-change",
    "POST /v2/inventory/changes/batch-create",
    "POST /v2/invoices",
    "PUT /v2/invoices/{id}",
    "POST /v2/invoices/{id}/publish",
    "POST /v2/labor/break-types",
    "POST /v2/labor/scheduled-shifts",
    "POST /v2/labor/scheduled-shifts/{id}/publish",
    "POST /v2/labor/shifts",
    "POST /v2/labor/timecards",
    "POST /v2/locations/custom-attribute-definitions",
    "PUT /v2/locations/custom-attribute-definitions/{key}",
    "POST /v2/locations/{id}/checkouts",
    "POST /v2/locations/{id}/custom-attributes/{key}",
    "POST /v2/loyalty/accounts",
    "POST /v2/loyalty/accounts/{id}/accumulate",
    "POST /v2/loyalty/accounts/{id}/adjust",
    "POST /v2/loyalty/programs/{id}/promotions",
    "POST /v2/loyalty/rewards",
    "POST /v2/loyalty/rewards/{id}/redeem",
    "POST /v2/merchants/custom-attribute-definitions",
    "PUT /v2/merchants/custom-attribute-definitions/{key}",
    "POST /v2/merchants/{id}/custom-attributes/{key}",
    "POST /v2/online-checkout/payment-links",
    "POST /v2/orders",
    "POST /v2/orders/clone",
    "POST /v2/orders/custom-attribute-definitions",
    "PUT /v2/orders/custom-attribute-definitions/{key}",
    "PUT /v2/orders/{id}",
    "POST /v2/orders/{id}/custom-attributes/{key}",
    "POST /v2/orders/{id}/pay",
    "PUT /v2/payments/{id}",
    "POST /v2/subscriptions",
    "POST /v2/team-members",
    "POST /v2/team-members/jobs",
    "POST /v2/terminals/actions",
    "POST /v2/terminals/checkouts",
    "POST /v2/terminals/refunds",
    "POST /v2/transfer-orders",
    "PUT /v2/transfer-orders/{id}",
    "POST /v2/transfer-orders/{id}/cancel",
    "POST /v2/transfer-orders/{id}/receive",
    "POST /v2/transfer-orders/{id}/start",
    "POST /v2/vendors/create",
    "PUT /v2/vendors/{id}",
    "POST /v2/webhooks/subscriptions",
    "POST /v2/webhooks/subscriptions/{id}/signature-key",
];

impl Contract {
    /// Square: the operations that take `idempotency_key` at the top of their JSON body are
    /// keyed. Square does not say how long it keeps a key, so `retention` is yours to state.
    ///
    /// Sources:
    /// <https://developer.squareup.com/docs/build-basics/common-api-patterns/idempotency>, and
    /// for the routes Square's Python SDK, `squareup` 46.1.
    pub fn square(retention: Duration) -> Self {
        preset(|| {
            let reused = ReplyRule::new(Verdict::KeyMismatch)
                .json("/errors/*/code", "IDEMPOTENCY_KEY_REUSED");
            Self::http()
                .key(KeyRule::body("/idempotency_key").retention(retention))?
                .keyed_routes_under(KeyRule::default().max_length(45), SHORT_KEYS)?
                .keyed_routes_under(KeyRule::default(), OTHERS)?
                // Takes no key, but looks like `PUT /v2/vendors/{id}`.
                .route("PUT /v2/vendors/bulk-update", Class::Idempotent)?
                .reply(reused.status(400).status(409).status(422))
        })
    }
}
