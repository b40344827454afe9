//! Seeded schedules. `ONCEWARD_SEEDS=0..10000000` chooses others than the usual 100,000.

use std::ops::Range;

use crate::simulation::action::{Action, CredentialFate, JournalFate, RequestFate};
use crate::simulation::clock::{Jump, Whose};
use crate::simulation::deploy::{Account, Edition};
use crate::simulation::scenario::{Auth, Kind, Naming, Role, Scenario};
use crate::simulation::search::{Schedule, in_parallel, seeds_or};
use crate::simulation::trace::{Event, Glimpse};
use crate::{ErrorKind, JournalErrorKind, Outcome, Verdict};

const USUAL_SEEDS: Range<u64> = 0..100_000;

#[test]
fn random_schedules_keep_the_promises() {
    let seeds = seeds_or(USUAL_SEEDS);
    in_parallel(seeds.clone(), |seed| Schedule::random(seed, None).assert_promises_kept());
    println!("seeds {seeds:?} keep the promises");
}

#[test]
fn a_seed_gives_the_same_schedule_every_time() {
    for seed in 0..200 {
        assert_eq!(Schedule::random(seed, None).trace, Schedule::random(seed, None).trace);
    }
}

/// Something that the schedules must reach, lest they pass by avoiding it.
struct Goal {
    name: String,
    is_met_by: Condition,
}

type Condition = Box<dyn Fn(&Scenario, Event) -> bool>;

#[derive(Default)]
struct Goals(Vec<Goal>);

impl Goals {
    fn each<T: Copy + std::fmt::Debug + 'static>(
        &mut self,
        what: &str,
        cases: impl IntoIterator<Item = T>,
        is_met_by: fn(T, &Scenario, Event) -> bool,
    ) {
        self.0.extend(cases.into_iter().map(|case| Goal {
            name: format!("{what}: {case:?}"),
            is_met_by: Box::new(move |scenario, event| is_met_by(case, scenario, event)),
        }));
    }
}

fn pairs<A: Copy, B: Copy>(a: &[A], b: &[B]) -> Vec<(A, B)> {
    a.iter().flat_map(|&a| b.iter().map(move |&b| (a, b))).collect()
}

fn faults(goals: &mut Goals) {
    use Action::*;
    let mut fates = pairs(&Kind::ALL, &RequestFate::FAULTS);
    fates.retain(|&(kind, fate)| kind == Kind::KeyedPost || fate != RequestFate::Slow);
    goals.each("request", fates, |(kind, fate), scenario, event| {
        scenario.kind == kind && matches!(event, Event::Did(Request(_, met)) if met == fate)
    });
    let on_a_run = [
        Journal(0, JournalFate::Fails),
        Journal(0, JournalFate::LandsButFails),
        Journal(0, JournalFate::FailsInFlight),
        Credential(0, CredentialFate::Rotated),
        Credential(0, CredentialFate::Fails),
        TimeOut(0),
        Stall(0),
        DropFuture(0),
        Crash(0),
        ShutDown(0),
        StrayLands(0),
        StrayIsLost(0),
    ];
    goals.each("fault", pairs(&Kind::ALL[1..], &on_a_run), |(kind, fault), scenario, event| {
        scenario.kind == kind && event == Event::Did(fault)
    });
    let jumps = pairs(&Whose::ALL, &self::Jump::ALL).into_iter().map(|(who, to)| Jump(who, to));
    let waits = crate::simulation::action::WAITS;
    let on_all = jumps.chain(waits.map(Wait)).chain([
        Suspend(waits[4]),
        PowerCut,
        Prune,
        Restore(0),
        Rebind,
    ]);
    goals.each("fault", on_all, |fault, _, event| event == Event::Did(fault));
}

fn endings(goals: &mut Goals) {
    use {ErrorKind::*, Outcome::*, Role::*};
    let outcomes = [NotApplied, Unknown, Applied];
    goals.each("error", pairs(&Kind::ALL[1..], &outcomes), |(kind, outcome), scenario, event| {
        scenario.kind == kind
            && matches!(event, Event::Told(told) if told.error.is_some() && told.outcome == outcome)
    });
    let answers = [NotApplied, Applied];
    goals.each("answer", pairs(&Kind::ALL, &answers), |(kind, outcome), scenario, event| {
        scenario.kind == kind
            && matches!(event, Event::Told(told) if told.error.is_none() && told.outcome == outcome)
    });
    let roles = [SecondCard, Recovery, Resume, Person];
    goals.each("role", pairs(&roles, &answers), |(role, outcome), scenario, event| {
        scenario.naming == Naming::Named
            && matches!(event, Event::Told(told)
                if scenario.role(told.actor) == role && told.outcome == outcome)
    });
    let kinds = [
        InvalidRequest,
        Journal,
        AttemptsExhausted,
        Deadline,
        NotRepeatable,
        NotRetryable,
        Expired,
        Mismatch,
        KeyMismatch,
        CredentialChanged,
        OtherRun,
        Redirect,
        AnswerNotStored,
        RequestNotStored,
        NotFound,
        Shutdown,
        Paused,
        SentElsewhere,
    ];
    goals.each(
        "stop",
        kinds,
        |kind, _, event| matches!(event, Event::Told(told) if told.error == Some(kind)),
    );
    let refusals = [JournalErrorKind::Changed, JournalErrorKind::TooEarly];
    goals.each("resolve", refusals, |kind, _, event| event == Event::NotResolved(kind));
}

fn deliveries(goals: &mut Goals) {
    use {ErrorKind::*, Outcome::*, Role::*};
    let hearers = pairs(&[Worker, Deliverer, Canceller], &[NotApplied, Unknown, Applied]);
    goals.each("heard", hearers, |(role, outcome), scenario, event| {
        matches!(event, Event::Heard(it) if (scenario.role(it.actor), it.outcome) == (role, outcome))
    });
    let kinds = [Cancelled, Expired, Mismatch, NotRepeatable, NotRetryable, Paused, Queued];
    let kinds = kinds.into_iter().chain([TooOld, SentElsewhere, CredentialChanged]);
    goals.each(
        "heard",
        kinds,
        |kind, _, event| matches!(event, Event::Heard(it) if it.error == Some(kind)),
    );
    goals.each("look-up by", [Call, Recovery, Worker], |role, scenario, event| {
        matches!(event, Event::Did(Action::LookUp(actor, _)) if scenario.role(actor) == role)
    });
}

fn states(goals: &mut Goals) {
    use Verdict::*;
    let verdicts =
        [Applied, Rejected, Refused, Unprocessed, InProgress, Indeterminate, KeyMismatch];
    goals.each(
        "verdict",
        verdicts,
        |verdict, _, event| matches!(event, Event::Read(_, read) if read == verdict),
    );
    goals.each(
        "effect",
        Account::ALL,
        |account, _, event| matches!(event, Event::Effect(sent) if sent.account == account),
    );
    goals.each("answer under", Edition::ALL, |edition, scenario, event| {
        scenario.deploy(0).edition != edition
            && matches!(event, Event::Told(told)
                if told.receipt.is_some() && scenario.deploy(told.actor).edition == edition)
    });
    goals.each("holders", 1..=3, |count, _, event| {
        matches!(event, Event::Wrote(_, Some(Glimpse { holders, .. })) if holders == count)
    });
    goals.each("replay", pairs(&Naming::ALL, &Auth::ALL), |(naming, auth), scenario, event| {
        (scenario.naming, scenario.auth) == (naming, auth)
            && matches!(event, Event::Replied { replayed: true, .. })
    });
}

#[test]
fn the_usual_seeds_reach_every_fault_verdict_and_outcome() {
    let mut goals = Goals::default();
    faults(&mut goals);
    endings(&mut goals);
    deliveries(&mut goals);
    states(&mut goals);
    for seed in USUAL_SEEDS {
        let Schedule { scenario, trace, .. } = Schedule::random(seed, None);
        goals
            .0
            .retain(|goal| !trace.events.iter().any(|&event| (goal.is_met_by)(&scenario, event)));
        if goals.0.is_empty() {
            return;
        }
    }
    panic!("never reached: {:#?}", goals.0.iter().map(|goal| &goal.name).collect::<Vec<_>>());
}
