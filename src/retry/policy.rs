//! How often and for how long a call tries.

use std::time::Duration;

use super::Backoff;
use crate::contract::usable;
use crate::types::invalid::BadRequest;
use crate::types::runtime::FOREVER;

/// How often and for how long a call tries. Whether a repeat is allowed at all is for the
/// [`Contract`](crate::Contract) to say.
///
/// The wait before a retry is uniform between zero and `min(max_delay, base_delay × 2ⁿ)`, and at
/// least the reply's `Retry-After`.
///
/// ```
/// # use std::time::Duration;
/// # use onceward::RetryPolicy;
/// let policy = RetryPolicy::default().max_attempts(5).deadline(Duration::from_secs(60));
/// ```
#[derive(Debug, Clone, Copy, Eq)]
#[must_use]
pub struct RetryPolicy {
    pub(crate) max_attempts: u32,
    base_delay: Duration,
    max_delay: Duration,
    pub(crate) attempt_timeout: Duration,
    has_own_attempt_timeout: bool,
    pub(crate) deadline: Duration,
}

/// Compares the numbers, whether they were set or are the defaults.
impl PartialEq for RetryPolicy {
    fn eq(&self, other: &Self) -> bool {
        let numbers = |policy: &Self| {
            let Self { max_attempts, base_delay, max_delay, attempt_timeout, deadline, .. } =
                *policy;
            (max_attempts, base_delay, max_delay, attempt_timeout, deadline)
        };
        numbers(self) == numbers(other)
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 8,
            base_delay: Duration::from_millis(200),
            max_delay: Duration::from_secs(10),
            attempt_timeout: Duration::from_secs(30),
            has_own_attempt_timeout: false,
            deadline: Duration::from_secs(90),
        }
    }
}

impl RetryPolicy {
    /// The most attempts in one call, the first included. 8 by default; 1 turns retries off.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, ..self }
    }

    /// The longest first wait, which doubles with each retry. 200 ms by default.
    pub fn base_delay(self, delay: Duration) -> Self {
        Self { base_delay: delay.min(FOREVER), ..self }
    }

    /// Where the doubling stops. 10 s by default.
    pub fn max_delay(self, delay: Duration) -> Self {
        Self { max_delay: delay.min(FOREVER), ..self }
    }

    /// The time for one attempt, from connecting to the reply's last byte.
    ///
    /// The default is 30 s, and starts again whenever an upload makes progress, up to the
    /// [`deadline`](Self::deadline). A timeout that is set here never starts again.
    pub fn attempt_timeout(self, timeout: Duration) -> Self {
        Self { attempt_timeout: timeout.min(FOREVER), has_own_attempt_timeout: true, ..self }
    }

    /// The time for the whole call: journal, credentials, attempts and waits. 90 s by default.
    /// Recording how the call ended may take up to two seconds more.
    ///
    /// A call whose process was killed counts as running until its deadline, so a very long one
    /// also delays [`recover`](crate::Client::recover) and [`resolve`](crate::Client::resolve).
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(FOREVER), ..self }
    }

    /// Whether the program set the attempt timeout, which then holds whatever an upload's progress.
    pub(crate) fn has_own_attempt_timeout(&self) -> bool {
        self.has_own_attempt_timeout
    }

    /// With the attempt timeout of the policy that a stored request was first sent under.
    pub(crate) fn with_stored_timeout(self, timeout: Duration, was_set: bool) -> Self {
        Self { has_own_attempt_timeout: was_set, ..self.attempt_timeout(timeout) }
    }

    /// The longest wait after the attempt with this number, counted from 1.
    pub(crate) fn backoff_ceiling(&self, attempt: u32) -> Duration {
        Backoff::new(self.base_delay, self.max_delay).ceiling(attempt.saturating_sub(1))
    }

    /// Refuses a policy under which nothing could be sent, given how long the server keeps keys.
    pub(crate) fn check(&self, retention: Option<Duration>) -> Result<(), BadRequest> {
        let bad = |why: &str| Err(BadRequest::new(format!("bad retry policy: {why}")));
        match retention {
            _ if self.max_attempts == 0 => bad("max_attempts must be at least 1"),
            _ if self.attempt_timeout.is_zero() => bad("attempt_timeout must not be zero"),
            _ if self.deadline.is_zero() => bad("deadline must not be zero"),
            Some(retention) if self.attempt_timeout >= usable(retention) => bad(&format!(
                "an attempt_timeout of {:?} does not fit in 95% of the key's retention of {retention:?}",
                self.attempt_timeout
            )),
            _ => Ok(()),
        }
    }
}

/// Takes the first and the longest interval, and the longest elapsed time as the deadline.
/// Attempts are unlimited, as they are in `backoff`. The multiplier is always 2 and the jitter
/// always full.
#[cfg(feature = "backoff")]
impl From<&backoff::ExponentialBackoff> for RetryPolicy {
    fn from(backoff: &backoff::ExponentialBackoff) -> Self {
        Self::default()
            .max_attempts(u32::MAX)
            .base_delay(backoff.initial_interval)
            .max_delay(backoff.max_interval)
            .deadline(backoff.max_elapsed_time.unwrap_or(FOREVER))
    }
}

/// The same as from a reference.
#[cfg(feature = "backoff")]
impl From<backoff::ExponentialBackoff> for RetryPolicy {
    fn from(backoff: backoff::ExponentialBackoff) -> Self {
        Self::from(&backoff)
    }
}
