//! Running an operation. `run` is the one retry loop, and `advance` the one step that calls,
//! recovery and workers all take. `docs/architecture.md` has the map.

mod account;
mod attempt;
mod attempts;
mod call;
mod claim;
pub(crate) mod credentials;
mod ending;
mod handle;
mod job;
mod lifecycle;
mod look_up;
mod preflight;
mod prepare;
mod pruning;
#[cfg(feature = "rate-limit")]
pub(crate) mod rate_limit;
mod redirect;
mod resume;
mod run;
mod settings;
mod stop;
mod trace;
mod waiting;
mod watch;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tracing::Instrument;

use self::attempts::Attempts;
pub(crate) use self::call::{Call, Options, Storage, check_name};
use self::claim::Claim;
pub(crate) use self::ending::Finished;
pub(crate) use self::job::{Job, Producer, Sending, Stepped};
pub(crate) use self::lifecycle::Lifecycle;
#[cfg(test)]
pub(crate) use self::lifecycle::Phase;
use self::preflight::Withheld;
pub(crate) use self::pruning::Pruner;
use self::run::Run;
pub(crate) use self::settings::Settings;
use self::stop::Stop;
use crate::operation::rules::{LookUp, Prospects};
use crate::retry::{Budgets, Decision, decide};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Error, Obstacle, Trigger};

pub(crate) struct Engine<T, R> {
    pub(crate) transport: T,
    pub(crate) runtime: R,
    pub(crate) settings: Settings,
    /// This client, as the rows that it queues know it.
    pub(crate) producer: Producer,
    pub(crate) lifecycle: Arc<Lifecycle>,
    budgets: Budgets,
    /// A permit for each large reply that its jobs may read at once.
    large_replies: Semaphore,
}

type Ending<T> = Result<Finished<<T as Transport>::Body>, Error>;

struct Advanced<T: Transport> {
    ending: Ending<T>,
    absence: Absence,
}

/// Whether the look-up has found it not applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Absence {
    NotShown,
    /// It has, but a request could still arrive.
    TooEarly,
    /// Its name is free.
    Recorded,
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(crate) fn new(transport: T, runtime: R, settings: Settings) -> Self {
        Self {
            transport,
            runtime,
            producer: settings.producer(),
            settings,
            lifecycle: Arc::default(),
            budgets: Budgets::default(),
            large_replies: Semaphore::new(attempt::LARGE_REPLIES_AT_ONCE),
        }
    }

    /// A call. `started` is when its deadline began.
    pub(crate) async fn send(&self, call: Call, started: Moment) -> Ending<T> {
        let _busy = self.lifecycle.busy();
        let mut watch = self.watch(Trigger::Send, Some(&call.origin));
        let run = prepare::prepare(call, &self.settings, started);
        watch.follow(&run);
        let span = trace::call_span(&run);
        let ending = pin!(self.finish(&run)).instrument(span.clone()).await;
        let result = ending.as_ref().map(|finished| &finished.response);
        trace::record_end(&span, result);
        watch.end(result);
        ending
    }

    /// After a look-up's "not applied", a call that has an attempt left is sent once more.
    async fn finish(&self, run: &Run<'_>) -> Ending<T> {
        let Some(mut claim) = self.claim_for(run, None) else {
            return self.run(run, None, Attempts::new(run.report())).await;
        };
        let Advanced { ending, absence } =
            self.advance(&mut claim, Attempts::new(run.report())).await;
        let attempts = match &ending {
            Err(error) if absence == Absence::Recorded && !run.request.body.is_spent() => {
                error.attempts().to_vec()
            }
            _ => return ending,
        };
        if attempts.len() >= run.policy.max_attempts as usize {
            return ending;
        }
        let so_far = Attempts::new(CallReport { attempts, ..run.report() });
        Box::pin(self.advance(&mut claim, so_far)).await.ending
    }

    /// The one step of a recorded operation: send it if its record allows, and then ask the look-up
    /// if its outcome is still unknown.
    async fn advance(&self, claim: &mut Claim<'_, R>, so_far: Attempts<T::Body>) -> Advanced<T> {
        match self.run(claim.run, Some(claim), so_far).await {
            Err(error) if self.would_look_up(claim.run, &error) => {
                Box::pin(self.look_up(claim, error)).await
            }
            ending => Advanced { ending, absence: Absence::NotShown },
        }
    }

    /// The retry loop. Only a run that is recorded has a claim.
    async fn run(
        &self,
        run: &Run<'_>,
        mut claim: Option<&mut Claim<'_, R>>,
        mut so_far: Attempts<T::Body>,
    ) -> Ending<T> {
        let stop = loop {
            // Nothing is sent until the claim is on disk.
            let tried = match self.preflight(run, claim.as_deref_mut(), &so_far).await {
                Ok(outgoing) => self.attempt(run, outgoing, &so_far).await,
                Err(Withheld::NoCredentials(tried)) => *tried,
                Err(Withheld::Stop(stop)) => break Some(stop),
            };
            let is_suspect = so_far.is_unexpected_replay(&tried, claim.as_deref());
            let situation = self.situation(run, claim.as_deref(), &so_far, &tried);
            let decision = decide(&situation, |ceiling| self.runtime.jitter(ceiling));
            self.remember(run, claim.as_deref_mut(), &mut so_far, (tried, decision));
            if let Some(claim) = claim.as_deref_mut().filter(|_| is_suspect)
                && let Some(stop) = Box::pin(claim.note_if_sent_elsewhere(&so_far)).await
            {
                break Some(stop);
            }
            match decision {
                Decision::Answer => break None,
                Decision::Stop(kind) => break Some(Stop::from(kind)),
                Decision::Follow => {}
                Decision::Retry(wait) => {
                    let waited = Box::pin(self.back_off(run, claim.as_deref_mut(), &so_far, wait));
                    if let Err(stop) = waited.await {
                        break Some(stop);
                    }
                }
            }
        };
        let ending = self.record(run, claim, so_far, stop).await;
        if let (Ok(_), Some(_), Some(pruner)) = (&ending, &run.recorded, &self.settings.pruner) {
            pruner.start_if_due(&self.runtime);
        }
        ending
    }

    /// What decides the next step of an operation that nobody waits for, beside its record.
    fn prospects(
        &self,
        is_own: Result<(), Obstacle>,
        sendable_for: Result<Duration, Obstacle>,
        look_up: LookUp,
        retry_after: Option<Duration>,
    ) -> Prospects {
        Prospects {
            is_own,
            sendable_for,
            look_up: if self.settings.look_up.is_some() { look_up } else { LookUp::None },
            quiet_period: self.settings.quiet_period,
            retry_after: retry_after.unwrap_or_default(),
        }
    }
}
