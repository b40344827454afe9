//! What comes next for an operation that nobody is waiting for. Recovery, workers and `deliver`
//! all ask here.

use std::time::Duration;

use super::obstacle::Obstacle;
use super::quiet::time_until_quiet;
use crate::operation::{Generation, Snapshot, Step};

/// The last try before a key expires is made this long before.
const LAST_TRY: Duration = Duration::from_secs(60);
/// With less than this left, there is no time for another try.
const TOO_LITTLE: Duration = Duration::from_secs(2);
/// So that a wait ends after the moment that it is for, and not just before.
const SLACK: Duration = Duration::from_millis(50);
/// So that a wait of zero, or a limit which has just passed, cannot make an operation spin.
pub(crate) const SHORTEST_WAIT: Duration = Duration::from_millis(10);
/// So that an absurd `Retry-After` cannot bury it.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// Its record is applied or closed.
    Ended,
    /// A later step may end it.
    Retry(Bounds),
    /// Nothing may be sent, and no run is going. A look-up or a person may yet settle it.
    Blocked(Obstacle, Bounds),
}

/// Limits on the wait before the next step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    /// What the server asked for.
    pub(crate) at_least: Duration,
    /// Half of the time in which it may be sent, which leaves room for more tries.
    better_within: Option<Duration>,
    pub(crate) at_most: Option<Duration>,
}

/// What is known beside the record.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prospects {
    /// Why the record is not this operation's, if it is not.
    pub(crate) is_own: Result<(), Obstacle>,
    /// How much longer the request may be sent.
    pub(crate) sendable_for: Result<Duration, Obstacle>,
    pub(crate) look_up: LookUp,
    pub(crate) quiet_period: Duration,
    pub(crate) retry_after: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LookUp {
    None,
    /// There is one, but this step was not allowed to ask it.
    Skipped,
    Asked,
}

pub(crate) fn next(found: Option<&Snapshot>, prospects: Prospects) -> Next {
    let Prospects { is_own, sendable_for, look_up, quiet_period, retry_after } = prospects;
    let any_time = Bounds { at_least: retry_after, ..Bounds::default() };
    let just_after = |wait: Duration| Bounds { at_most: Some(wait + SLACK), ..any_time };
    let record = found.map(Snapshot::record);

    let Some((found, open)) = found.zip(record.and_then(|record| record.open())) else {
        return match (record, is_own, sendable_for) {
            (Some(record), Ok(()), _) if record.is_final() => Next::Ended,
            (Some(record), Err(why), _) if record.is_final() => Next::Blocked(why, any_time),
            (Some(record), ..) if record.is_paused() => Next::Blocked(Obstacle::Paused, any_time),
            (_, Err(why @ Obstacle::OtherAccount), _) | (.., Err(why)) => {
                Next::Blocked(why, any_time)
            }
            // The name is free. When its time is over, it is closed.
            (.., Ok(left)) => Next::Retry(just_after(left)),
        };
    };
    let running = open.running_until().saturating_sub(found.times.age());
    let can_look = look_up != LookUp::None && is_own.is_ok() && !open.paused;
    let quiet_in = time_until_quiet(open, &found.times, quiet_period);
    match is_own.and(sendable_for) {
        Ok(left) if left < TOO_LITTLE => Next::Retry(just_after(left)),
        Ok(left) => Next::Retry(Bounds {
            better_within: Some(left / 2),
            at_most: Some((left / 2).max(left.saturating_sub(LAST_TRY))),
            ..any_time
        }),
        // The other request may yet turn out to have done nothing.
        Err(Obstacle::Mismatch) => Next::Retry(any_time),
        Err(_) if !running.is_zero() => Next::Retry(just_after(running)),
        Err(_) if can_look && look_up == LookUp::Skipped => Next::Retry(any_time),
        Err(why) if can_look && !quiet_in.is_zero() => Next::Blocked(why, just_after(quiet_in)),
        Err(why) => Next::Blocked(why, any_time),
    }
}

impl Next {
    pub(crate) fn within(limit: Duration) -> Self {
        Self::Retry(Bounds { at_most: Some(limit), ..Bounds::default() })
    }

    /// Where that is within its limit.
    pub(crate) fn not_before(mut self, wait: Duration) -> Self {
        if let Self::Retry(bounds) = &mut self {
            bounds.at_least = wait;
        }
        self
    }

    /// The wait before the next step, given what a backoff would like.
    pub(crate) fn delay(self, wanted: Duration) -> Duration {
        let (Self::Retry(bounds) | Self::Blocked(_, bounds)) = self else { return Duration::ZERO };
        let wait = wanted.min(bounds.better_within.unwrap_or(wanted));
        let wait = wait.max(bounds.at_least.min(LONGEST_RETRY_AFTER));
        // A last chance outranks `Retry-After`.
        self.last_chance().map_or(wait, |last_chance| wait.min(last_chance))
    }

    /// The longest that the next step may be put off.
    pub(crate) fn last_chance(self) -> Option<Duration> {
        let (Self::Retry(bounds) | Self::Blocked(_, bounds)) = self else { return None };
        bounds.at_most.map(|at_most| at_most.max(SHORTEST_WAIT))
    }
}

/// Notes that a pass of recovery has left the record open. `delay` is given how many did before.
pub(crate) fn back_off(
    found: Option<&Snapshot>,
    read: Generation,
    delay: impl Fn(&Snapshot, u32) -> Duration,
) -> Step<()> {
    // A paused record keeps its revision.
    let is_due = |it: &&Snapshot| {
        it.record().revision.generation == read && it.record().is_open() && !it.record().is_paused()
    };
    let Some(found) = found.filter(is_due) else { return Step::Leave(()) };
    let entry = found.annotated_open(|open| {
        let backoff = open.backoff.get_or_insert_default();
        backoff.until = found.times.age().saturating_add(delay(found, backoff.passes));
        backoff.passes = backoff.passes.saturating_add(1);
    });
    Step::Write(entry, ())
}
