use std::ops::Range;

use super::Trial;
use super::plan::{Flaw, Plan, Sickness};
use super::world::{Event, Rng};
use crate::Outcome;
use crate::simulation::promises::Breach;
use crate::simulation::promises::Promise::*;
use crate::simulation::search::{in_parallel, seeds_or};

fn assert_promises_kept(draw: fn(&mut Rng) -> Plan, usual_seeds: Range<u64>) {
    let seeds = seeds_or(usual_seeds);
    in_parallel(seeds.clone(), |seed| {
        let trial = Trial::play(seed, draw, None);
        if let Some(Breach { promise, why, place }) = trial.breach() {
            panic!("{promise:?} is broken at {place}: {why}\n{trial}");
        }
    });
    println!("seeds {seeds:?} keep the promises");
}

#[test]
fn rows_are_heard_once_and_in_order_under_faults() {
    assert_promises_kept(Plan::with_faults, 0..3000);
}

#[test]
fn a_sick_tenant_gets_only_probes_and_delays_nobody() {
    assert_promises_kept(Plan::with_a_sick_tenant, 0..60);
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| Trial::play(seed, Plan::with_faults, None).log);
        assert_eq!(first, second, "seed {seed}");
    }
}

#[test]
fn the_usual_seeds_reach_every_fault_and_outcome() {
    let goals: [fn(Event) -> bool; 7] = [
        |event| matches!(event, Event::Heard { outcome: Outcome::NotApplied, .. }),
        |event| matches!(event, Event::Heard { outcome: Outcome::Unknown, .. }),
        |event| matches!(event, Event::HeardAlready(_)),
        |event| matches!(event, Event::Stalled(_)),
        |event| event == Event::Killed,
        |event| event == Event::Stopped,
        |event| event == Event::Pruned,
    ];
    for (number, goal) in goals.into_iter().enumerate() {
        let mut logs = (0..1000).flat_map(|seed| Trial::play(seed, Plan::with_faults, None).log);
        assert!(logs.any(|(_, event)| goal(event)), "goal {number} is never reached");
    }

    let mut left = Vec::from(Sickness::ALL);
    for seed in 0..60 {
        let plan = Plan::with_a_sick_tenant(&mut rand::SeedableRng::seed_from_u64(seed));
        left.retain(|&sickness| Some(sickness) != plan.sickness);
    }
    assert_eq!(left, []);
}

#[test]
fn each_check_fails_where_the_model_has_a_flaw() {
    let [faults, sick] = [Plan::with_faults, Plan::with_a_sick_tenant];
    for (draw, flaw, promise) in [
        (faults, Flaw::MarksAreForgotten, HeardOnce),
        (faults, Flaw::NoRowIsListed, HeardOnce),
        (faults, Flaw::OrderKeysAreIgnored, InOrder),
        (faults, Flaw::StraysAreForgotten, InOrder),
        (faults, Flaw::LeasesNeverEnd, EveryOperationEnds),
        (sick, Flaw::ScopesShareALane, Isolated),
        (sick, Flaw::EachRowHasItsOwnRoute, BoundedLoad),
    ] {
        let mut breaches =
            (0..1000).filter_map(|seed| Trial::play(seed, draw, Some(flaw)).breach());
        assert!(breaches.any(|breach| breach.promise == promise), "{flaw:?} went unnoticed");
    }
}
