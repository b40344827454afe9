//! True time, and the clocks that may disagree with it.

use std::time::{Duration, Instant, SystemTime};

use super::scenario::{RETENTION, Role, Scenario};
use crate::operation::{Timestamp, millis};
use crate::types::runtime::Moment;

const START_MILLIS: i64 = 1_800_000_000_000;
/// No schedule lasts long enough for the clock to catch up with a claim again.
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Whose wall clock jumps. They are one clock with SQLite, and two with PostgreSQL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Whose {
    Callers,
    Journal,
    Both,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Jump {
    ForwardWithinMargin,
    ForwardPastRetention,
    BackWithinMargin,
    BackBeforeClaim,
}

impl Whose {
    pub(super) const ALL: [Self; 3] = [Self::Callers, Self::Journal, Self::Both];
}

impl Jump {
    pub(super) const ALL: [Self; 4] = [
        Self::ForwardWithinMargin,
        Self::ForwardPastRetention,
        Self::BackWithinMargin,
        Self::BackBeforeClaim,
    ];
}

pub(super) struct Clock {
    /// True time since the start, by which the server goes.
    pub(super) now: Duration,
    /// How much of it the callers' steady clock has missed.
    pub(super) suspended: Duration,
    base: Instant,
    callers_offset: i64,
    journal_offset: i64,
    margin_used: bool,
    set_far_back: bool,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self {
            now: Duration::ZERO,
            suspended: Duration::ZERO,
            base: Instant::now(),
            callers_offset: 0,
            journal_offset: 0,
            margin_used: false,
            set_far_back: false,
        }
    }

    pub(super) fn steady(&self) -> Duration {
        self.now - self.suspended
    }

    pub(super) fn of_callers(&self) -> Moment {
        let wall = SystemTime::from(self.reading(self.callers_offset));
        Moment { steady: self.base + self.steady(), wall }
    }

    pub(super) fn of_journal(&self) -> Timestamp {
        self.reading(self.journal_offset)
    }

    fn reading(&self, offset: i64) -> Timestamp {
        Timestamp(START_MILLIS + millis(self.now) + offset)
    }

    /// With the wall clock set far back, no clock would count a suspend.
    pub(super) fn may_suspend(&self) -> bool {
        !self.set_far_back
    }

    /// Whether the promises' assumptions allow this jump.
    pub(super) fn may_jump(&self, whose: Whose, jump: Jump, scenario: &Scenario) -> bool {
        match jump {
            Jump::ForwardWithinMargin | Jump::BackWithinMargin => !self.margin_used,
            // The quiet period is counted on the journal's clock.
            Jump::ForwardPastRetention => {
                whose == Whose::Callers
                    || !(scenario.cast.contains(&Role::Person) || scenario.has_look_up)
            }
            Jump::BackBeforeClaim => !self.set_far_back && self.suspended.is_zero(),
        }
    }

    pub(super) fn jump(&mut self, whose: Whose, jump: Jump, scenario: &Scenario) {
        let by = match jump {
            Jump::ForwardWithinMargin => millis(scenario.clock_error),
            Jump::ForwardPastRetention => millis(RETENTION),
            Jump::BackWithinMargin => -millis(scenario.clock_error),
            Jump::BackBeforeClaim => -millis(YEAR),
        };
        self.margin_used |= matches!(jump, Jump::ForwardWithinMargin | Jump::BackWithinMargin);
        self.set_far_back |= jump == Jump::BackBeforeClaim;
        if whose != Whose::Journal {
            self.callers_offset += by;
        }
        if whose != Whose::Callers {
            self.journal_offset += by;
        }
    }
}
