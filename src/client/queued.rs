//! From a request to the text that queues it.

use std::fmt;
use std::time::Duration;

use crate::admin::rows::content_of;
use crate::crypto::Keys;
use crate::journal::SharedStore;
use crate::operation::RecordId;
use crate::outbox::row::{Content, Row, Source};
use crate::outbox::traceparent::TraceParent;
use crate::types::invalid::BadRequest;
use crate::{ConfigError, RequestBuilder};

impl RequestBuilder {
    /// Prepares the request for an [`Outbox`](crate::Outbox), in place of sending it. It must be
    /// a write with a [name](Self::operation).
    ///
    /// [`valid_for`](Self::valid_for) then counts from when the row is due, and is three days
    /// unless set. The row keeps this client's default headers that are not secret. The worker's
    /// client adds the credentials.
    pub fn queue(self) -> Queued {
        Queued {
            request: self,
            delay: Duration::ZERO,
            context: None,
            order_key: None,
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
    order_key: Option<String>,
    queued_by: Option<TraceParent>,
}

impl Queued {
    /// Sends nothing until this long after the row is inserted, by the database's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends it only after every row with this key that was committed before it has ended and been
    /// heard. A key is 1 to 255 bytes without control characters, and lives within an origin and a
    /// scope.
    ///
    /// A row whose outcome is unknown holds its key until it is settled. The default `valid_for`
    /// counts from when a row is first in its line.
    pub fn in_order(self, key: impl Into<String>) -> Self {
        Self { order_key: Some(key.into()), ..self }
    }

    /// Text for the [handler](crate::Delivery::context), such as an order's id. It is not sent.
    pub fn context(self, context: impl Into<String>) -> Self {
        Self { context: Some(context.into()), ..self }
    }

    /// Names the span that queues the row, by the value of a W3C `traceparent` header. The span of
    /// each of the row's attempts then has it as `onceward.queued_by`. As that standard asks, a value
    /// that is not valid is ignored.
    ///
    /// With the feature `opentelemetry` this is not needed: [`queue`](RequestBuilder::queue)
    /// takes the current span, and each attempt links to it.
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
    /// - has more than 4 MiB of body and context, or an [order key](Self::in_order) that is not valid.
    pub fn encode(self) -> Result<String, ConfigError> {
        self.into_text().map_err(|why| ConfigError::new(format!("cannot queue the request: {why}")))
    }

    fn into_text(self) -> Result<String, BadRequest> {
        let Self { request, delay, context, order_key, queued_by } = self;
        let (client, call) = request.into_call()?;
        let (call, producer) = client.engine.prepare_job(call)?;
        let name = call.options.name.clone().unwrap_or_default();
        let row = Row {
            id: RecordId { origin: call.origin.clone(), scope: call.scope.clone(), name },
            valid_for: call.options.valid_for,
            content: Content { context, ..content_of(call, producer)? },
            order_key,
            delay,
            queued_by,
            source: Source::Rust,
        };
        row.check()?;
        row.encode(&keys(client.engine.settings.journal.as_ref())?)
            .map_err(BadRequest::from_display)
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
