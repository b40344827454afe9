//! Calling the user's handler, which may fail, panic or hang.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use crate::{BoxError, Delivery};

type Call = Box<dyn Fn(Delivery) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

pub(super) struct Handler {
    pub(super) call: Call,
    pub(super) timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unheard {
    #[error("the handler failed: {0}")]
    Failed(BoxError),
    #[error("the handler panicked")]
    Panicked,
    #[error("the handler did not finish within {0:?}")]
    TimedOut(Duration),
}

impl Default for Handler {
    fn default() -> Self {
        Self { call: Box::new(|_| Box::pin(async { Ok(()) })), timeout: Duration::from_secs(60) }
    }
}

impl Handler {
    pub(super) async fn tell(&self, delivery: Delivery) -> Result<(), Unheard> {
        // The closure itself may panic, before it gives a future.
        let call = AssertUnwindSafe(async { (self.call)(delivery).await }).catch_unwind();
        match timeout(self.timeout, call).await {
            Ok(Ok(heard)) => heard.map_err(Unheard::Failed),
            Ok(Err(_)) => Err(Unheard::Panicked),
            Err(_) => Err(Unheard::TimedOut(self.timeout)),
        }
    }
}
