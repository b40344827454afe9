//! Circuit breakers: noticing what keeps failing, and then sending it one probe at a time. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;

use crate::outbox::presence::{Circuit, Tripped};
use crate::outbox::table::{Lane, Priority, RowId};
use crate::retry::Backoff;
use crate::types::attempt::{Attempt, Fault};

/// So many different rows must fail, with no answer between them. One bad row opens nothing.
const ROWS_TO_OPEN: usize = 8;
/// The same for [`Circuit::Retries`], which counts the routes of scopes.
const ROUTES_TO_OPEN: usize = 32;
const MAX_ROWS_REMEMBERED: usize = 2000;
/// If the row that was leased as a probe has not become one by then, another may be.
const PROBE_ARRIVES_WITHIN: Duration = Duration::from_millis(100);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(5 * 60);
/// A breaker that has seen no failure for this long has no rows left.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(2 * 60 * 60);

/// What an attempt says of the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    NotAsked,
    Answered,
    Unreachable,
    /// The credentials are refused, or could not be had.
    Unauthorized,
    /// The scope is forbidden, or over its limit.
    Limited,
    Failing,
}

impl Health {
    /// `has_ended` if the journal has the server's last word.
    pub(super) fn of(attempts: &[Attempt], has_ended: bool) -> Self {
        let Some(last) = attempts.last() else { return Self::NotAsked };
        match (last.status, last.fault) {
            (Some(_), _) if has_ended => Self::Answered,
            (Some(StatusCode::UNAUTHORIZED), _) | (_, Some(Fault::Credentials)) => {
                Self::Unauthorized
            }
            (Some(StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS), _) => Self::Limited,
            (_, Some(Fault::Unsendable | Fault::RequestBody)) => Self::NotAsked,
            (_, Some(Fault::Dns | Fault::Connect | Fault::Tls | Fault::ProxyRefused)) => {
                Self::Unreachable
            }
            _ => Self::Failing,
        }
    }

    fn counts_against(self, circuit: &Circuit) -> bool {
        matches!(
            (self, circuit),
            (Self::Unreachable, Circuit::Origin)
                | (Self::Unauthorized | Self::Limited, Circuit::Scope(_) | Circuit::Retries)
                | (Self::Failing, Circuit::Route(..) | Circuit::Retries)
        )
    }

    /// Any reply shows that the origin can be reached.
    fn clears(self, circuit: &Circuit, has_reply: bool) -> bool {
        self == Self::Answered || (has_reply && *circuit == Circuit::Origin)
    }
}

/// How one attempt went.
pub(super) struct Observed {
    pub(super) health: Health,
    pub(super) has_reply: bool,
    pub(super) retry_after: Duration,
    pub(super) cause: String,
}

/// Leave to send one row. It must be given back to [`Breakers::record`].
pub(super) struct Permit {
    row: RowId,
    scope: Arc<str>,
    route: Arc<str>,
    probing: Vec<Circuit>,
}

pub(super) struct Breakers {
    pauses: Backoff,
    all: BTreeMap<Circuit, Breaker>,
    /// Whether one has opened or closed since [`tripped`](Self::tripped) was last asked.
    pub(super) changed: bool,
}

struct Breaker {
    rows: BTreeSet<RowId>,
    routes: BTreeSet<(Arc<str>, Arc<str>)>,
    last: (Instant, Health),
    cause: String,
    open: Option<Open>,
}

struct Open {
    failed_probes: u32,
    probe_at: Instant,
    /// No row is leased as a probe before this either.
    lease_at: Instant,
    is_probing: bool,
}

impl Breakers {
    pub(super) fn new(pauses: Backoff) -> Self {
        Self { pauses, all: BTreeMap::new(), changed: false }
    }

    /// How many rows may be leased from this lane now.
    pub(super) fn allowance(&mut self, lane: &Lane, now: Instant) -> usize {
        let open = self.open_for(&lane.scope, &lane.route, lane.priority);
        if open.is_empty() || lane.priority == Priority::Urgent {
            return usize::MAX;
        }
        if !self.all_of(&open, |it| !it.is_probing && it.lease_at <= now) {
            return 0;
        }
        self.change(&open, |it| it.lease_at = now + PROBE_ARRIVES_WITHIN);
        1
    }

    /// `None` if the row is held back.
    pub(super) fn permit(
        &mut self,
        row: RowId,
        (scope, route): &(Arc<str>, Arc<str>),
        priority: Priority,
        now: Instant,
    ) -> Option<Permit> {
        let probing = self.open_for(scope, route, priority);
        self.all_of(&probing, |it| !it.is_probing && it.probe_at <= now).then(|| {
            self.change(&probing, |it| it.is_probing = true);
            Permit { row, scope: scope.clone(), route: route.clone(), probing }
        })
    }

    /// Gives the rows that need not wait out their backoff, since what failed them is mended.
    pub(super) fn record(&mut self, permit: Permit, seen: &Observed, now: Instant) -> Vec<RowId> {
        let (Permit { row, scope, route, probing }, pauses) = (permit, self.pauses);
        let open_after = |failed_probes| {
            let probe_at =
                now + pauses.ceiling(failed_probes).max(seen.retry_after.min(LONGEST_RETRY_AFTER));
            Open { failed_probes, probe_at, lease_at: probe_at, is_probing: false }
        };
        self.change(&probing, |it| match seen.health {
            Health::NotAsked => it.is_probing = false,
            _ => *it = open_after(it.failed_probes + 1),
        });

        let mut mended = Vec::new();
        for circuit in Circuit::all(&scope, &route) {
            if seen.health.clears(&circuit, seen.has_reply) {
                let Some(breaker) = self.all.remove(&circuit).filter(|it| it.open.is_some()) else {
                    continue;
                };
                tracing::info!(?circuit, "a circuit breaker has closed");
                self.changed = true;
                // After any other failure the fault may be each row's own.
                if matches!(breaker.last.1, Health::Unreachable | Health::Unauthorized) {
                    mended.extend(breaker.rows.into_iter().filter(|&failed| failed != row));
                }
            } else if seen.health.counts_against(&circuit) {
                let last = (now, seen.health);
                let breaker = self.all.entry(circuit.clone()).or_insert_with(|| Breaker {
                    rows: BTreeSet::new(),
                    routes: BTreeSet::new(),
                    last,
                    cause: String::new(),
                    open: None,
                });
                (breaker.last, breaker.cause) = (last, seen.cause.clone());
                if circuit != Circuit::Retries && breaker.rows.len() < MAX_ROWS_REMEMBERED {
                    breaker.rows.insert(row);
                } else if breaker.open.is_none() {
                    breaker.routes.insert((scope.clone(), route.clone()));
                }
                let has_enough =
                    breaker.rows.len() >= ROWS_TO_OPEN || breaker.routes.len() >= ROUTES_TO_OPEN;
                if has_enough && breaker.open.is_none() {
                    tracing::warn!(?circuit, cause = seen.cause, "a circuit breaker has opened");
                    (breaker.open, self.changed) = (Some(open_after(0)), true);
                }
            }
        }
        mended
    }

    /// The next time after `now` at which a row may be leased as a probe.
    pub(super) fn next_probe(&self, now: Instant) -> Option<Instant> {
        self.all
            .values()
            .filter_map(|it| Some(it.open.as_ref()?.lease_at))
            .filter(|&at| at > now)
            .min()
    }

    pub(super) fn tripped(&mut self, now: Instant) -> Vec<Tripped> {
        self.changed = false;
        self.all.retain(|_, it| now < it.last.0 + FORGOTTEN_AFTER);
        let open = self.all.iter().filter(|(_, it)| it.open.is_some());
        open.map(|(circuit, it)| Tripped { circuit: circuit.clone(), cause: it.cause.clone() })
            .collect()
    }

    fn open_for(&self, scope: &Arc<str>, route: &Arc<str>, priority: Priority) -> Vec<Circuit> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let applies = |it: &Circuit| *it != Circuit::Retries || priority == Priority::Retry;
        let is_open = |it: &Circuit| self.all.get(it).is_some_and(|it| it.open.is_some());
        Circuit::all(scope, route).into_iter().filter(applies).filter(is_open).collect()
    }

    fn all_of(&self, circuits: &[Circuit], holds: impl Fn(&Open) -> bool) -> bool {
        circuits.iter().filter_map(|it| self.all.get(it)?.open.as_ref()).all(holds)
    }

    fn change(&mut self, circuits: &[Circuit], change: impl Fn(&mut Open)) {
        for circuit in circuits {
            self.all.get_mut(circuit).and_then(|it| it.open.as_mut()).map(&change);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    struct Bench {
        breakers: Breakers,
        now: Instant,
        mended: Vec<RowId>,
    }

    impl Bench {
        fn new() -> Self {
            let breakers = Breakers::new(Backoff::new(SECOND, 30 * SECOND));
            Self { breakers, now: Instant::now(), mended: Vec::new() }
        }

        fn opened_by(health: Health) -> Self {
            let mut bench = Self::new();
            assert!((0..8).all(|row| bench.send(row, "a", "r", health)));
            bench
        }

        fn permit(
            &mut self,
            row: RowId,
            scope: &str,
            route: &str,
            priority: Priority,
        ) -> Option<Permit> {
            self.breakers.permit(row, &(scope.into(), route.into()), priority, self.now)
        }

        /// Whether the row was let through.
        fn send(&mut self, row: RowId, scope: &str, route: &str, health: Health) -> bool {
            let Some(permit) = self.permit(row, scope, route, Priority::First) else {
                return false;
            };
            let seen = Observed {
                health,
                has_reply: false,
                retry_after: Duration::ZERO,
                cause: "no".into(),
            };
            self.mended = self.breakers.record(permit, &seen, self.now);
            true
        }
    }

    #[test]
    fn a_row_that_keeps_failing_opens_nothing_and_nor_do_failures_between_answers() {
        let mut bench = Bench::new();
        assert!((0..100).all(|_| bench.send(1, "a", "r", Health::Failing)));
        let health = |row| if row % 7 == 0 { Health::Answered } else { Health::Failing };
        assert!((0..100).all(|row| bench.send(row, "a", "r", health(row))));
    }

    #[test]
    fn a_breaker_belongs_to_what_fails() {
        let cases = [
            (Health::Failing, [false, true, true]),
            (Health::Limited, [false, false, true]),
            (Health::Unauthorized, [false, false, true]),
            (Health::Unreachable, [false, false, false]),
        ];
        for (health, expected) in cases {
            let mut bench = Bench::opened_by(health);
            let sent = [("a", "r"), ("a", "other"), ("b", "r")]
                .map(|(scope, route)| bench.send(100, scope, route, Health::NotAsked));
            assert_eq!(sent, expected, "{health:?}");
        }
    }

    #[test]
    fn pauses_double_up_to_half_a_minute_and_an_answer_ends_them() {
        let mut bench = Bench::opened_by(Health::Failing);
        for (row, seconds) in (100..).zip([1, 2, 4, 8, 16, 30, 30]) {
            bench.now += seconds * SECOND - SECOND / 1000;
            assert!(!bench.send(row, "a", "r", Health::Failing));
            bench.now += SECOND / 1000;
            assert!(bench.send(row, "a", "r", Health::Failing));
        }
        bench.now += 30 * SECOND;
        assert!(bench.send(1, "a", "r", Health::Answered));
        assert_eq!((bench.breakers.tripped(bench.now), bench.mended), (vec![], vec![]));
    }

    #[test]
    fn there_is_one_probe_at_a_time_and_a_token_that_works_frees_the_rows_that_failed() {
        let mut bench = Bench::opened_by(Health::Unauthorized);
        bench.now += SECOND;
        assert!(bench.send(100, "a", "r", Health::NotAsked));
        let probe = bench.permit(100, "a", "r", Priority::First).unwrap();
        assert!(!bench.send(101, "a", "r", Health::Answered));
        let seen = Observed {
            health: Health::Answered,
            has_reply: true,
            retry_after: SECOND,
            cause: "".into(),
        };
        assert_eq!(bench.breakers.record(probe, &seen, bench.now), Vec::from_iter(0..8));
    }

    #[test]
    fn a_failure_spread_over_many_scopes_holds_back_retries_alone() {
        let mut bench = Bench::new();
        assert!((0..100).all(|row| bench.send(row, &row.to_string(), "r", Health::Unauthorized)));
        assert!(bench.permit(1, "1", "r", Priority::Retry).is_none());
        assert!(bench.send(100, "new", "r", Health::Answered));
        assert!(bench.permit(1, "1", "r", Priority::Retry).is_some());
    }
}
