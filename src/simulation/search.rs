//! Choosing the actions: at random from a seed, or every choice within bounds.

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::action::Action;
use super::executor::Simulation;
use super::promises::{self, Breach};
use super::scenario::{Flaw, Scenario};
use super::trace::Trace;
use super::world::{Stage, World};

/// Far more than any schedule needs, unless an actor is stuck in a loop.
const MAX_ACTIONS: usize = 1000;

pub(super) struct Schedule {
    pub(super) seed: Option<u64>,
    pub(super) scenario: Scenario,
    pub(super) trace: Trace,
}

impl Schedule {
    /// Performs what `choose` gives until that is nothing.
    pub(super) fn play(
        seed: Option<u64>,
        scenario: Scenario,
        mut choose: impl FnMut(&World) -> Option<Action>,
    ) -> Self {
        let mut simulation = Simulation::new(scenario.clone());
        let played = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..MAX_ACTIONS {
                let Some(action) = choose(&simulation.world()) else { return };
                simulation.perform(action);
            }
            panic!("the schedule does not end");
        }));
        let schedule =
            Self { seed, scenario, trace: std::mem::take(&mut simulation.world().trace) };
        if let Err(panic) = played {
            eprintln!("{schedule}");
            resume_unwind(panic);
        }
        schedule
    }

    /// Follows the script, and then lets everything end without a fault.
    pub(super) fn scripted(scenario: Scenario, script: impl IntoIterator<Item = Action>) -> Self {
        let mut script = script.into_iter();
        Self::play(None, scenario, |world| {
            let steps = world.steps();
            let Some(action) = script.next() else { return steps.first().copied() };
            let is_due = steps.contains(&action) || world.faults().contains(&action);
            assert!(is_due, "{action:?} cannot happen now");
            Some(action)
        })
    }

    pub(super) fn random(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let is_queued = seed % if flaw.is_some() { 2 } else { 3 } == 1;
        let scenario = Scenario { flaw, ..Scenario::random(&mut rng, is_queued) };
        let fault_rate = rng.random_range(0.1..0.6);
        let mut faults_left = rng.random_range(1..=10);
        // Where starts are rare, one run tends to end before the next begins.
        let start_weight = *[1, 10, 100].choose(&mut rng).unwrap();
        // Deep races need one run to lag while the others go through many steps.
        let speeds: [u32; 5] = std::array::from_fn(|_| *[1, 10, 10, 100].choose(&mut rng).unwrap());
        Self::play(Some(seed), scenario, |world| {
            if faults_left > 0
                && rng.random_bool(fault_rate)
                && let Ok(fault) = world.faults().choose_weighted(&mut rng, fault_weight)
            {
                faults_left -= 1;
                return Some(*fault);
            }
            let weight = |step: &Action| match step {
                Action::Start(_) => start_weight,
                // These test the most when they are put off.
                Action::StrayLands(_) | Action::StrayIsLost(_) | Action::Continue(_) => 2,
                _ => step.actor().map_or(10, |actor| speeds[actor]),
            };
            world.steps().choose_weighted(&mut rng, weight).ok().copied()
        })
    }

    pub(super) fn breach(&self) -> Option<Breach> {
        promises::check(&self.scenario, &self.trace).err()
    }

    pub(super) fn assert_promises_kept(&self) {
        if let Some(Breach { promise, why, place }) = self.breach() {
            panic!("{promise:?} is broken at {place}: {why}\n{self}");
        }
    }
}

/// So that a fault with many variants does not crowd out the others.
fn fault_weight(fault: &Action) -> u32 {
    match fault {
        Action::PowerCut | Action::Rebind => 40,
        Action::Restore(_) => 20,
        Action::Prune | Action::LookUp(..) => 12,
        Action::ShutDown(_) => 2,
        Action::Request(..) => 16,
        Action::Credential(..) => 20,
        Action::Journal(..) | Action::Stall(_) | Action::TimeOut(_) => 6,
        Action::Jump(..) => 1,
        _ => 4,
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(seed) = self.seed {
            writeln!(f, "seed {seed}; to see it alone, set ONCEWARD_SEEDS={seed}..{}", seed + 1)?;
        }
        write!(f, "{:?}\n{:?}", self.scenario, self.trace)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Bounds {
    pub(super) faults: u32,
    /// How often something else happens while the last actor to move could have gone on.
    pub(super) preemptions: u32,
}

/// Plays every schedule of the scenario within the bounds, and says how many there are.
pub(super) fn exhaust(scenario: &Scenario, bounds: Bounds, visit: impl Fn(&Schedule)) -> u64 {
    // For each step of the current schedule, the choices that are left, the current one last.
    let mut path: Vec<Vec<(Action, Bounds)>> = Vec::new();
    for count in 1.. {
        let (mut depth, mut left, mut last) = (0, bounds, None);
        visit(&Schedule::play(None, scenario.clone(), |world| {
            if depth == path.len() {
                path.push(choices(world, left, last));
            }
            let action;
            (action, left) = *path[depth].last()?;
            (depth, last) = (depth + 1, action.actor().or(last));
            Some(action)
        }));
        while path.last().is_some_and(|choices| choices.len() <= 1) {
            path.pop();
        }
        match path.last_mut() {
            Some(choices) => drop(choices.pop()),
            None => return count,
        }
    }
    unreachable!()
}

/// Each with what is left of the bounds after it.
fn choices(world: &World, left: Bounds, last: Option<usize>) -> Vec<(Action, Bounds)> {
    let busy = last.filter(|&actor| {
        world.actors[actor].call.is_some() && world.actors[actor].stage == Stage::Running
    });
    let steps = world.steps().into_iter().map(|step| (step, 0));
    let faults = if left.faults > 0 { world.faults() } else { Vec::new() };
    let all = steps.chain(faults.into_iter().map(|fault| (fault, 1)));
    all.filter_map(|(action, faults)| {
        let strikes_everyone = faults > 0 && action.actor().is_none();
        let preempts = busy.is_some() && action.actor() != busy && !strikes_everyone;
        let preemptions = left.preemptions.checked_sub(preempts.into())?;
        Some((action, Bounds { faults: left.faults - faults, preemptions }))
    })
    .collect()
}

pub(super) fn seeds_or(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("ONCEWARD_SEEDS") else { return usual };
    let parsed = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    parsed.filter(|seeds| !seeds.is_empty()).expect("ONCEWARD_SEEDS is a range such as 0..1000")
}

/// Does `work` for each number on all cores, and stops at the first panic.
pub(super) fn in_parallel(numbers: Range<u64>, work: impl Fn(u64) + Sync) {
    let (next, failed) = (AtomicU64::new(numbers.start), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while !failed.load(Ordering::Relaxed) {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    if number >= numbers.end {
                        break;
                    }
                    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(number))) {
                        failed.store(true, Ordering::Relaxed);
                        resume_unwind(panic);
                    }
                }
            });
        }
    });
}
