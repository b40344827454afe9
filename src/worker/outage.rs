//! Noticing that the origin is down, and then sending one probe at a time.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::schedule::Schedule;
use crate::engine::{OriginHealth, Sending};
use crate::outbox::table::RowId;

/// So many different rows must fail, with no answer between them. One bad row is no outage.
const FAILURES: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Outage {
    first_pause: Duration,
    longest_pause: Duration,
    state: Mutex<State>,
}

enum State {
    Up { failed: HashSet<RowId> },
    Down(Down),
}

struct Down {
    pause: Duration,
    /// The last row that failed, and when.
    last: (RowId, Instant),
    probing: bool,
}

/// Leave for one turn. What the turn heard is counted when this is dropped.
pub(super) struct Permit<'a> {
    outage: &'a Outage,
    row: RowId,
    role: Role,
    pub(super) heard: OriginHealth,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    Probe,
    HeldBack,
}

impl Outage {
    /// A schedule of short waits shortens the pauses too.
    pub(super) fn new(schedule: &Schedule) -> Self {
        let longest_pause = schedule.longest().clamp(Duration::from_millis(10), LONGEST_PAUSE);
        Self {
            first_pause: FIRST_PAUSE.min(longest_pause),
            longest_pause,
            state: Mutex::new(State::Up { failed: HashSet::new() }),
        }
    }

    /// The time between probes, while there is an outage.
    pub(super) fn pause(&self) -> Option<Duration> {
        match &*self.state() {
            State::Up { .. } => None,
            State::Down(down) => Some(down.pause),
        }
    }

    pub(super) fn permit(&self, row: RowId) -> Permit<'_> {
        let role = match &mut *self.state() {
            State::Up { .. } => Role::Ordinary,
            State::Down(Down { pause, last: (last_row, failed_at), probing }) => {
                // The fault may be that row's own, so it probes again only for want of another.
                let pause = if row == *last_row { *pause * 3 } else { *pause };
                if *probing || failed_at.elapsed() < pause {
                    Role::HeldBack
                } else {
                    *probing = true;
                    Role::Probe
                }
            }
        };
        Permit { outage: self, row, role, heard: OriginHealth::NotAsked }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit<'_> {
    pub(super) fn sending(&self) -> Sending {
        if self.role == Role::HeldBack { Sending::HeldBack } else { Sending::Allowed }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let Outage { first_pause, longest_pause, .. } = *self.outage;
        let mut state = self.outage.state();
        let last = (self.row, Instant::now());
        match (&mut *state, &self.heard, self.role) {
            (State::Up { failed }, OriginHealth::Answered, _) => failed.clear(),
            (State::Up { failed }, OriginHealth::Failing, _) => {
                failed.insert(self.row);
                if failed.len() >= FAILURES {
                    tracing::warn!("the origin keeps failing; sending one row at a time");
                    *state = State::Down(Down { pause: first_pause, last, probing: false });
                }
            }
            (State::Down(_), OriginHealth::Answered, _) => {
                tracing::info!("the origin answers again");
                *state = State::Up { failed: HashSet::new() };
            }
            (State::Down(down), OriginHealth::Failing, Role::Probe) => {
                *down = Down { pause: (down.pause * 2).min(longest_pause), last, probing: false };
            }
            (State::Down(down), OriginHealth::NotAsked, Role::Probe) => down.probing = false,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    /// Whether the row was let through.
    fn turn(outage: &Outage, row: RowId, heard: OriginHealth) -> bool {
        let mut permit = outage.permit(row);
        let sent = matches!(permit.sending(), Sending::Allowed);
        if sent {
            permit.heard = heard;
        }
        sent
    }

    fn down() -> Outage {
        let outage = Outage::new(&Schedule::default());
        assert!((0..8).all(|row| turn(&outage, row, OriginHealth::Failing)));
        outage
    }

    #[test]
    fn a_row_that_keeps_failing_is_no_outage_and_nor_are_failures_between_answers() {
        let outage = Outage::new(&Schedule::default());
        assert!((0..100).all(|_| turn(&outage, 1, OriginHealth::Failing)));
        let heard = |row| if row % 7 == 0 { OriginHealth::Answered } else { OriginHealth::Failing };
        assert!((0..100).all(|row| turn(&outage, row, heard(row))));
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_half_a_minute_and_an_answer_ends_them() {
        let outage = down();
        for (row, seconds) in (100..).zip([1, 2, 4, 8, 16, 30, 30]) {
            advance(Duration::from_secs(seconds) - Duration::from_millis(1)).await;
            assert!(!turn(&outage, row, OriginHealth::Failing));
            advance(Duration::from_millis(1)).await;
            assert!(turn(&outage, row, OriginHealth::Failing));
        }
        advance(LONGEST_PAUSE).await;
        assert!(turn(&outage, 1, OriginHealth::Answered));
        assert_eq!(outage.pause(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn there_is_one_probe_at_a_time_and_one_that_sent_nothing_gives_way() {
        let outage = down();
        advance(FIRST_PAUSE).await;
        let probe = outage.permit(100);
        assert!(!turn(&outage, 101, OriginHealth::Failing));
        drop(probe);
        assert!(turn(&outage, 101, OriginHealth::Failing));
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_row_to_fail_probes_only_if_no_other_comes() {
        let outage = down();
        advance(FIRST_PAUSE).await;
        assert!(!turn(&outage, 7, OriginHealth::Failing));
        advance(FIRST_PAUSE * 2).await;
        assert!(turn(&outage, 7, OriginHealth::Failing));
    }
}
