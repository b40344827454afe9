//! Every wait of a run. A shutdown ends each of them.

use std::pin::pin;
use std::time::Duration;

use super::Engine;
use super::attempts::Attempts;
use super::claim::Claim;
use super::handle::MOST_GRACE;
use super::lifecycle::Phase;
use super::run::Run;
use super::stop::Stop;
use crate::operation::rules::Released;
use crate::retry::Backoff;
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{ErrorKind, Outcome};

/// How often a run looks at an empty budget.
const BUDGET_POLL: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));

/// Where a request meets the rate limit.
#[derive(Debug, Clone, Copy)]
pub(super) enum Gate {
    First,
    AfterCredentials,
    AfterClaim,
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Waits before a retry, and pays for it. An unkeyed write that has done nothing gives up its
    /// claim meanwhile, since a kill would leave it to a person. A keyed one keeps its record,
    /// which counts the key's retention, and which recovery can finish.
    pub(super) async fn back_off(
        &self,
        run: &Run<'_>,
        claim: Option<&mut Claim<'_, R>>,
        so_far: &Attempts<T::Body>,
        wait: Duration,
    ) -> Result<(), Stop> {
        let began = self.runtime.now();
        let paid = self.budgets.withdraw(&run.origin, began.steady);
        if let Some(claim) = claim
            && !claim.has_joined()
            && let Some(unsent) = claim.as_release()
            && so_far.outcome() == Outcome::NotApplied
            && run.scheme.is_none()
            && claim.release(unsent).await? == Released::Settled
        {
            return Err(Stop::Settled);
        }
        self.pause(wait.saturating_sub(self.runtime.now().since(began))).await?;
        if paid { Ok(()) } else { self.wait_for_budget(run).await }
    }

    async fn wait_for_budget(&self, run: &Run<'_>) -> Result<(), Stop> {
        let mut polls = 0;
        while !self.budgets.withdraw(&run.origin, self.runtime.now().steady) {
            let pause = BUDGET_POLL.wait(polls, |most| self.runtime.jitter(most));
            if pause >= run.time_left(self.runtime.now()) {
                return Err(ErrorKind::BudgetExhausted.into());
            }
            self.pause(pause).await?;
            polls += 1;
        }
        Ok(())
    }

    #[cfg(feature = "rate-limit")]
    pub(super) async fn wait_at(&self, gate: Gate, run: &Run<'_>) -> Result<(), Stop> {
        let Some(limit) = &self.settings.rate_limit else { return Ok(()) };
        let time_left = run.time_left(self.runtime.now());
        Box::pin(self.wait_for(time_left, limit.wait_at(gate as usize))).await?.ok_or_else(|| {
            Stop::with_detail(ErrorKind::Deadline, "it was waiting for the client's rate limit")
        })
    }

    #[cfg(not(feature = "rate-limit"))]
    pub(super) async fn wait_at(&self, _: Gate, _: &Run<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// The future's output, or `None` if `limit` passes first.
    pub(super) async fn wait_for<F: Future + Send>(
        &self,
        limit: Duration,
        future: F,
    ) -> Result<Option<F::Output>, Stop> {
        let waiting = pin!(self.runtime.within(limit, future));
        self.lifecycle.before(Phase::Stopping, waiting).await.ok_or(ErrorKind::Shutdown.into())
    }

    async fn pause(&self, duration: Duration) -> Result<(), Stop> {
        let sleeping = pin!(self.runtime.sleep(duration));
        self.lifecycle.before(Phase::Stopping, sleeping).await.ok_or(ErrorKind::Shutdown.into())
    }

    /// Stops every run, and waits until the journal has what became of them.
    pub(crate) async fn shut_down(&self) {
        let Self { runtime, lifecycle, settings, .. } = self;
        lifecycle.enter(Phase::Stopping);
        runtime.within(settings.shutdown_grace, lifecycle.idle()).await;
        lifecycle.enter(Phase::Stopped);
        if runtime.within(MOST_GRACE, lifecycle.idle()).await.is_none() {
            tracing::warn!("a call that nobody polls has not ended, so its operation stays open");
        }
        let Some(store) = &settings.journal else { return };
        match runtime.within(MOST_GRACE, store.0.flush()).await {
            Some(Ok(())) => {}
            Some(Err(error)) => tracing::warn!(%error, "could not flush the journal"),
            None => tracing::warn!("the journal did not flush in time"),
        }
    }
}
