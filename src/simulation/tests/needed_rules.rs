//! Without any one of these rules, a promise is broken.

use crate::simulation::action::Action::{self, *};
use crate::simulation::action::JournalFate::Works;
use crate::simulation::action::RequestFate::*;
use crate::simulation::action::{PAST_THE_MARGIN, PAST_THE_RETENTION};
use crate::simulation::deploy::{Deploy, Secret};
use crate::simulation::promises::Promise::{self, *};
use crate::simulation::scenario::Role::*;
use crate::simulation::scenario::{Execution, Flaw, Kind, Rule, Scenario};
use crate::simulation::search::Schedule;

/// Some seed breaks the promise without the rule.
fn assert_needed(rule: Rule, promise: Promise) {
    let breaks = |seed: &u64| {
        let breach = Schedule::random(*seed, Some(Flaw::Without(rule))).breach();
        breach.is_some_and(|breach| breach.promise == promise)
    };
    let seed = (0..200_000).find(breaks).unwrap_or_else(|| panic!("nothing needs {rule:?}"));
    println!("without {rule:?}, seed {seed} breaks {promise:?}");
}

macro_rules! needed {
    ($($test:ident: $rule:ident => $($promise:ident),+;)*) => {$(
        #[test]
        fn $test() {
            $(assert_needed(Rule::$rule, $promise);)+
        }
    )*};
}

needed! {
    a_pass_leaves_a_workers_record_alone: PassLeavesAWorkersRecord => CommittedMeansDelivered;
    deliver_says_unknown_while_the_row_is_open:
        DeliverSaysUnknownWhileOpen => CommittedMeansDelivered;
    a_pruned_name_is_remembered: PruningLeavesTombstones => AtMostOnce, CommittedMeansDelivered;
    only_a_closed_record_ends_a_row_as_not_applied:
        OnlyAClosedRecordEndsARow => CommittedMeansDelivered;
    a_closed_name_is_not_taken_over_like_a_rejected_one:
        ClosedIsAStateOfItsOwn => CommittedMeansDelivered;
    a_row_waits_while_another_request_has_its_name:
        RowWaitsForAnotherRequest => CommittedMeansDelivered;
    a_record_knows_whose_it_is: RecordKnowsItsOwner => AtMostOnce, TrueReports;
    a_record_is_compared_by_the_contract_that_it_was_made_under:
        RecordKeepsItsComparison => Progress;
    a_row_knows_its_producers_account: RowKnowsItsProducer => CommittedMeansDelivered;
    a_first_key_is_derived: FirstKeyIsDerived => AtMostOnce;
    a_spent_first_key_is_not_used_again: SpentKeyIsRemembered => Progress;
    a_rebind_puts_its_rows_in_doubt: RebindPutsRowsInDoubt => AtMostOnce, CommittedMeansDelivered;
}

/// For a race that seeds rarely reach: the script keeps the promises with the rule, and not without.
fn assert_needed_in(scenario: Scenario, script: &[&[Action]], rule: Rule, promise: Promise) {
    Schedule::scripted(scenario.clone(), script.concat()).assert_promises_kept();
    let flawed = Scenario { flaw: Some(Flaw::Without(rule)), ..scenario };
    let schedule = Schedule::scripted(flawed, script.concat());
    assert_eq!(schedule.breach().map(|breach| breach.promise), Some(promise), "{schedule}");
}

#[test]
fn merged_holders_get_an_id_that_no_run_has() {
    let first_stalls = &[Start(0), Stall(0), Journal(0, Works)];
    let joins = |run| [Start(run), Journal(run, Works), Journal(run, Works)];
    let second_is_applied_and_dies = &[Request(1, ReplyLost), Crash(1), Wait(PAST_THE_MARGIN)];
    let third_is_refused = &[Request(2, Unauthorized), Journal(2, Works), Wait(PAST_THE_RETENTION)];
    assert_needed_in(
        Scenario::new(Kind::KeyedPost, &[Call, Call, Call]),
        &[first_stalls, &joins(1), second_is_applied_and_dies, &joins(2), third_is_refused],
        Rule::MergedHoldersGetANewId,
        AtMostOnce,
    );
}

#[test]
fn a_worker_closes_a_rejection_before_it_tells() {
    let call_is_declined = &[Start(0), Journal(0, Works), Request(0, Served), Journal(0, Works)];
    let worker_tells = &[Start(1), Wake(1), Journal(1, Works), Journal(1, Works)];
    let cast = [Call, Worker, SecondCard];
    assert_needed_in(
        Scenario { executions: vec![Execution::Declined], ..Scenario::new(Kind::KeyedPost, &cast) },
        &[call_is_declined, worker_tells],
        Rule::RejectionIsClosedFirst,
        CommittedMeansDelivered,
    );
}

#[test]
fn the_journal_learns_which_secrets_are_one_account() {
    let declared = Deploy { declares: true, ..Deploy::default() };
    let deploys = vec![Deploy::default(), declared, Deploy { secret: Secret::Rotated, ..declared }];
    let scenario = Scenario { deploys, ..Scenario::new(Kind::KeyedPost, &[Call, Call]) };
    assert_needed_in(scenario, &[], Rule::JournalLearnsAccounts, Progress);
}

#[test]
fn a_first_key_is_kept_after_a_refusal_that_may_pass() {
    let lost = Deploy { journal: 1, ..Deploy::default() };
    let deploys = vec![Deploy::default(), lost, lost];
    let first_is_applied = &[Start(0), Journal(0, Works), Request(0, Served), Journal(0, Works)];
    assert_needed_in(
        Scenario { deploys, ..Scenario::new(Kind::KeyedPost, &[Call, Call]) },
        &[first_is_applied, &[Start(1), Journal(1, Works), Request(1, Unauthorized)]],
        Rule::FirstKeyOutlivesAPassingRefusal,
        AtMostOnce,
    );
}
