//! Every schedule within small bounds.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::simulation::deploy::{Deploy, Edition, Secret};
use crate::simulation::scenario::Role::{self, *};
use crate::simulation::scenario::{Auth, Execution, Kind, Loss, Naming, Scenario};
use crate::simulation::search::{Bounds, Schedule, exhaust, in_parallel};

type Variants = fn(&[Role]) -> Vec<Scenario>;

/// Each kind of request under a name, and each way in which a keyed one can differ.
fn main_variants(cast: &[Role]) -> Vec<Scenario> {
    let keyed = || Scenario::new(Kind::KeyedPost, cast);
    let declined = || Scenario { executions: vec![Execution::Declined], ..keyed() };
    let keyed = [
        declined(),
        Scenario { auth: Auth::BoundCallback, ..keyed() },
        Scenario { auth: Auth::BoundCallback, ..declined() },
        Scenario { executions: vec![Execution::Invalid], naming: Naming::OwnKeyAlone, ..keyed() },
        Scenario { naming: Naming::Unnamed, ..keyed() },
        Scenario { has_look_up: true, trusts_429: true, ..Scenario::new(Kind::PlainPost, cast) },
    ];
    Kind::ALL.map(|kind| Scenario::new(kind, cast)).into_iter().chain(keyed).collect()
}

/// A keyed request with each naming, each kind of credential and each first execution.
fn keyed_variants(cast: &[Role]) -> Vec<Scenario> {
    let mut all = Vec::new();
    for naming in Naming::ALL {
        for auth in Auth::ALL {
            all.extend(Execution::ALL.map(|first| Scenario {
                naming,
                auth,
                executions: vec![first],
                ..Scenario::new(Kind::KeyedPost, cast)
            }));
        }
    }
    all
}

/// A row of the outbox with a key, with a key and a decline, and with only a look-up.
fn queued_variants(cast: &[Role]) -> Vec<Scenario> {
    let keyed = Scenario::new(Kind::KeyedPost, cast);
    let declined = Scenario { executions: vec![Execution::Declined], ..keyed.clone() };
    vec![keyed, declined, Scenario { has_look_up: true, ..Scenario::new(Kind::PlainPost, cast) }]
}

/// The first actor has the usual secret, contract and journal, and the others do not.
fn redeployed_variants(cast: &[Role]) -> Vec<Scenario> {
    let (usual, declared) = (Deploy::default(), Deploy { declares: true, ..Deploy::default() });
    let secrets = [Secret::Rotated, Secret::OfAnotherAccount, Secret::OfTestMode];
    let secrets = secrets.map(|secret| (usual, Deploy { secret, ..usual }));
    let editions = Edition::ALL[1..].iter().map(|&edition| (usual, Deploy { edition, ..usual }));
    let rotated = (declared, Deploy { secret: Secret::Rotated, ..declared });
    let scenario = |(first, later)| Scenario {
        deploys: [vec![first], vec![later; cast.len()]].concat(),
        producer: first,
        ..Scenario::new(Kind::KeyedPost, cast)
    };
    secrets.into_iter().chain(editions).chain([rotated]).map(scenario).collect()
}

/// A journal that is lost or restored, under a server that marks replays and one that does not.
fn forgetful_variants(cast: &[Role]) -> Vec<Scenario> {
    let keyed = Scenario::new(Kind::KeyedPost, cast);
    let lost = Deploy { journal: 1, ..Deploy::default() };
    let deploys = [vec![Deploy::default()], vec![lost; cast.len()]].concat();
    let losses =
        [Scenario { deploys, ..keyed.clone() }, Scenario { loss: Some(Loss::Restore), ..keyed }];
    let unmarked = losses.clone().map(|loss| Scenario { marks_replays: false, ..loss });
    [losses, unmarked].concat()
}

fn rebound_variants(cast: &[Role]) -> Vec<Scenario> {
    let rebound = |queued| Scenario { loss: Some(Loss::Rebind), ..queued };
    queued_variants(cast).into_iter().map(rebound).collect()
}

const ON_A_ROW: &[&[Role]] = &[
    &[Worker, Worker],
    &[Worker, Canceller],
    &[Worker, Call],
    &[Worker, SecondCard],
    &[Worker, Recovery],
    &[Deliverer, Person],
];
const ONE: &[&[Role]] = &[&[Call]];
const TWO: &[&[Role]] = &[&[Call, Call], &[Call, SecondCard], &[Call, Recovery], &[Call, Person]];
const THREE: &[&[Role]] = &[
    &[Call, Call, Call],
    &[Call, Call, SecondCard],
    &[Call, Call, Recovery],
    &[Call, Person, Call],
    &[Call, Recovery, Person],
];

fn check(variants: Variants, casts: &[&[Role]], bounds: Bounds) {
    let scenarios: Vec<_> = casts.iter().copied().flat_map(variants).collect();
    let count = AtomicU64::new(0);
    in_parallel(0..scenarios.len() as u64, |number| {
        let played = exhaust(&scenarios[number as usize], bounds, Schedule::assert_promises_kept);
        count.fetch_add(played, Ordering::Relaxed);
    });
    println!("{count:?} schedules of {} runs within {bounds:?}", casts[0].len());
}

#[test]
fn one_run_with_two_faults() {
    check(main_variants, ONE, Bounds { faults: 2, preemptions: 1 });
}

#[test]
fn two_runs_with_one_fault() {
    check(main_variants, TWO, Bounds { faults: 1, preemptions: 1 });
}

#[test]
fn three_runs_with_no_fault() {
    check(main_variants, THREE, Bounds { faults: 0, preemptions: 2 });
}

#[test]
fn one_worker_with_two_faults() {
    check(queued_variants, &[&[Worker]], Bounds { faults: 2, preemptions: 0 });
}

#[test]
fn two_on_a_row_with_one_fault() {
    check(queued_variants, ON_A_ROW, Bounds { faults: 1, preemptions: 0 });
}

#[test]
fn another_secret_or_contract_with_one_fault() {
    let casts: &[&[Role]] = &[&[Call, Call], &[Call, Recovery], &[Worker]];
    check(redeployed_variants, casts, Bounds { faults: 1, preemptions: 0 });
}

#[test]
fn a_journal_that_forgets_with_one_fault() {
    check(forgetful_variants, &TWO[..3], Bounds { faults: 1, preemptions: 1 });
    check(rebound_variants, &[&[Worker, Canceller]], Bounds { faults: 1, preemptions: 0 });
}

#[test]
#[ignore = "takes minutes even when optimised"]
fn wider_bounds_across_deploys() {
    check(redeployed_variants, TWO, Bounds { faults: 2, preemptions: 0 });
    check(redeployed_variants, ON_A_ROW, Bounds { faults: 1, preemptions: 0 });
    check(forgetful_variants, TWO, Bounds { faults: 2, preemptions: 1 });
    check(rebound_variants, ON_A_ROW, Bounds { faults: 1, preemptions: 1 });
}

#[test]
#[ignore = "takes minutes even when optimised"]
fn wider_bounds_on_a_row() {
    check(queued_variants, ON_A_ROW, Bounds { faults: 1, preemptions: 2 });
    check(queued_variants, ON_A_ROW, Bounds { faults: 2, preemptions: 0 });
}

#[test]
#[ignore = "takes minutes even when optimised"]
fn wider_bounds() {
    check(main_variants, ONE, Bounds { faults: 3, preemptions: 1 });
    check(main_variants, TWO, Bounds { faults: 2, preemptions: 1 });
    check(main_variants, THREE, Bounds { faults: 1, preemptions: 2 });
}

#[test]
#[ignore = "takes minutes even when optimised"]
fn every_keyed_variant() {
    check(keyed_variants, ONE, Bounds { faults: 2, preemptions: 1 });
    check(keyed_variants, TWO, Bounds { faults: 1, preemptions: 1 });
    check(keyed_variants, THREE, Bounds { faults: 0, preemptions: 2 });
}

#[test]
fn the_search_plays_each_interleaving_once() {
    // Each read is a start and a request, and the first to start is always the same.
    let reads = |count, preemptions| {
        let scenario = Scenario::new(Kind::Get, &vec![Call; count]);
        exhaust(&scenario, Bounds { faults: 0, preemptions }, |_| {})
    };
    assert_eq!(reads(2, u32::MAX), 3);
    assert_eq!(reads(3, u32::MAX), 3 * 5);
    assert_eq!(reads(3, 0), 1);
}
