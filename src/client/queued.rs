//! From a request to the text that queues it.

use std::fmt;
use std::time::Duration;

use humantime::format_duration;

use crate::crypto::Keys;
use crate::journal::SharedStore;
use crate::outbox::row::{self, Row};
use crate::outbox::traceparent::TraceParent;
use crate::types::invalid::BadRequest;
use crate::{ConfigError, RequestBuilder};

const DEFAULT_VALID_FOR: Duration = Duration::from_secs(3 * 24 * 60 * 60);

impl RequestBuilder {
    /// Prepares the request for an [`Outbox`](crate::Outbox), in place of sending it. It must be
    /// a write with a [name](Self::operation).
    ///
    /// [`valid_for`](Self::valid_for) then counts from when the row is due, and is three days
    /// unless set. The row keeps the default headers that select an account. The worker's client
    /// adds its credentials and its other default headers.
    pub fn queue(self) -> Queued {
        Queued {
            request: self,
            delay: Duration::ZERO,
            context: None,
            queued_by: TraceParent::current(),
        }
    }
}

/// A request on its way into an [`Outbox`](crate::Outbox).
#[must_use = "nothing is queued until the text from `encode` is inserted"]
pub struct Queued {
    request: RequestBuilder,
    delay: Duration,
    context: Option<String>,
    queued_by: Option<TraceParent>,
}

impl Queued {
    /// Sends nothing until this long after the row is inserted, by the database's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Text for the [handler](crate::Delivery::context), such as an order's id. It is not sent.
    pub fn context(self, context: impl Into<String>) -> Self {
        Self { context: Some(context.into()), ..self }
    }

    /// Names the span that queues the row, by the value of a W3C `traceparent` header. The span of
    /// each of the row's turns then has it as `onceward.queued_by`. As that standard asks, a value
    /// that is not valid is ignored.
    ///
    /// With the feature `opentelemetry` this is not needed: [`queue`](RequestBuilder::queue)
    /// takes the current span, and each turn links to it.
    pub fn traceparent(self, header: impl AsRef<str>) -> Self {
        Self { queued_by: TraceParent::parse(header.as_ref()).or(self.queued_by), ..self }
    }

    /// The row: the one parameter of `Outbox::POSTGRES_INSERT` and `Outbox::SQLITE_INSERT`, or
    /// the argument of [`push`](crate::Outbox::push). It is ASCII, whatever the request holds, and
    /// neither its content nor a name that is queued already can fail the insert.
    ///
    /// If the client's journal has keys, the request and its context are encrypted with them.
    ///
    /// # Errors
    ///
    /// For a request that could not be sent, and for one that:
    ///
    /// - has no name, or is a read;
    /// - comes from a client whose journal is encrypted and was given no keys;
    /// - has a stream or a file for its body, or secret headers of its own;
    /// - has more than 4 MiB of body and context;
    /// - has a [`delay`](Self::delay) and a `valid_for` that add up to more than half of the
    ///   client's [`keep_settled`](crate::ClientBuilder::keep_settled).
    pub fn encode(self) -> Result<String, ConfigError> {
        self.into_row()
            .and_then(|(keys, row)| row::encode(&keys, &row))
            .map_err(|why| ConfigError::new(format!("cannot queue the request: {why}")))
    }

    fn into_row(self) -> Result<(Keys, Row), BadRequest> {
        let Self { request, delay, context, queued_by } = self;
        let (client, call) = request.into_call()?;
        let engine = client.engine();
        let (call, _) = engine.prepare_job(call)?;
        let keys = keys(engine.settings.journal.as_ref())?;

        let keep = engine.settings.keep_settled;
        let valid_for = call.options.valid_for.unwrap_or(DEFAULT_VALID_FOR);
        // Later than that, a missing record no longer proves that nothing was sent.
        if delay.saturating_add(valid_for) > keep / 2 {
            let [delay, valid_for, keep] = [delay, valid_for, keep].map(format_duration);
            return Err(BadRequest::new(format!(
                "its delay ({delay}) and valid_for ({valid_for}) add up to more than half of keep_settled ({keep}); shorten them, or raise keep_settled"
            )));
        }
        Ok((keys, Row { call, context, delay, valid_for, keep, queued_by }))
    }
}

/// Refuses a client that would queue plain rows though the workers' journal is sealed.
fn keys(journal: Option<&SharedStore>) -> Result<Keys, BadRequest> {
    match journal.map(|it| &it.0) {
        None => Ok(Keys::default()),
        Some(store) if store.was_found_sealed() && store.keys().0.is_none() => {
            Err(BadRequest::new(
                "the journal has sealed records, but no keys were given, so the row would be plain",
            ))
        }
        Some(store) => Ok(store.keys()),
    }
}

impl fmt::Debug for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queued")
            .field("request", &self.request)
            .field("delay", &self.delay)
            .finish_non_exhaustive()
    }
}
