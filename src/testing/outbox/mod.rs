//! Runs an app's handler and look-up behind a real worker, under each trouble in turn.

mod app;
mod looks;
mod trial;
mod trouble;

use std::fmt::{self, Debug};
use std::sync::Arc;

pub use self::app::OutboxApp;
use self::trial::Trial;
use self::trouble::Trouble;
use super::TestServer;
use crate::{BoxError, Outcome};

/// Sends one queued request under each fault in turn, and fails on the first run in which your
/// look-up or your handler does wrong. It needs the `sqlite` feature, whatever database the app
/// uses.
///
/// `setup` is given a fresh server for each run, and makes a fresh [`OutboxApp`] for it. The
/// request or its reply is lost, a 5xx comes before or after the effect, the look-up's own request
/// fails, or the worker dies after the effect. The handler hears the ending twice, in turn and at
/// once, and hears `Unknown` before it and after it. Where the look-up cannot tell that nothing
/// was applied, or there is none, the check plays the person who resolves the row.
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// use onceward::testing::{OutboxApp, check_outbox};
/// use onceward::{Client, Contract, Delivery, Outcome};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), onceward::testing::OutboxCheckError> {
/// check_outbox(async |server| {
///     let client = Client::builder(server.url()).contract(Contract::stripe());
///     let queue = |client: &Client| client.post("/v1/charges").operation("charge/1").queue().encode();
///     let order = Arc::new(Mutex::new(Outcome::Unknown));
///     let seen = Arc::clone(&order);
///     let handler = async move |delivery: Delivery| {
///         if delivery.outcome() != Outcome::Unknown {
///             *order.lock().unwrap() = delivery.outcome();
///         }
///         Ok(())
///     };
///     Ok(OutboxApp::new(client, queue, handler, async move || *seen.lock().unwrap()))
/// })
/// .await
/// # }
/// ```
///
/// # Errors
///
/// - If the look-up says what is not true, fails on a healthy server, or cannot find an effect.
/// - If the request has a second effect.
/// - If the handler fails, or leaves another state than it does after hearing the ending once.
/// - If a run proves nothing: `setup` fails, the request is not for the server, or hearing
///   `Applied` does not change the state.
pub async fn check_outbox<S: PartialEq + Debug>(
    mut setup: impl AsyncFnMut(&TestServer) -> Result<OutboxApp<S>, BoxError>,
) -> Result<(), OutboxCheckError> {
    for ending in [Outcome::Applied, Outcome::NotApplied] {
        let mut state_after = async |trouble| {
            let state = final_state(&mut setup, trouble, ending).await;
            state.map_err(|why| OutboxCheckError { trouble, why: why.to_string() })
        };
        let expected = state_after(Trouble::None).await?;
        for trouble in Trouble::all_before(ending) {
            let state = state_after(trouble).await?;
            if state != expected {
                let why = format!(
                    "the handler {}: it left {state:?}, but {expected:?} after hearing {ending:?} once{}",
                    trouble.flaw_in_handler(),
                    trouble.cure()
                );
                return Err(OutboxCheckError { trouble, why });
            }
        }
    }
    Ok(())
}

async fn final_state<S: PartialEq + Debug>(
    setup: &mut impl AsyncFnMut(&TestServer) -> Result<OutboxApp<S>, BoxError>,
    trouble: Trouble,
    ending: Outcome,
) -> Result<S, BoxError> {
    let server = Arc::new(TestServer::start().await);
    let app = setup(&server).await.map_err(|why| format!("the setup failed: {why}"))?;
    let OutboxApp { client, queue, handler, state } = app;
    let trial = Trial::start(server, client, queue).await?;
    let before = state().await;

    // A handler has no say in how a row ends, so it can hear afterwards, in the order that we want.
    let deliveries = trial.finish(trouble, ending).await?;
    handler.tell(deliveries, trouble).await?;

    let after = state().await;
    if trouble == Trouble::None && ending == Outcome::Applied && after == before {
        let why = format!("the state is still {after:?} after Applied, so it shows nothing");
        return Err(why.into());
    }
    Ok(after)
}

/// The run that failed [`check_outbox`]. Its message names the fault, and what went wrong.
#[derive(Clone, thiserror::Error)]
#[error("with {trouble}, {why}")]
pub struct OutboxCheckError {
    trouble: Trouble,
    why: String,
}

/// The message itself, since `Debug` is what a failing test prints.
impl Debug for OutboxCheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
