//! Calling the user's handler, which may fail, panic or hang.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Delivery;
use crate::types::invalid::BoxError;
use crate::types::runtime::Runtime;

pub(crate) enum Handler {
    Calls(Callback),
    /// Outcomes only go to their table.
    None,
}

type Call = dyn Fn(Delivery) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

pub(crate) struct Callback(Box<Call>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unheard {
    #[error("the handler failed: {0}")]
    Failed(BoxError),
    #[error("the handler panicked")]
    Panicked,
    #[error("the handler did not finish within {0:?}")]
    TimedOut(Duration),
    #[error("the outbox could not say whether the handler has heard")]
    NoDatabase,
}

impl Handler {
    pub(crate) fn new<F>(
        handler: impl FnOnce(Delivery) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self::Calls(Callback(Box::new(move |delivery| Box::pin(handler.clone()(delivery)))))
    }
}

impl Callback {
    pub(super) async fn tell(
        &self,
        delivery: Delivery,
        timeout: Duration,
        runtime: &impl Runtime,
    ) -> Result<(), Unheard> {
        // The closure itself may panic, before it gives a future.
        let call = AssertUnwindSafe(async { (self.0)(delivery).await }).catch_unwind();
        match runtime.within(timeout, call).await {
            Some(Ok(heard)) => heard.map_err(Unheard::Failed),
            Some(Err(_)) => Err(Unheard::Panicked),
            None => Err(Unheard::TimedOut(timeout)),
        }
    }
}
