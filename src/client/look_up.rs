//! Settling an operation by asking the provider whether the thing exists.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::name;
use super::target::Target;
use super::{Client, ClientBuilder};
use crate::engine::Engine;
use crate::transport::Http;
use crate::types::runtime::{FOREVER, Tokio};
use crate::{BoxError, Finding, Operation};

type Answer = BoxFuture<'static, Result<Option<Finding>, BoxError>>;

/// The user's callback.
pub(super) struct LookUp(Box<dyn Fn(Client, Operation) -> Answer + Send + Sync>);

impl LookUp {
    /// The client holds the callback, and so must not be held by it.
    pub(super) fn for_client(
        self,
        engine: Weak<Engine<Http, Tokio>>,
        base: Option<Arc<Target>>,
    ) -> Box<dyn Fn(Operation) -> Answer + Send + Sync> {
        Box::new(move |operation| match engine.upgrade() {
            Some(engine) => {
                let scope = Ok(Arc::clone(&operation.id.scope));
                (self.0)(Client { engine, base: base.clone(), scope }, operation)
            }
            None => Box::pin(async { Ok(None) }),
        })
    }
}

impl ClientBuilder {
    /// Asks `callback` about a named operation that would otherwise stay
    /// [`Unknown`](crate::Outcome::Unknown), so that an API without idempotency keys needs no
    /// person after a lost reply. Calls, [recovery](Client::recover) and outbox workers all ask.
    ///
    /// ```
    /// use onceward::{Client, Finding, Journal, Operation, http};
    /// use serde_json::Value;
    ///
    /// # fn build(journal: impl Journal) -> Result<Client, onceward::ConfigError> {
    /// Client::builder("https://api.example.com")
    ///     .journal(journal)
    ///     .look_up(async |client: Client, operation: Operation| {
    ///         let found = client.get("/orders").query(&[("ref", operation.name())]).send().await?;
    ///         let orders: Vec<Value> = found.error_for_status()?.json()?;
    ///         Ok(Some(match orders.first() {
    ///             Some(order) => {
    ///                 Finding::applied_with("found by ref", http::Response::new(order.to_string()))
    ///             }
    ///             None => Finding::not_applied("no order has this ref"),
    ///         }))
    ///     })
    ///     .build()
    /// # }
    /// ```
    ///
    /// It gets the client in the operation's scope, and [`Operation::request`] has what was sent.
    /// It is asked about every kind of operation of this client, so answer `None` for any that it
    /// cannot tell. It has the attempt timeout, within the call's deadline. An error, a panic or
    /// running out of time is logged, and counts as `None`.
    ///
    /// "Applied" counts at once. **"Not applied" must be true**, since a call or a worker then
    /// sends the request anew. It counts only if the look began after the
    /// [quiet period](Self::quiet_period).
    pub fn look_up<F>(
        mut self,
        callback: impl FnOnce(Client, Operation) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<Finding>, BoxError>> + Send + 'static,
    {
        let ask = move |client, operation| {
            Box::pin(name::within(None, callback.clone()(client, operation))) as Answer
        };
        self.look_up = Some(LookUp(Box::new(ask)));
        self
    }

    /// Passes each of the look-up's answers through `wrap`, before it is awaited.
    #[cfg(all(feature = "testing", feature = "sqlite"))]
    pub(crate) fn wrap_look_up(
        mut self,
        wrap: impl Fn(Answer) -> Answer + Send + Sync + 'static,
    ) -> Self {
        self.look_up = self.look_up.map(|LookUp(ask)| {
            LookUp(Box::new(move |client, operation| wrap(ask(client, operation))))
        });
        self
    }

    /// How long after the last call for an operation has ended its absence at the provider proves
    /// nothing; five minutes by default. Until then, neither a [look-up](Self::look_up) nor
    /// [`resolve`](Client::resolve) can find it not applied.
    ///
    /// It must cover a request that is held up on its way, and the lag of the provider's search.
    /// It is stored with each operation, and of several settings the longest holds.
    pub fn quiet_period(mut self, period: Duration) -> Self {
        self.settings.quiet_period = period.min(FOREVER);
        self
    }
}
