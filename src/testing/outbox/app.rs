//! The user's code that is under test.

use std::error::Error;
use std::{fmt, iter};

use futures_util::future::{BoxFuture, join_all};

use super::trouble::Trouble;
use crate::{BoxError, Client, ClientBuilder, ConfigError, Delivery};

pub(super) type Queue = Box<dyn FnOnce(&Client) -> Result<String, ConfigError> + Send>;
type Call = Box<dyn Fn(Delivery) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// Your code, for one run of [`check_outbox`](super::check_outbox).
pub struct OutboxApp<S> {
    pub(super) client: ClientBuilder,
    pub(super) queue: Queue,
    pub(super) handler: Handler,
    pub(super) state: Box<dyn Fn() -> BoxFuture<'static, S> + Send + Sync>,
}

impl<S> OutboxApp<S> {
    /// - `client` has the server's URL, your contract, and your [look-up](ClientBuilder::look_up)
    ///   if any. The check sets its journal, retry policy and quiet period, and uses no proxy.
    /// - `queue` makes the row, and ends with [`encode`](crate::Queued::encode).
    /// - `handler` is what you give to [`on_outcome`](crate::Worker::on_outcome). If it runs the
    ///   acknowledging statement, its database needs the tables of an outbox.
    /// - `state` reads all that the handler changes, such as the order and the rows that it queues.
    ///   Runs are compared by it, so leave out times and random ids.
    pub fn new<H, R>(
        client: ClientBuilder,
        queue: impl FnOnce(&Client) -> Result<String, ConfigError> + Send + 'static,
        handler: impl FnOnce(Delivery) -> H + Clone + Send + Sync + 'static,
        state: impl FnOnce() -> R + Clone + Send + Sync + 'static,
    ) -> Self
    where
        H: Future<Output = Result<(), BoxError>> + Send + 'static,
        R: Future<Output = S> + Send + 'static,
    {
        Self {
            client,
            queue: Box::new(queue),
            handler: Handler(Box::new(move |delivery| Box::pin(handler.clone()(delivery)))),
            state: Box::new(move || Box::pin(state.clone()())),
        }
    }
}

impl<S> fmt::Debug for OutboxApp<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboxApp").field("client", &self.client).finish_non_exhaustive()
    }
}

pub(super) struct Handler(Call);

impl Handler {
    /// `deliveries` are in the order in which a lone worker made them.
    pub(super) async fn tell(
        &self,
        mut deliveries: Vec<Delivery>,
        trouble: Trouble,
    ) -> Result<(), String> {
        let hear = async |delivery: Delivery| {
            let outcome = delivery.outcome();
            (self.0)(delivery).await.map_err(|why| (outcome, why))
        };
        let describe = |(outcome, why)| format!("the handler failed on hearing {outcome:?}: {why}");
        if trouble == Trouble::TwoWorkersTell {
            // One of them may lose a race and fail, since it would only be told again.
            let heard = join_all(deliveries.into_iter().map(hear)).await;
            return heard.into_iter().reduce(Result::or).unwrap_or(Ok(())).map_err(describe);
        }
        if trouble == Trouble::LateUnknown {
            deliveries.reverse();
        }
        for (earlier, delivery) in deliveries.into_iter().enumerate() {
            match hear(delivery).await {
                Err((_, why)) if earlier > 0 && was_heard_already(&*why) => {}
                heard => heard.map_err(describe)?,
            }
        }
        Ok(())
    }
}

/// A worker would ask the outbox. Here the handler's database is another, of any kind.
fn was_heard_already(error: &(dyn Error + 'static)) -> bool {
    let mut chain = iter::successors(Some(error), |&error| error.source());
    chain.any(|error| format!("{error} {error:?}").contains("this outcome has been heard already"))
}
