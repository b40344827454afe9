//! Holding a client to so many requests a second.

use std::num::NonZeroU32;
use std::time::Instant;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::sync::Mutex;

/// A request does its waiting at the first gate, before it has credentials or a claim. Each later
/// gate only spreads out again the requests that one slow step has bunched up.
pub(crate) struct RateLimit([Gate; 3]);

impl RateLimit {
    pub(crate) fn new(per_second: NonZeroU32) -> Self {
        // Timers are good to a few milliseconds, so that much may be sent at once.
        let burst = NonZeroU32::MIN.saturating_add(per_second.get() / 200);
        let quota = Quota::per_second(per_second).allow_burst(burst);
        let gate = || Gate(Mutex::new(RateLimiter::direct_with_clock(quota, TokioClock)));
        Self([gate(), gate(), gate()])
    }

    pub(crate) async fn wait_at(&self, gate: usize) {
        let limiter = self.0[gate].0.lock().await;
        while let Err(not_yet) = limiter.check() {
            tokio::time::sleep_until(not_yet.earliest_possible().into()).await;
        }
    }
}

/// Tokio's mutex is fair, so requests pass in the order in which they came.
struct Gate(Mutex<RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Instant>>>);

struct TokioClock;

impl Clock for TokioClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}
