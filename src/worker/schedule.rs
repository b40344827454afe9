//! How long a row waits for its next turn.

use std::time::Duration;

use crate::engine::Wait;
use crate::types::runtime::FOREVER;

const DEFAULT_SECONDS: [u64; 7] = [5, 15, 60, 180, 600, 1800, 3600];
/// So that a wait of zero, or a limit which has just passed, cannot make a row spin.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);
/// For a row with no other limit, so that an absurd `Retry-After` cannot bury it.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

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
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Without jitter. `step` counts from zero.
    pub(crate) fn wait(&self, step: i32) -> Duration {
        let wait = self.0.get(step.try_into().unwrap_or(0)).or(self.0.last());
        wait.copied().unwrap_or_default()
    }

    pub(crate) fn longest(&self) -> Duration {
        self.0.iter().copied().max().unwrap_or_default()
    }
}

/// So that rows which failed together do not come back together.
pub(crate) fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(rand::random_range(0.8..=1.2))
}

/// The wait within the turn's bounds. A last chance outranks `Retry-After`.
pub(crate) fn limited(wanted: Duration, wait: &Wait) -> Duration {
    match wait.at_most {
        Some(at_most) => wanted.max(wait.at_least).min(at_most.max(SHORTEST_WAIT)),
        None => wanted.max(wait.at_least.min(LONGEST_RETRY_AFTER)),
    }
}
