//! The one loop: prepare, claim, attempt, decide, record. `docs/architecture.md` has the map.

mod attempt;
mod call;
mod claim;
mod clearance;
pub(crate) mod credentials;
mod delivery;
mod ending;
mod history;
mod lifecycle;
mod look_up;
mod prepare;
#[cfg(feature = "rate-limit")]
pub(crate) mod rate_limit;
mod redirect;
mod resume;
mod run;
mod settings;
mod slot;
mod stop;
mod trace;
mod waiting;
mod watch;

use std::sync::Arc;

use tracing::Instrument;

pub(crate) use self::call::{Call, Options, Storage, check_name};
use self::claim::Claim;
use self::clearance::Withheld;
pub(crate) use self::delivery::{OriginHealth, Owed, Sending, Turn, Wait};
pub(crate) use self::ending::Finished;
use self::history::History;
pub(crate) use self::lifecycle::Lifecycle;
#[cfg(test)]
pub(crate) use self::lifecycle::Phase;
use self::run::Run;
pub(crate) use self::settings::Settings;
use self::stop::Stop;
use crate::retry::{Budgets, Decision, decide};
use crate::transport::Transport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Error, Trigger};

pub(crate) struct Engine<T, R> {
    pub(crate) transport: T,
    pub(crate) runtime: R,
    pub(crate) settings: Settings,
    pub(crate) lifecycle: Arc<Lifecycle>,
    budgets: Budgets,
}

type Ending<T> = Result<Finished<<T as Transport>::Body>, Error>;

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(crate) fn new(transport: T, runtime: R, settings: Settings) -> Self {
        Self {
            transport,
            runtime,
            settings,
            lifecycle: Arc::default(),
            budgets: Budgets::default(),
        }
    }

    /// `started` is when the call's deadline began.
    pub(crate) async fn send(&self, call: Call, started: Moment) -> Ending<T> {
        let _busy = self.lifecycle.busy();
        let mut watch = self.watch(Trigger::Send, Some(&call.origin));
        let spare = self.settings.look_up.as_ref().map(|_| Box::new(call.clone()));
        let run = match prepare::prepare(call, &self.settings, started) {
            Ok(run) => run,
            Err(mut invalid) => {
                watch.classify(invalid.class, invalid.declared_route.take());
                let error = Box::pin(self.refuse(invalid)).await;
                watch.end(Err(&error));
                return Err(error);
            }
        };
        watch.follow(&run);
        let span = trace::call_span(&run);
        let ending = async {
            let mut claim = self.claim_for(&run, None);
            match (self.run(&run, claim.as_mut(), History::new(run.report())).await, claim, spare) {
                (Err(error), Some(claim), Some(call)) => {
                    Box::pin(self.look_up_and_resend(&run, claim, error, *call)).await
                }
                (ending, ..) => ending,
            }
        };
        let ending = ending.instrument(span.clone()).await;
        let result = ending.as_ref().map(|finished| &finished.response);
        trace::record_end(&span, result);
        watch.end(result);
        ending
    }

    /// Calls, recovery and the outbox all send from here. Only a run that is recorded has a claim.
    async fn run(
        &self,
        run: &Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        mut history: History<T::Body>,
    ) -> Ending<T> {
        let stop = loop {
            // Nothing is sent until the claim is on disk.
            let tried = match self.claim(run, claim.as_deref_mut(), &history).await {
                Ok(outgoing) => self.attempt(run, outgoing, &history).await,
                Err(Withheld::NoCredentials(tried)) => *tried,
                Err(Withheld::Stop(stop)) => break Some(stop),
            };

            let situation = self.situation(run, claim.as_deref(), &history, &tried);
            let decision = decide(&situation, |ceiling| self.runtime.jitter(ceiling));
            self.remember(run, claim.as_deref_mut(), &mut history, (tried, decision));
            match decision {
                Decision::Answer => break None,
                Decision::Stop(kind) => break Some(Stop::from(kind)),
                Decision::Follow => {}
                Decision::Retry(wait) => {
                    let waited = Box::pin(self.back_off(run, claim.as_deref_mut(), &history, wait));
                    if let Err(stop) = waited.await {
                        break Some(stop);
                    }
                }
            }
        };
        let ending = self.record(run, claim, history, stop).await;
        if let (Ok(_), Some(_), Some(pruner)) = (&ending, &run.recorded, &self.settings.pruner) {
            pruner.start_if_due(&self.runtime);
        }
        ending
    }
}
