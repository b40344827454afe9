//! GoCardless, which answers a repeat with "already created".

use std::time::Duration;

use super::preset;
use crate::{Contract, KeyRule, ReplyRule, Verdict};

/// Actions such as `/payments/{id}/actions/retry` create nothing, and so have no such promise.
const CREATING: &[&str] = &[
    "POST /bank_account_holder_verifications",
    "POST /bank_authorisations",
    "POST /billing_request_templates",
    "POST /billing_requests",
    "POST /blocks",
    "POST /creditor_bank_accounts",
    "POST /creditors",
    "POST /customer_bank_accounts",
    "POST /customers",
    "POST /instalment_schedules",
    "POST /mandate_imports",
    "POST /mandates",
    "POST /outbound_payment_imports",
    "POST /outbound_payments",
    "POST /payer_authorisations",
    "POST /payments",
    "POST /redirect_flows",
    "POST /refunds",
    "POST /scheme_identifiers",
    "POST /subscriptions",
];

impl Contract {
    /// GoCardless: the POSTs that create a resource are keyed. A repeat gets a 409 that counts as
    /// success, with the resource's id in [`Response::existing_id`](crate::Response::existing_id).
    ///
    /// `retention` is yours to state. Others quote GoCardless as promising 30 days.
    ///
    /// Sources: <https://gocardless.com/blog/idempotency-keys>, and for the routes GoCardless's
    /// Python SDK, `gocardless-pro` 3.22.
    pub fn gocardless(retention: Duration) -> Self {
        preset(|| {
            let already_created = ReplyRule::new(Verdict::Applied)
                .status(409)
                .json("/error/errors/*/reason", "idempotent_creation_conflict")
                .existing_id("/error/errors/*/links/conflicting_resource_id");
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(retention).max_length(128))?
                .keyed_routes_under(KeyRule::default(), CREATING)?
                .reply(already_created)
        })
    }
}
