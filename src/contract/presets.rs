//! Ready contracts. Each is built from the same public parts as a user's own.

use std::time::Duration;

use super::{Class, Contract, KeyRule, ReplyRule, Verdict, WhenAbsent};
use crate::ConfigError;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn preset(build: impl FnOnce() -> Result<Contract, ConfigError>) -> Contract {
    build().expect("a preset's patterns and names are constants").into_base()
}

impl Contract {
    /// Only what HTTP itself promises: GET, HEAD, OPTIONS, TRACE and QUERY are safe, PUT and
    /// DELETE are idempotent, and nothing else is repeated.
    pub fn http() -> Self {
        Self::default()
    }

    /// The common practice: POST and PATCH are keyed by a bare `Idempotency-Key` header, 409
    /// means that the first attempt is still running, and `Idempotent-Replayed: true` marks a
    /// replay. `retention` is the least time for which the server remembers a key.
    pub fn idempotency_key(retention: Duration) -> Self {
        preset(|| {
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(retention))?
                .route("POST /**", Class::Keyed)?
                .route("PATCH /**", Class::Keyed)?
                .reply(ReplyRule::new(Verdict::InProgress).status(409))?
                .replay_header("Idempotent-Replayed")
        })
    }

    /// [`idempotency_key`](Self::idempotency_key) with the value in double quotes, as
    /// `draft-ietf-httpapi-idempotency-key-header` has it.
    pub fn ietf(retention: Duration) -> Self {
        preset(|| Self::idempotency_key(retention).key(KeyRule::default().quoted()))
    }

    /// Stripe, v1 and v2: every POST is keyed for 24 hours, and under `/v2` POST and DELETE for
    /// 30 days.
    ///
    /// Sources: <https://docs.stripe.com/api/idempotent_requests>,
    /// <https://docs.stripe.com/error-low-level>, <https://docs.stripe.com/api-v2-overview>.
    pub fn stripe() -> Self {
        preset(|| {
            let v2 = KeyRule::default().retention(30 * DAY);
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(DAY))?
                .route("POST /**", Class::Keyed)?
                .keyed_route("POST /v2/**", v2.clone())?
                .keyed_route("DELETE /v2/**", v2)?
                .reply(ReplyRule::new(Verdict::InProgress).status(409))?
                .reply(
                    ReplyRule::new(Verdict::KeyMismatch)
                        .status(400)
                        .json("/error/type", "idempotency_error"),
                )?
                .reply(ReplyRule::new(Verdict::Rejected).status(402).route("* /v1/**"))?
                .replay_header("Idempotent-Replayed")?
                .retry_hint("Stripe-Should-Retry", WhenAbsent::ByStatus)?
                .request_id_header("Request-Id")?
                .account_header("Stripe-Account")?
                .account_header("Stripe-Context")
        })
    }
}
