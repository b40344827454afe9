//! How long a row waits for its next attempt.

use std::time::Duration;

use crate::operation::rules::SHORTEST_WAIT;
use crate::retry::Backoff;
use crate::types::runtime::{FOREVER, Runtime};

const DEFAULT_SECONDS: [u64; 7] = [5, 15, 60, 180, 600, 1800, 3600];
const BETWEEN_PROBES: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

pub(crate) struct Schedule(Vec<Duration>);

impl Default for Schedule {
    fn default() -> Self {
        DEFAULT_SECONDS.into_iter().map(Duration::from_secs).collect()
    }
}

impl FromIterator<Duration> for Schedule {
    fn from_iter<I: IntoIterator<Item = Duration>>(waits: I) -> Self {
        // The iterator may be endless.
        Self(waits.into_iter().take(1000).map(|wait| wait.clamp(SHORTEST_WAIT, FOREVER)).collect())
    }
}

impl Schedule {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `step` counts from zero. The wait varies by a fifth, so that rows which failed together do
    /// not come back together.
    pub(super) fn wait(&self, step: i32, runtime: &impl Runtime) -> Duration {
        let wait = self.0.get(step.try_into().unwrap_or(0)).or(self.0.last());
        let fifth = wait.copied().unwrap_or_default() / 5;
        4 * fifth + runtime.jitter(2 * fifth)
    }

    /// A schedule of short waits shortens a circuit breaker's too.
    pub(super) fn between_probes(&self) -> Backoff {
        let longest = self.0.iter().copied().max().unwrap_or_default().min(BETWEEN_PROBES.longest);
        Backoff::new(BETWEEN_PROBES.first.min(longest), longest)
    }
}
