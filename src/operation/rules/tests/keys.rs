//! Whose a record is, and which key a name gets next.

use http::Method;

use super::fixtures::*;
use crate::Mode::{Live, Test};
use crate::Outcome::{Applied, NotApplied};
use crate::operation::identity::{Fact, Foreign, derived_key};
use crate::operation::rules::*;
use crate::operation::{FirstKey, Replay, Snapshot, Step};
use crate::types::response::Answer;

fn derived(body: &'static str) -> NewRecord {
    let mut new = call(&keyed(), Method::POST, body);
    new.key = derived_key(ANYONE.credential.unwrap(), ("", "charge/1"), new.wanted.fingerprint);
    NewRecord { key_kind: KeyKind::Derived, ..new }
}

fn refused(found: &Snapshot, spent_key: bool) -> Snapshot {
    let unsent = Release::unsent(found.holders()[0].0, None);
    found.after(|it| release(it, &Release { spent_key, ..unsent }))
}

fn keeps_its_key(found: &Snapshot) -> bool {
    admitted(claim(Some(found), &run(&keyed()), &derived("1"))).0.record().key == derived("1").key
}

#[test]
fn a_derived_key_outlives_a_passing_refusal_for_half_of_its_window() {
    let throttled = refused(&opened(&derived("1")).0, false);
    assert!(keeps_its_key(&throttled.aged(secs(464))));
    assert!(!keeps_its_key(&throttled.aged(secs(465))));

    let contract = keyed();
    let (again, grant) =
        admitted(claim(Some(&throttled.aged(secs(300))), &run(&contract), &derived("1")));
    assert_eq!(grant.window, secs(640));
    assert!(!keeps_its_key(&refused(&again, false).aged(secs(165))));
}

#[test]
fn after_anything_else_a_names_keys_are_random_even_once_it_is_pruned() {
    let open = opened(&derived("1")).0.aged(secs(400));
    let absent = Finding::not_applied("absent");
    let rejected = settled(&derived("1"), NotApplied);
    for found in [
        refused(&open, true),
        refused(&open, false).after(forget),
        open.after(|it| resolve(it, open.record().revision, &absent, secs(0))),
        rejected.after(forget),
        settled(&derived("1"), Applied).after(free),
        settled(&derived("2"), NotApplied),
    ] {
        assert!(!keeps_its_key(&found));
        assert!(!keeps_its_key(&found.pruned()));
    }
}

#[test]
fn a_free_name_gives_a_request_its_own_derived_key() {
    let throttled = refused(&opened(&derived("2")).0, false);
    assert!(keeps_its_key(&throttled));
    assert!(keeps_its_key(&throttled.with(|record| record.first_key = FirstKey::Unused)));
}

#[test]
fn a_run_that_has_used_its_key_draws_another_unless_the_caller_gave_it() {
    let contract = keyed();
    let again = Claimant { held_before: true, ..run(&contract) };
    let given = NewRecord { key_kind: KeyKind::Given, ..charge() };
    for (new, is_kept) in [(charge(), false), (derived("1"), false), (given, true)] {
        assert_eq!(admitted(claim(None, &again, &new)).0.record().key == new.key, is_kept);
        assert_eq!(new.own_key(), new.key.as_deref().filter(|_| is_kept));
    }
}

#[test]
fn a_replay_is_another_journals_only_for_the_one_holder_of_a_derived_key() {
    let (contract, (alone, holder)) = (keyed(), opened(&derived("1")));
    let stuck = alone.after(|it| sent_elsewhere(it, holder, crate::Verdict::Applied, || None));
    let again = left(claim(Some(&stuck), &run(&contract), &derived("1")));
    assert!(matches!(again, Admission::Blocked(Obstacle::SentElsewhere)));
    left(retry(Some(&stuck)));

    let shared = alone.after(|it| claim(it, &run(&contract), &derived("1")));
    assert!(!left(sent_elsewhere(Some(&shared), holder, crate::Verdict::Applied, || None)));
    let (random, holder) = opened(&charge());
    assert!(!left(sent_elsewhere(Some(&random), holder, crate::Verdict::Applied, || None)));
}

#[test]
fn a_replay_of_up_to_64_kib_is_kept() {
    let is_kept = |length| {
        let answer = Answer { body: vec![0; length].into(), ..answer() };
        Replay::new(answer, crate::Verdict::Applied).is_some()
    };
    assert!(is_kept(65_536) && !is_kept(65_537));
}

#[test]
fn a_record_needs_its_mode_and_its_account_or_its_secret() {
    let open = made_by(&caller("a", Some("shop"), Some(Test)), &charge());
    let applied =
        open.after(|it| settle(it, open.generation(), Settlement::Applied, || Some(answer())));
    for (secret, account, mode, is_own) in [
        ("a", None, Test, true),
        ("b", Some("shop"), Test, true),
        ("b", None, Test, false),
        ("b", Some("other"), Test, false),
        ("b", Some("shop"), Live, false),
    ] {
        let (contract, caller) = (keyed(), caller(secret, account, Some(mode)));
        let run = Claimant { caller: &caller, ..run(&contract) };
        for found in [Some(&open), Some(&applied)] {
            for step in [claim(found, &run, &charge()), resume(found, &run, open.generation())] {
                let is_foreign = matches!(step, Step::Leave(Admission::Foreign(_)));
                assert_eq!(is_foreign, !is_own, "{secret} {account:?} {mode}");
            }
        }
    }
}

#[test]
fn a_secret_joins_an_account_by_a_declaration_or_on_a_persons_word() {
    let found = made_by(&caller("old", None, None), &charge());
    let declared = caller("old", Some("shop"), None).declaration().unwrap();
    for (new, is_own) in [(Some("shop"), true), (Some("other"), false), (None, false)] {
        let new = caller("new", new, None);
        new.learn(&[declared.to_string()]);
        assert_eq!(new.owns(found.record()).is_ok(), is_own);
        if let Err(Foreign::Account { recorded, own }) = new.owns(found.record()) {
            new.learn(&[Fact::Same(own, recorded).to_string()]);
        }
        assert_eq!(new.owns(found.record()), Ok(()));
    }
}

#[test]
fn a_record_without_an_owner_goes_to_whoever_uses_it_first() {
    let (contract, [first, second]) = (keyed(), ["a", "b"].map(|it| caller(it, None, None)));
    let unowned = |found: Snapshot| found.with(|it| it.owner = None);
    let run = Claimant { caller: &first, ..run(&contract) };
    for found in [
        unowned(opened(&charge()).0).after(|it| claim(it, &run, &charge())),
        unowned(settled(&charge(), Applied)).after(|it| adopt(it, first.owner(), secs(0))),
    ] {
        assert!(first.owns(found.record()).is_ok() && second.owns(found.record()).is_err());
        left(adopt(Some(&found), second.owner(), secs(0)));
    }
}
