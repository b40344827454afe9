//! What is fixed before the workers start.

use std::time::Duration;

use rand::RngExt;

use super::world::Rng;
use crate::simulation::scenario::pick;

/// Rows are queued, faults strike and a tenant is sick for this long.
pub(super) const TROUBLE: Duration = Duration::from_secs(60);
pub(super) const POLL: Duration = Duration::from_secs(2);
pub(super) const LEASE: Duration = Duration::from_secs(6);
pub(super) const QUIET_PERIOD: Duration = Duration::from_secs(30);
pub(super) const SICK_SCOPE: usize = 0;

#[derive(Debug, Clone)]
pub(super) struct Plan {
    /// In the order of their inserts.
    pub(super) rows: Vec<Planned>,
    pub(super) workers: usize,
    pub(super) concurrency: usize,
    pub(super) has_handler: bool,
    pub(super) has_look_up: bool,
    /// The odds that a call meets a fault.
    pub(super) fault_rate: f64,
    pub(super) sickness: Option<Sickness>,
    pub(super) flaw: Option<Flaw>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Planned {
    pub(super) operation: Operation,
    pub(super) inserted: Duration,
    pub(super) committed: Duration,
}

/// Two rows may have the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Operation {
    /// Its name, and its body.
    pub(super) number: usize,
    pub(super) scope: usize,
    pub(super) route: Route,
    pub(super) order_key: Option<u8>,
    pub(super) delay: Duration,
    pub(super) valid_for: Option<Duration>,
    pub(super) is_declined: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Route {
    #[default]
    Keyed,
    Unkeyed,
    Put,
}

/// What is wrong with one scope, or with its keyed route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sickness {
    Floods,
    IsThrottled,
    TokenIsDead,
    HandlerHangs,
    RouteFails,
    RouteHangs,
}

/// A fault in the model's table or journal, to show that the checks can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flaw {
    MarksAreForgotten,
    OrderKeysAreIgnored,
    StraysAreForgotten,
    ScopesShareALane,
    EachRowHasItsOwnRoute,
    LeasesNeverEnd,
    NoRowIsListed,
}

impl Route {
    const ALL: [Self; 3] = [Self::Keyed, Self::Unkeyed, Self::Put];
}

impl Sickness {
    pub(super) const ALL: [Self; 6] = [
        Self::Floods,
        Self::IsThrottled,
        Self::TokenIsDead,
        Self::HandlerHangs,
        Self::RouteFails,
        Self::RouteHangs,
    ];

    fn is_of_a_route(self) -> bool {
        matches!(self, Self::RouteFails | Self::RouteHangs)
    }

    pub(super) fn strikes(self, operation: Operation) -> bool {
        operation.scope == SICK_SCOPE && (operation.route == Route::Keyed || !self.is_of_a_route())
    }
}

impl Plan {
    /// A few rows that share names and order keys, under every fault.
    pub(super) fn with_faults(rng: &mut Rng) -> Self {
        let (mut rows, mut inserted) = (Vec::<Planned>::new(), Duration::ZERO);
        for number in 0..rng.random_range(2..=12) {
            let operation = match number > 0 && rng.random_bool(0.2) {
                true => pick(rng, &rows).operation,
                false => Operation {
                    number,
                    scope: pick(rng, &[0, 0, 1]),
                    route: pick(rng, &Route::ALL),
                    order_key: pick(rng, &[None, Some(0), Some(0), Some(1)]),
                    delay: Duration::from_secs(pick(rng, &[0, 0, 0, 0, 20])),
                    valid_for: rng.random_bool(0.2).then_some(Duration::from_secs(10)),
                    is_declined: rng.random_bool(0.15),
                },
            };
            inserted += Duration::from_millis(pick(rng, &[0, 0, 10, 1000, 4000]));
            let committed = inserted + Duration::from_secs(pick(rng, &[0, 0, 0, 0, 3]));
            rows.push(Planned { operation, inserted, committed });
        }
        Self {
            rows,
            workers: rng.random_range(1..=3),
            concurrency: pick(rng, &[1, 2, 8]),
            has_handler: rng.random_bool(0.8),
            has_look_up: rng.random_bool(0.7),
            fault_rate: pick(rng, &[0.03, 0.1, 0.25]),
            sickness: None,
            flaw: None,
        }
    }

    /// A sick tenant's backlog, and then healthy rows one at a time. Nothing else fails.
    pub(super) fn with_a_sick_tenant(rng: &mut Rng) -> Self {
        let sickness = pick(rng, &Sickness::ALL);
        let (mut rows, mut inserted) = (Vec::new(), Duration::ZERO);
        while inserted < TROUBLE / 2 {
            let (number, route) = (rows.len(), pick(rng, &Route::ALL));
            let (scope, route) = match (number < 200, sickness.is_of_a_route()) {
                (true, true) => (SICK_SCOPE, Route::Keyed),
                (true, false) => (SICK_SCOPE, route),
                (false, true) if route != Route::Keyed => (rng.random_range(0..3), route),
                (false, _) => (rng.random_range(1..3), route),
            };
            if number >= 200 {
                inserted += Duration::from_millis(rng.random_range(0..4000));
            }
            let operation = Operation { number, scope, route, ..Operation::default() };
            rows.push(Planned { operation, inserted, committed: inserted });
        }
        Self {
            rows,
            workers: rng.random_range(1..=2),
            concurrency: pick(rng, &[16, 32]),
            has_handler: true,
            has_look_up: false,
            fault_rate: 0.0,
            sickness: Some(sickness),
            flaw: None,
        }
    }

    /// By its number, which is the place of its first row.
    pub(super) fn operation(&self, number: usize) -> Operation {
        self.rows[number].operation
    }
}
