use http::Method;

use super::*;
use crate::operation::RecordId;
use crate::operation::rules::NewRecord;
use crate::operation::rules::tests::fixtures::*;
use crate::types::body::Body;
use crate::{Contract, Mode};

fn under(contract: &Contract) -> Comparison {
    Comparison::new(&contract.roles, None)
}

fn caller_with(pairs: &[(&'static str, &str)], today: Comparison) -> Caller {
    let caller = new_caller(pairs, today);
    caller.mode.set(None).unwrap();
    caller
}

fn wanted(query: &str, old_spelling: OldSpelling, today: Comparison) -> Wanted {
    let url = format!("https://pay.example/charges?{query}").parse().unwrap();
    let parts = (Method::POST, url, headers(&[("x-zone", "1")]).into(), Body::Bytes("1".into()));
    Wanted::new(parts, (Vec::new(), old_spelling), today)
}

#[test]
fn a_secret_that_is_made_for_one_request_is_no_part_of_the_credential() {
    let of = |pairs: &[_], query: &str| {
        let url = format!("https://pay.example/?{query}").parse().unwrap();
        Credential::of(&headers(pairs), Some(&url), &Comparison::default()).map(|it| it.0)
    };
    for varies in
        [("proxy-authorization", "Basic 1"), ("x-csrf-token", "1"), ("authorization", "Hawk id=1")]
    {
        assert_eq!(of(&[varies], ""), None, "{varies:?}");
    }
    let token = [("authorization", "Bearer 1")];
    let (alone, with_query) = (of(&token, "").unwrap(), of(&token, "api_key=1").unwrap());
    assert_ne!(alone, with_query);
}

#[test]
fn only_a_fixed_secret_that_decides_the_account_declares_it() {
    let fixed = || caller("a", None, None);
    assert!(fixed().declaring(Some("shop"), false).declaration().is_some());
    for caller in [
        fixed().declaring(Some("shop"), true),
        fixed().declaring(Some("shop"), false).without_account(),
        caller_with(&[], Comparison::default()).declaring(Some("shop"), false),
    ] {
        assert_eq!(caller.declaration(), None);
    }
}

#[test]
fn beside_a_callback_one_fixed_secret_does_not_make_two_accounts_one() {
    let found = made_by(&caller("a", Some("shop"), None), &charge());
    let other = |has_callback| caller("a", None, None).declaring(Some("other"), has_callback);
    assert_eq!(other(false).owns(found.record()), Ok(()));
    let why = other(true).owns(found.record()).unwrap_err();
    assert!(why.to_string().contains("onceward same-account"), "{why}");
}

#[test]
fn an_account_is_still_one_after_a_person_has_joined_it_to_its_own_secret() {
    let (old, new) = (caller("old", Some("shop"), None), caller("new", Some("shop"), None));
    let same = Fact::Same(old.owner().credential, old.owner().account.unwrap());
    new.learn(&[same.to_string()]);
    assert_eq!(new.owns(made_by(&old, &charge()).record()), Ok(()));
    assert_eq!("outbox".parse(), Ok(Fact::HasOutbox));
}

#[test]
fn a_record_is_compared_by_the_contract_that_it_was_made_under() {
    let given = [("authorization", "Bearer 1"), ("x-zone", "1")];
    let then = Comparison::default;
    let new = NewRecord { wanted: wanted("", OldSpelling::default(), then()), ..charge() };
    let found = made_by(&caller_with(&given, then()), &new);

    let zone_is_secret = under(&Contract::http().secret_header("x-zone").unwrap());
    assert_eq!(caller_with(&given, zone_is_secret).owns(found.record()), Ok(()));
    let zone_is_account = under(&Contract::http().account_header("x-zone").unwrap());
    assert!(wanted("", OldSpelling::default(), zone_is_account).matches(found.record()));
}

#[test]
fn a_record_matches_the_old_spelling_of_a_query() {
    let spelled = |query, old: Option<&str>| {
        let old = OldSpelling { query: old.map(String::from), form: None };
        wanted(query, old, Comparison::default())
    };
    let found = opened(&NewRecord { wanted: spelled("k[][0]=a", None), ..charge() }).0;
    assert!(spelled("k[]=a", Some("k[][0]=a")).matches(found.record()));
    assert!(!spelled("k[]=a", None).matches(found.record()));
}

#[test]
fn a_row_matches_the_record_that_it_is_tied_to_whatever_a_worker_adds() {
    let row = queued(charge());
    let mut sent = call(&keyed(), Method::POST, "as another worker made it");
    sent.wanted.as_queued = row.wanted.as_queued;
    let found = opened(&sent).0;
    assert!(row.wanted.matches(found.record()) && !charge().wanted.matches(found.record()));
}

#[test]
fn a_format_1_record_is_not_up_for_adoption_while_it_knows_its_secret() {
    let unowned = |new: &_| opened(new).0.with(|record| record.owner = None);
    assert!(unowned(&charge()).record().is_up_for_adoption());
    for found in [
        unowned(&NewRecord { has_own_secrets: true, ..charge() }),
        unowned(&charge()).changed(|open| open.overrides_callback = true),
    ] {
        assert!(!found.record().is_up_for_adoption());
    }
}

#[test]
fn a_worker_needs_what_the_producer_named_but_for_a_mode_that_it_does_not_know() {
    let (test, live, a, b) = (Some(Mode::Test), Some(Mode::Live), Some("a"), Some("b"));
    for (job, worker, objects) in [
        ((a, live, a), (a, live, a), false),
        ((None, None, None), (a, live, a), false),
        ((a, live, a), (a, None, a), false),
        ((a, live, a), (b, live, a), true),
        ((a, live, a), (a, test, a), true),
        ((a, live, a), (a, live, b), true),
        ((a, live, a), (a, live, None), true),
    ] {
        let why = objection((&job.0, &job.1, &job.2), (&worker.0, &worker.1, &worker.2));
        assert_eq!(why.is_some(), objects, "{job:?} {worker:?}");
    }
}

#[test]
fn only_a_random_uuid_looks_drawn_for_one_call() {
    assert!(looks_random(&random_key()));
    assert!(!looks_random("2ed6657d-e927-568b-95e1-2665a8aea6a2") && !looks_random("order-7"));
}

#[test]
fn a_name_is_its_own_in_each_scope() {
    let id = |scope: &str| RecordId { origin: "o".into(), scope: scope.into(), name: "n".into() };
    assert_eq!((id("").scope(), id("shop").scope()), (None, Some("shop")));
    assert_ne!(id("").hasher("mark").tag(), id("shop").hasher("mark").tag());
}
