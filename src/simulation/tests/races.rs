//! Races that sockets cannot stage, each with its exact result.

use crate::ErrorKind::{self, NotFound, OtherRun};
use crate::JournalErrorKind;
use crate::Outcome::{self, *};
use crate::operation::identity::Fact;
use crate::simulation::action::Action::{self, *};
use crate::simulation::action::CredentialFate::{self, Same};
use crate::simulation::action::JournalFate::*;
use crate::simulation::action::RequestFate::*;
use crate::simulation::action::{PAST_THE_MARGIN, PAST_THE_RETENTION};
use crate::simulation::deploy::{Deploy, Secret};
use crate::simulation::executor::Simulation;
use crate::simulation::process::settings;
use crate::simulation::scenario::Role::{self, *};
use crate::simulation::scenario::{Auth, Execution, Kind, Scenario};
use crate::simulation::search::Schedule;
use crate::simulation::trace::Event;

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

const A_CLAIMS: &[Action] = &[Start(A), Journal(A, Works)];
const B_JOINS: &[Action] = &[Start(B), Journal(B, Works), Journal(B, Works)];
/// It reads the accounts first.
const B_LISTS: &[Action] = &[Start(B), Journal(B, Works), Journal(B, Works)];

fn charges(cast: &[Role]) -> Scenario {
    Scenario::new(Kind::KeyedPost, cast)
}

fn declined(cast: &[Role]) -> Scenario {
    Scenario { executions: vec![Execution::Declined], ..charges(cast) }
}

fn race(scenario: Scenario, script: &[&[Action]]) -> Schedule {
    let schedule = Schedule::scripted(scenario, script.concat());
    schedule.assert_promises_kept();
    schedule
}

fn paused(scenario: Scenario, script: &[&[Action]]) -> Simulation {
    let mut simulation = Simulation::new(scenario);
    script.concat().into_iter().for_each(|action| simulation.perform(action));
    simulation
}

impl Schedule {
    #[track_caller]
    fn assert_ends(
        &self,
        actor: usize,
        requests: usize,
        outcome: Outcome,
        error: Option<ErrorKind>,
    ) {
        let events = || self.trace.events.iter();
        let sent =
            events().filter(|event| matches!(event, Event::Sent(sent) if sent.actor == actor));
        let told = events().find_map(|event| match event {
            Event::Told(told) if told.actor == actor => Some((told.outcome, told.error)),
            _ => None,
        });
        assert_eq!((sent.count(), told), (requests, Some((outcome, error))), "\n{self}");
    }
}

#[test]
fn a_repeated_release_spares_a_newer_record_of_the_name() {
    let release_lands = &[Request(A, Unauthorized), Journal(A, LandsButFails)];
    let b_charges =
        &[Start(B), Journal(B, Works), Journal(B, Works), Request(B, ReplyLost), Crash(B)];
    let race =
        race(charges(&[Call, Call]), &[A_CLAIMS, release_lands, b_charges, &[Journal(A, Works)]]);
    race.assert_ends(A, 1, Unknown, Some(OtherRun));
    race.assert_ends(C, 1, Applied, None);
    assert!(race.trace.events.contains(&Event::Replied { actor: C, status: 200, replayed: true }));
}

#[test]
fn a_claim_that_reports_failure_is_not_applied_only_if_its_record_is_gone_again() {
    let lands: &[Action] = &[Start(A), Journal(A, LandsButFails)];
    let scripts: [(&[&[Action]], Outcome); 4] = [
        (&[lands], NotApplied),
        (&[lands, B_JOINS], Unknown),
        (&[lands, &[Journal(A, Fails), Journal(A, Fails)]], Unknown),
        (&[&[Start(A), Journal(A, FailsInFlight), Journal(A, Works), StrayLands(0)]], Unknown),
    ];
    for (script, outcome) in scripts {
        race(charges(&[Call, Call]), script).assert_ends(A, 0, outcome, Some(ErrorKind::Journal));
    }
}

#[test]
fn a_run_that_stalls_until_its_key_has_expired_sends_nothing() {
    for time_passes in [Wait(PAST_THE_RETENTION), Suspend(PAST_THE_RETENTION)] {
        let a_stalls = &[Start(A), Stall(A), Journal(A, Works)];
        let b_is_applied = &[Request(B, Served), Journal(B, Works)];
        let race = race(charges(&[Call, Call]), &[a_stalls, B_JOINS, b_is_applied, &[time_passes]]);
        race.assert_ends(A, 0, Applied, None);
    }
}

#[test]
fn recovery_sends_nothing_for_a_record_that_was_released_after_it_was_listed() {
    let lists = B_LISTS;
    let lists_and_reads = &[lists, &[Journal(B, Works)]].concat();
    for recovery in [lists, lists_and_reads] {
        let a_releases = &[Request(A, Unauthorized), Journal(A, Works)];
        let race = race(charges(&[Call, Recovery]), &[A_CLAIMS, recovery, a_releases]);
        race.assert_ends(A, 1, NotApplied, None);
        race.assert_ends(B, 0, Unknown, Some(NotFound));
    }
}

#[test]
fn a_late_rejection_does_not_deny_that_a_second_card_was_charged() {
    let b_is_declined = &[Request(B, Served), Journal(B, Works)];
    let c_charges = &[Start(C), Journal(C, Works), Journal(C, Works), Request(C, Served)];
    let race =
        race(declined(&[Call, Call, SecondCard]), &[A_CLAIMS, B_JOINS, b_is_declined, c_charges]);
    race.assert_ends(A, 1, Unknown, Some(OtherRun));
    race.assert_ends(B, 1, NotApplied, None);
    race.assert_ends(C, 1, Applied, None);
}

#[test]
fn a_run_that_is_slow_to_bind_its_credential_is_not_given_a_second_cards_receipt() {
    let looks_and_asks = |run| [Start(run), Journal(run, Works), Credential(run, Same)];
    let a_claims = &[&looks_and_asks(A)[..], &[Journal(A, Works)]].concat();
    // It asks once for its mode, and once for the request.
    let b_joins = &[&looks_and_asks(B)[..], &B_JOINS[1..], &[Credential(B, Same)]].concat();
    let sends = |run| [Journal(run, Works), Request(run, Served), Journal(run, Works)];
    let c_claims = &[&looks_and_asks(C)[..], &[Journal(C, Works), Journal(C, Works)]].concat();
    let scenario = Scenario { auth: Auth::BoundCallback, ..declined(&[Call, Call, SecondCard]) };
    let race = race(scenario, &[a_claims, b_joins, &sends(B), c_claims, &sends(C)]);
    race.assert_ends(A, 0, Unknown, Some(OtherRun));
    race.assert_ends(C, 1, Applied, None);
}

#[test]
fn a_failure_that_cannot_be_recorded_is_unknown_and_blames_the_journal() {
    let endings: [&[Action]; 4] = [
        &[Request(A, Served), Journal(A, Fails)],
        &[Request(A, Unauthorized), Journal(A, Fails), Journal(A, Fails)],
        &[Request(A, Unauthorized), Journal(A, LandsButFails)],
        &[Request(A, Unauthorized), TimeOut(A)],
    ];
    for ending in endings {
        race(declined(&[Call]), &[A_CLAIMS, ending]).assert_ends(
            A,
            1,
            Unknown,
            Some(ErrorKind::Journal),
        );
    }
}

#[test]
fn a_release_that_fails_once_is_tried_again() {
    let race = race(charges(&[Call]), &[A_CLAIMS, &[Request(A, Unauthorized), Journal(A, Fails)]]);
    race.assert_ends(A, 1, NotApplied, None);
}

#[test]
fn a_power_cut_can_undo_no_settle_but_that_of_an_applied_keyed_call() {
    let unkeyed = |kind| (Scenario::new(kind, &[Call]), false);
    for (scenario, may_be_lost) in [
        (charges(&[Call]), true),
        (declined(&[Call]), false),
        unkeyed(Kind::Put),
        unkeyed(Kind::PlainPost),
    ] {
        let simulation =
            paused(scenario.clone(), &[A_CLAIMS, &[Request(A, Served), Journal(A, Works)]]);
        assert_eq!(simulation.world().faults().contains(&PowerCut), may_be_lost, "{scenario:?}");
    }
}

#[test]
fn a_run_in_doubt_records_what_it_last_heard() {
    let doubts = &[Request(A, GatewayErrorAfter), Journal(A, Works)];
    let simulation = paused(Scenario::new(Kind::PlainPost, &[Call]), &[A_CLAIMS, doubts]);
    let world = simulation.world();
    let record =
        world.journals[0].list_pending(world.clock.of_journal()).records.remove(0).record.unwrap();
    assert_eq!(record.open().unwrap().last_heard.as_ref().unwrap().status, Some(503));
}

#[test]
fn a_person_who_looked_before_a_late_request_arrived_cannot_free_the_name() {
    let race =
        race(charges(&[Call, Person]), &[A_CLAIMS, &[Crash(A)], B_LISTS, &[Wait(PAST_THE_MARGIN)]]);
    assert!(race.trace.events.contains(&Event::NotResolved(JournalErrorKind::Changed)), "{race}");
    race.assert_ends(C, 1, Applied, None);
}

#[test]
fn an_unkeyed_run_that_is_killed_while_it_waits_with_no_request_out_leaves_its_name_free() {
    let plain = Scenario { trusts_429: true, ..Scenario::new(Kind::PlainPost, &[Call]) };
    for (scenario, fate) in [
        (plain.clone(), Unreachable),
        (plain, Throttled),
        (Scenario::new(Kind::Put, &[Call]), Unreachable),
    ] {
        let race = race(scenario, &[A_CLAIMS, &[Request(A, fate), Journal(A, Works), Crash(A)]]);
        assert!(race.trace.events.contains(&Event::Wrote(A, None)), "{race}");
        race.assert_ends(B, 1, Applied, None);
    }
}

#[test]
fn a_keyed_run_keeps_its_record_through_a_wait() {
    let simulation = paused(charges(&[Call]), &[A_CLAIMS, &[Request(A, Throttled)]]);
    assert!(simulation.world().steps().contains(&Wake(A)));
}

#[test]
fn an_onlooker_does_not_keep_the_name_of_a_write_that_never_connected() {
    let (b_looks, a_fails) = (&[Start(B), Journal(B, Works)], &[Request(A, BadCertificate)]);
    let race = race(Scenario::new(Kind::PlainPost, &[Call, Call]), &[A_CLAIMS, b_looks, a_fails]);
    race.assert_ends(A, 1, NotApplied, Some(ErrorKind::NotRetryable));
    race.assert_ends(B, 0, Unknown, Some(ErrorKind::NotRepeatable));
    race.assert_ends(C, 1, Applied, None);
}

#[test]
fn a_callback_that_fails_once_when_asked_for_its_mode_is_asked_again() {
    let a_claims = &[Start(A), Journal(A, Works), Credential(A, Same), Journal(A, Works)];
    let a_is_unsure = &[Request(A, ReplyLost), Crash(A)];
    let b_fails = &[Start(B), Journal(B, Works), Credential(B, CredentialFate::Fails)];
    let scenario = Scenario { auth: Auth::Callback, ..charges(&[Call, Call]) };
    race(scenario, &[a_claims, a_is_unsure, b_fails]).assert_ends(B, 1, Applied, None);
}

#[test]
fn a_refusal_that_another_holder_got_is_not_blamed_on_another_journal() {
    let b_is_refused = &[Request(B, Served), Journal(B, Works)];
    let scenario = Scenario { executions: vec![Execution::Invalid], ..charges(&[Call, Call]) };
    race(scenario, &[A_CLAIMS, B_JOINS, b_is_refused]).assert_ends(A, 1, NotApplied, None);
}

#[test]
fn a_replay_that_the_journal_fails_to_explain_is_blamed_on_that_failure() {
    let a_hears_a_replay = &[Request(B, Served), Request(A, Served), Journal(A, Fails)];
    let race = race(charges(&[Call, Call]), &[A_CLAIMS, B_JOINS, a_hears_a_replay]);
    race.assert_ends(A, 1, Unknown, Some(ErrorKind::Journal));
}

#[test]
fn a_call_after_a_lost_journal_charges_nothing_and_says_why_if_the_replay_is_marked() {
    for (marks_replays, outcome, error) in
        [(true, Unknown, Some(ErrorKind::SentElsewhere)), (false, Applied, None)]
    {
        let deploys = vec![Deploy::default(), Deploy { journal: 1, ..Deploy::default() }];
        let race = race(Scenario { deploys, marks_replays, ..charges(&[Call]) }, &[]);
        race.assert_ends(A, 1, Applied, None);
        race.assert_ends(B, 1, outcome, error);
    }
}

#[test]
fn another_secret_gets_the_answer_only_if_both_are_declared_as_one_account() {
    for declares in [false, true] {
        for secret in [Secret::Rotated, Secret::OfAnotherAccount, Secret::OfTestMode] {
            let first = Deploy { declares, ..Deploy::default() };
            let deploys = vec![first, Deploy { secret, ..first }];
            let race = race(Scenario { deploys, ..charges(&[Call]) }, &[]);
            match declares && secret == Secret::Rotated {
                true => race.assert_ends(B, 0, Applied, None),
                false => race.assert_ends(B, 0, Unknown, Some(ErrorKind::CredentialChanged)),
            }
        }
    }
}

#[test]
fn a_client_with_a_callback_learns_that_a_person_has_joined_two_accounts() {
    let first = Deploy { declares: true, ..Deploy::default() };
    let deploys = vec![first, Deploy { secret: Secret::OfAnotherAccount, ..first }];
    let scenario = Scenario { deploys, auth: Auth::Callback, ..charges(&[Call]) };
    let mut simulation = Simulation::new(scenario.clone());
    let [a, b] = [A, B].map(|actor| {
        let settings = settings(&simulation.port(actor), &scenario, scenario.deploy(actor));
        settings.resumer().caller.owner().account.unwrap()
    });
    simulation.world().journals[0].facts.push(Fact::Same(a, b).to_string());
    while let Some(step) = { simulation.world().steps().pop() } {
        simulation.perform(step);
    }
    let trace = std::mem::take(&mut simulation.world().trace);
    Schedule { seed: None, scenario, trace }.assert_ends(B, 0, Applied, None);
}
