//! Waits that double. Calls, recovery, workers and the stores all take theirs from here.

use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The longest wait after so many earlier ones.
    pub(crate) fn ceiling(&self, earlier: u32) -> Duration {
        let nanos = (self.first.as_nanos() << earlier.min(64)).min(self.longest.as_nanos());
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// A wait in the upper half of the ceiling, so that those who failed together do not come back
    /// together. `jitter` draws a duration between zero and its argument.
    pub(crate) fn wait(&self, earlier: u32, jitter: impl FnOnce(Duration) -> Duration) -> Duration {
        let half = self.ceiling(earlier) / 2;
        half + jitter(half)
    }
}
