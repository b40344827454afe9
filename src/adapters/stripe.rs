//! The client beneath async-stripe's requests.

use std::fmt;

use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;
use stripe_client_core::{
    CustomizedStripeRequest, RequestStrategy, StripeClient, StripeClientErr, StripeMethod, VERSION,
};
use stripe_shared::ApiErrors;

use crate::types::response::CallReport;
use crate::{Client, Error, ErrorKind, Outcome, Response};

/// For async-stripe 1.0.0-rc.10. That is a release candidate, so this feature follows its
/// version, and may move to the next in any release.
///
/// Build the client with Stripe's origin as its base URL, [`Contract::stripe`](crate::Contract::stripe)
/// and the secret key, and name each write by [`with_operation`](crate::with_operation).
/// `RequestStrategy::Idempotent` gives a write your own key, which is its name if it has no other.
/// The other strategies set the number of attempts, and `timeout` the time for each.
impl StripeClient for Client {
    type Err = StripeError;

    async fn execute(&self, request: CustomizedStripeRequest) -> Result<Bytes, StripeError> {
        let (request, config) = request.into_pieces();
        let method = match request.method {
            StripeMethod::Get => Method::GET,
            StripeMethod::Post => Method::POST,
            StripeMethod::Delete => Method::DELETE,
        };
        let path = match request.query {
            Some(query) => format!("/v1{}?{query}", request.path),
            None => format!("/v1{}", request.path),
        };
        let mut call = self.request(method, path).header("stripe-version", VERSION.as_str());
        if let Some(form) = request.body {
            call = call.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        }
        if let Some(account) = config.account_id {
            call = call.header("stripe-account", account.as_str());
        }
        let mut policy = call.policy();
        match config.request_strategy {
            // As a header, since async-stripe also gives keys to routes that take none.
            Some(RequestStrategy::Idempotent(key)) => {
                call = call.header("idempotency-key", key.as_str())
            }
            Some(RequestStrategy::Once) => policy = policy.max_attempts(1),
            Some(
                RequestStrategy::Retry(attempts) | RequestStrategy::ExponentialBackoff(attempts),
            ) => {
                policy = policy.max_attempts(attempts);
            }
            None => {}
        }
        if let Some(timeout) = config.timeout {
            policy = policy.attempt_timeout(timeout);
        }
        let sent = call.retry(policy).send().await;
        Ok(sent.and_then(Response::error_for_status).map_err(StripeError::new)?.bytes().clone())
    }
}

/// An async-stripe request that did not end with its result. Decide what to do by its
/// [`outcome`](Self::outcome).
pub struct StripeError {
    error: Error,
    refusal: Option<Box<ApiErrors>>,
}

impl StripeError {
    fn new(error: Error) -> Self {
        let last_word = error.response().filter(|_| error.kind() == ErrorKind::Status);
        let body = last_word.and_then(|reply| miniserde::json::from_str(&reply.text()).ok());
        Self { refusal: body.map(|body: stripe_shared::Error| body.error), error }
    }

    /// What became of the operation. For a success that async-stripe could not read it is
    /// [`Applied`](Outcome::Applied), even if the request was a read.
    pub fn outcome(&self) -> Outcome {
        self.error.outcome()
    }

    /// Stripe's typed error, such as a declined card, if that is Stripe's last word and so nothing
    /// was applied. An error that leaves the outcome unknown is not given here.
    pub fn api_error(&self) -> Option<&ApiErrors> {
        self.refusal.as_deref()
    }

    /// The client's own error, with the last reply, the attempts and the key. It is also the
    /// [`source`](std::error::Error::source).
    pub fn client_error(&self) -> &Error {
        &self.error
    }
}

impl StripeClientErr for StripeError {
    fn deserialize_err(message: impl fmt::Display) -> Self {
        let error = Error::new(ErrorKind::Decode, Outcome::Applied, CallReport::default());
        Self::new(error.with_detail(message))
    }
}

impl fmt::Display for StripeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api_error() {
            Some(ApiErrors { code: Some(code), .. }) => write!(f, "Stripe refused: {code}"),
            Some(ApiErrors { type_, .. }) => write!(f, "Stripe refused: {type_}"),
            None => write!(f, "{} (outcome: {})", self.error.kind(), self.outcome()),
        }
    }
}

/// Leaves out Stripe's error, which may hold a payment's client secret.
impl fmt::Debug for StripeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StripeError")
            .field("code", &self.api_error().and_then(|error| error.code.as_ref()))
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for StripeError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
