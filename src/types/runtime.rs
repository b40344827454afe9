//! Time, chance and background work, behind a seam that a simulation can fill.

use std::time::{Duration, Instant, SystemTime};

/// Stands in for "no limit". Longer durations are cut to it, so that no sum overflows.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(crate) trait Runtime: Clone + Send + Sync + 'static {
    fn now(&self) -> Moment;

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send;

    /// The future's output, or `None` if `limit` passes first. The future is polled first.
    fn within<F: Future + Send>(
        &self,
        limit: Duration,
        future: F,
    ) -> impl Future<Output = Option<F::Output>> + Send;

    /// Uniform between zero and `ceiling`.
    fn jitter(&self, ceiling: Duration) -> Duration;

    /// Runs `task` in the background, if anything is left to run it.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static);
}

/// A reading of both clocks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) steady: Instant,
    pub(crate) wall: SystemTime,
}

impl Moment {
    /// The longer of the two clocks' accounts: the steady one stops while the machine is
    /// suspended, and the wall clock can be set back.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        let wall = self.wall.duration_since(earlier.wall).unwrap_or_default();
        self.steady.duration_since(earlier.steady).max(wall)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tokio;

impl Runtime for Tokio {
    fn now(&self) -> Moment {
        Moment { steady: tokio::time::Instant::now().into_std(), wall: SystemTime::now() }
    }

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send {
        tokio::time::sleep(duration)
    }

    fn within<F: Future + Send>(
        &self,
        limit: Duration,
        future: F,
    ) -> impl Future<Output = Option<F::Output>> + Send {
        futures_util::FutureExt::map(tokio::time::timeout(limit, future), Result::ok)
    }

    fn jitter(&self, ceiling: Duration) -> Duration {
        rand::random_range(Duration::ZERO..=ceiling)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(handle) = tokio::runtime::Handle::try_current() {
            handle.spawn(task);
        }
    }
}
