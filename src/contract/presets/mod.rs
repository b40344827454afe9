//! Ready contracts. Each is built from the same public parts as a user's own.

mod gocardless;
mod paypal;
mod square;

use std::time::Duration;

use super::{Class, Contract, KeyRule, ReplyRule, Verdict, WhenAbsent};
use crate::ConfigError;

const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = HOUR.saturating_mul(24);

/// A preset's constructor.
#[derive(Clone, Copy)]
pub(super) enum Preset {
    Complete(fn() -> Contract),
    NeedsRetention(fn(Duration) -> Contract),
}

const PRESETS: &[(&str, Preset)] = &[
    ("http", Preset::Complete(Contract::http)),
    ("idempotency_key", Preset::NeedsRetention(Contract::idempotency_key)),
    ("ietf", Preset::NeedsRetention(Contract::ietf)),
    ("adyen", Preset::Complete(Contract::adyen)),
    ("gocardless", Preset::NeedsRetention(Contract::gocardless)),
    ("mollie", Preset::Complete(Contract::mollie)),
    ("paypal", Preset::Complete(Contract::paypal)),
    ("resend", Preset::Complete(Contract::resend)),
    ("square", Preset::NeedsRetention(Contract::square)),
    ("stripe", Preset::Complete(Contract::stripe)),
];

impl Preset {
    pub(super) fn named(name: &str) -> Result<Self, ConfigError> {
        let wanted = name.to_ascii_lowercase().replace('-', "_");
        let found = PRESETS.iter().find(|(known, _)| *known == wanted);
        found.map(|(_, preset)| *preset).ok_or_else(|| {
            let known: Vec<_> = PRESETS.iter().map(|(known, _)| *known).collect();
            ConfigError::new(format!(
                "unknown preset {name:?}, expected one of {}",
                known.join(", ")
            ))
        })
    }
}

fn preset(build: impl FnOnce() -> Result<Contract, ConfigError>) -> Contract {
    build().expect("a preset's patterns and names are constants").into_base()
}

impl Contract {
    /// The preset whose constructor has this name, for a choice made at run time. Give a
    /// `retention` exactly where that constructor takes one.
    pub fn preset(name: &str, retention: Option<Duration>) -> Result<Self, ConfigError> {
        match (Preset::named(name)?, retention) {
            (Preset::Complete(build), None) => Ok(build()),
            (Preset::NeedsRetention(build), Some(retention)) => Ok(build(retention)),
            (Preset::Complete(_), Some(_)) => {
                Err(ConfigError::new(format!("the preset {name:?} takes no retention")))
            }
            (Preset::NeedsRetention(_), None) => Err(ConfigError::new(format!(
                "the preset {name:?} needs a retention: the least time for which the server keeps a key"
            ))),
        }
    }

    fn keyed_routes_under(self, key: KeyRule, patterns: &[&str]) -> Result<Self, ConfigError> {
        patterns
            .iter()
            .try_fold(self, |contract, pattern| contract.keyed_route(pattern, key.clone()))
    }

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
                .keyed_routes_under(v2, &["POST /v2/**", "DELETE /v2/**"])?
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

    /// Adyen: every POST but `validateShopperId` is keyed for 7 days, and an error is retried
    /// only if Adyen marks it `transient-error: true`. Regions do not share keys, so keep to one
    /// base URL.
    ///
    /// Sources: <https://docs.adyen.com/development-resources/api-idempotency>, and Checkout v71
    /// in <https://github.com/Adyen/adyen-openapi>.
    pub fn adyen() -> Self {
        preset(|| {
            let running = ReplyRule::new(Verdict::InProgress).json("/errorCode", "704");
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(7 * DAY).max_length(64))?
                .route("POST /**", Class::Keyed)?
                .route("POST /{version}/validateShopperId", Class::NonIdempotent)?
                .route("POST /checkout/{version}/validateShopperId", Class::NonIdempotent)?
                .reply(running.status(409).status(422))?
                .retry_hint("Transient-Error", WhenAbsent::NoRetry)?
                .request_id_header("pspReference")
        })
    }

    /// Mollie: every POST under `/v2` is keyed for one hour, and only under the credential that
    /// first sent it. After a token refresh, an operation in doubt stays
    /// [`Unknown`](crate::Outcome::Unknown).
    ///
    /// Source: <https://docs.mollie.com/reference/api-idempotency>.
    pub fn mollie() -> Self {
        preset(|| {
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(HOUR).bound_to_credential())?
                .route("POST /v2/**", Class::Keyed)?
                .reply(ReplyRule::new(Verdict::InProgress).status(409))?
                .replay_header("Idempotent-Replayed")
        })
    }

    /// Resend: `POST /emails` and `POST /emails/batch` are keyed for 24 hours. The body of a 409
    /// says whether the first attempt is still running, or the key belongs to another email.
    ///
    /// Source: <https://resend.com/docs/dashboard/emails/idempotency-keys>.
    pub fn resend() -> Self {
        preset(|| {
            let conflict = |verdict, name| ReplyRule::new(verdict).status(409).json("/name", name);
            Self::http()
                .key(KeyRule::header("Idempotency-Key").retention(DAY).max_length(256))?
                .route("POST /emails", Class::Keyed)?
                .route("POST /emails/batch", Class::Keyed)?
                .reply(conflict(Verdict::InProgress, "concurrent_idempotent_requests"))?
                .reply(conflict(Verdict::KeyMismatch, "invalid_idempotent_request"))
        })
    }
}
