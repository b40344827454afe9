use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use serde_json::json;

use super::fixtures::*;
use crate::Outcome::{self, Applied, NotApplied, Unknown};
use crate::operation::rules::claim::Grant;
use crate::operation::rules::{Admission, Claimant, Role, Secrets, claim, resume};
use crate::operation::{Snapshot, Step};
use crate::types::body::{Body, Piece};
use crate::types::runtime::FOREVER;
use crate::{Class, Contract, ErrorKind, KeyRule};

#[track_caller]
fn refusal(step: Step<Admission>) -> (ErrorKind, Outcome) {
    let (Step::Leave(admission) | Step::Write(_, admission)) = step else {
        panic!("it was deleted")
    };
    match admission {
        Admission::Denied(kind, outcome) => (kind, outcome),
        Admission::Blocked(obstacle) => (obstacle.error_kind(), Unknown),
        _ => panic!("it is not denied"),
    }
}

fn is_settled(step: Step<Admission>) -> bool {
    matches!(step, Step::Leave(Admission::Settled))
}

fn resumed(found: &Snapshot, contract: &Contract) -> Step<Admission> {
    resume(Some(found), &run(contract), found.record().revision.generation)
}

fn bytes_sent(grant: Grant) -> bytes::Bytes {
    let Body::Bytes(bytes) = grant.request.unwrap().body else { panic!("the body is not bytes") };
    bytes
}

#[test]
fn a_first_claim_records_its_holder_and_sends_its_own_request() {
    let contract = keyed();
    let first = run(&contract);
    let (found, grant) = admitted(claim(None, &first, &charge()));
    assert_eq!(found.holders(), [(first.holder, 60)]);
    assert!(grant.request.is_none() && !grant.joined);
    assert_eq!(grant.window, secs(940));
}

#[test]
fn a_holder_stops_by_its_deadline_or_when_its_last_attempt_would_time_out() {
    let contract = keyed();
    let brief = Claimant { valid_for: Some(secs(5)), valid_left: Some(secs(5)), ..run(&contract) };
    let (found, grant) = admitted(claim(None, &brief, &charge()));
    assert_eq!((grant.window, found.holders()), (secs(5), vec![(brief.holder, 15)]));
}

#[test]
fn the_same_request_joins_and_sends_the_stored_key_and_bytes() {
    let (contract, (found, first)) = (keyed(), opened(&charge()));
    let second = run(&contract);
    let respaced = call(&contract, Method::POST, " 1 ");
    let (joined, grant) = admitted(claim(Some(&found.aged(secs(100))), &second, &respaced));

    assert_eq!(joined.holders(), [(first, 60), (second.holder, 160)]);
    assert_eq!(joined.record().revision, found.record().revision.next());
    assert_eq!(grant.window, secs(840));
    let key = found.record().key.as_deref().unwrap();
    assert_eq!(grant.request.as_ref().unwrap().head.headers["idempotency-key"], key);
    assert_eq!(bytes_sent(grant), "1");
}

#[test]
fn a_settled_record_answers_the_same_request_however_old() {
    for outcome in [Applied, NotApplied] {
        let found = settled(&charge(), outcome).aged(100 * RETENTION);
        assert!(is_settled(claim(Some(&found), &run(&keyed()), &charge())));
        assert!(is_settled(resumed(&found, &keyed())));
    }
}

#[test]
fn another_request_is_a_mismatch_of_unknown_outcome_while_pending_or_applied() {
    let other = call(&keyed(), Method::POST, "2");
    for found in [opened(&charge()).0, settled(&charge(), Applied)] {
        let step = claim(Some(&found), &run(&keyed()), &other);
        assert_eq!(refusal(step), (ErrorKind::Mismatch, Unknown));
    }
}

#[test]
fn after_a_rejection_another_request_starts_afresh_unless_it_has_the_same_key() {
    let (contract, rejected) = (keyed(), settled(&charge(), NotApplied));
    let mut other = call(&contract, Method::POST, "2");
    let (found, grant) = admitted(claim(Some(&rejected), &run(&contract), &other));
    assert_ne!(found.record().revision.generation, rejected.record().revision.generation);
    assert!(grant.request.is_none() && !grant.joined && found.record().key == other.key);

    other.key = rejected.record().key.clone();
    let step = claim(Some(&rejected), &run(&contract), &other);
    assert_eq!(refusal(step), (ErrorKind::Mismatch, NotApplied));
}

#[test]
fn a_repeat_needs_both_the_record_and_todays_contract() {
    let (plain, quoted) = (Contract::http(), Contract::ietf(RETENTION));
    let unsafe_put = Contract::http().route("PUT /charges", Class::NonIdempotent).unwrap();
    for (then, method, today) in [
        (&plain, Method::POST, &plain),
        (&plain, Method::POST, &keyed()),
        (&keyed(), Method::POST, &plain),
        (&keyed(), Method::POST, &quoted),
        (&plain, Method::PUT, &unsafe_put),
    ] {
        let (found, _) = opened(&call(then, method, "1"));
        assert_eq!(refusal(resumed(&found, today)), (ErrorKind::NotRepeatable, Unknown));
    }
}

#[test]
fn the_shortest_of_all_limits_ends_the_time_for_repeats() {
    let (found, _) = opened(&charge());
    let limited = found.changed(|open| open.valid_for = Some(secs(300)));
    let today = |retention| Contract::idempotency_key(secs(retention));
    for (found, contract, valid_for, last_start) in [
        (&found, today(2000), None, 940),
        (&found, today(200), None, 180),
        (&found, keyed(), Some(secs(5000)), 940),
        (&found, keyed(), Some(secs(400)), 400),
        (&limited, keyed(), Some(secs(400)), 300),
    ] {
        let late = Claimant { valid_for, ..run(&contract) };
        let at = |age| claim(Some(&found.aged(secs(age))), &late, &charge());
        assert_eq!(admitted(at(last_start - 1)).1.window, secs(1));
        assert_eq!(refusal(at(last_start)), (ErrorKind::Expired, Unknown));
    }
}

#[test]
fn a_put_has_no_limit_but_valid_for() {
    let contract = Contract::http();
    let found = opened(&call(&contract, Method::PUT, "1")).0.aged(100 * RETENTION);
    assert_eq!(admitted(resumed(&found, &contract)).1.window, FOREVER);
    let limited = found.changed(|open| open.valid_for = Some(RETENTION));
    assert_eq!(refusal(resumed(&limited, &contract)), (ErrorKind::Expired, Unknown));
}

#[test]
fn a_clock_set_back_by_more_than_five_seconds_counts_as_expired() {
    let (mut found, _) = opened(&charge());
    found.times.now.0 -= 5000;
    assert_eq!(admitted(resumed(&found, &keyed())).1.window, secs(940));
    found.times.now.0 -= 1;
    assert_eq!(refusal(resumed(&found, &keyed())), (ErrorKind::Expired, Unknown));
}

#[test]
fn resume_joins_only_the_generation_that_was_read() {
    let (contract, read) = (keyed(), opened(&charge()).0.record().revision.generation);
    for found in [None, Some(opened(&charge()).0), Some(settled(&charge(), Applied))] {
        let step = resume(found.as_ref(), &run(&contract), read);
        assert_eq!(refusal(step), (ErrorKind::NotFound, Unknown));
    }
}

#[test]
fn resume_needs_the_secrets_that_a_call_brought() {
    let (contract, (found, _)) = (keyed(), opened(&charge()));
    let revision = found.record().revision;
    let secrets = HeaderMap::from_iter([(AUTHORIZATION, "Bearer 1".parse().unwrap())]);
    let secrets = Secrets { headers: &secrets, query: &[] };
    let digest = secrets.digest(revision.generation, &charge().request.head);
    let found = found.changed(|open| open.own_secrets = Some(digest));
    assert_eq!(refusal(resumed(&found, &contract)), (ErrorKind::CredentialChanged, Unknown));
    admitted(resume(Some(&found), &Claimant { secrets, ..run(&contract) }, revision.generation));
}

#[test]
fn a_call_names_the_record_that_it_joins_and_resume_does_not() {
    let (contract, (named, _)) = (keyed(), opened(&charge()));
    let is_named = |step| admitted(step).0.record().named;
    for found in [&named, &named.unnamed()] {
        assert!(is_named(claim(Some(found), &run(&contract), &charge())));
        assert_eq!(is_named(resumed(found, &contract)), found.record().named);
    }
}

#[test]
fn an_answer_is_stored_only_if_every_run_allows_it() {
    let (contract, (found, _)) = (keyed(), opened(&charge()));
    for (first, second) in [(true, true), (true, false), (false, true), (false, false)] {
        let found = found.changed(|open| open.store_answer = first);
        let joining = Claimant { store_answer: second, ..run(&contract) };
        let (joined, _) = admitted(claim(Some(&found), &joining, &charge()));
        assert_eq!(joined.open().store_answer, first && second);
    }
}

#[test]
fn a_body_that_was_not_stored_is_sent_only_by_a_call_with_the_same_bytes() {
    let in_body = keyed().key(KeyRule::body("/key").retention(RETENTION)).unwrap();
    for contract in [keyed(), in_body] {
        let body = |text: &'static str| Body::Bytes(text.into());
        let withheld = |text| call_with(&contract, Method::POST, body(text), false);
        let (found, _) = opened(&withheld(r#"{"a":1}"#));
        let again = |text| claim(Some(&found), &run(&contract), &withheld(text));

        let sent = bytes_sent(admitted(again(r#"{"a":1}"#)).1);
        let with_key = format!(r#"{{"key":"{}","a":1}}"#, found.record().key.as_ref().unwrap());
        assert_eq!(sent, if contract == keyed() { r#"{"a":1}"# } else { &with_key });
        for step in [again(r#"{"a": 1}"#), resumed(&found, &contract)] {
            assert_eq!(refusal(step), (ErrorKind::RequestNotStored, Unknown));
        }
    }
}

/// It is in users' journals.
#[test]
fn the_digest_of_a_body_that_was_not_stored_never_changes() {
    let digest = "5c1268c3422defff0a9e0bbbe293b840930abb210a49e8055939063b7e396f2c";
    assert_eq!(json!(Body::Bytes("card 1".into()).digest()), digest);
}

#[test]
fn an_erased_request_or_a_short_payload_is_never_sent() {
    let (mut cut, _) = opened(&charge());
    let erased = cut.changed(|open| open.request = None);
    cut.entry.payload.clear();
    for found in [erased, cut] {
        let step = claim(Some(&found), &run(&keyed()), &charge());
        assert_eq!(refusal(step), (ErrorKind::RequestNotStored, Unknown));
    }
}

#[test]
fn a_call_sends_its_own_copy_of_a_file_and_resume_sends_the_stored_one() {
    let contract = keyed();
    let upload = |path| {
        let file = json!({ "path": path, "len": 1, "digest": hex::encode([7; 32]) });
        let file = Piece::File(serde_json::from_value(file).unwrap());
        let pieces = vec![Piece::Bytes("head".into()), file, Piece::Bytes("end".into())];
        call_with(&contract, Method::POST, Body::Pieces(pieces), true)
    };
    let path_sent = |step| {
        let body = admitted(step).1.request.unwrap().body;
        assert_eq!(body.digest(), upload("").wanted.body.digest());
        let Body::Pieces(pieces) = body else { panic!("the body has no pieces") };
        let Piece::File(file) = &pieces[1] else { panic!("the piece is no file") };
        json!(file)["path"].clone()
    };
    let (mut found, _) = opened(&upload("/first"));
    assert_eq!(path_sent(claim(Some(&found), &run(&contract), &upload("/second"))), "/second");
    assert_eq!(path_sent(resumed(&found, &contract)), "/first");
    found.entry.payload.truncate(6);
    assert_eq!(refusal(resumed(&found, &contract)), (ErrorKind::RequestNotStored, Unknown));
}

#[test]
fn a_run_that_joins_leaves_the_longest_keep_and_quiet_period_and_the_shortest_validity() {
    let (contract, (found, _)) = (keyed(), opened(&charge()));
    let join = |found: &Snapshot, seconds| {
        let limit = secs(seconds);
        let run = Claimant {
            keep: limit * 100,
            quiet_period: limit,
            valid_for: Some(limit),
            ..run(&contract)
        };
        found.after(|found| claim(found, &run, &charge()))
    };
    let found = join(&join(&join(&found, 500), 700), 50);
    assert_eq!(found.record().keep, secs(70_000));
    assert_eq!((found.open().quiet_period(), found.open().valid_for), (secs(700), Some(secs(50))));
}

#[test]
fn a_call_that_is_too_late_by_its_own_limit_says_so_once_and_takes_no_claim() {
    let (contract, (found, holder)) = (keyed(), opened(&charge()));
    let late = Claimant { valid_for: Some(secs(1)), ..run(&contract) };
    let found = found.aged(secs(2)).after(|found| claim(found, &late, &charge()));
    assert_eq!(found.holders(), [(holder, 60)]);
    assert_eq!(refusal(resumed(&found, &contract)), (ErrorKind::Expired, Unknown));
    left(claim(Some(&found), &late, &charge()));
}

#[test]
fn a_worker_stores_the_time_that_its_row_has_left() {
    let contract = keyed();
    let worker = Claimant { role: Role::Worker, valid_left: Some(secs(30)), ..run(&contract) };
    let (new, _) = admitted(claim(None, &worker, &queued(charge())));
    let joined =
        opened(&charge()).0.aged(secs(100)).after(|found| claim(found, &worker, &queued(charge())));
    assert_eq!((new.open().valid_for, joined.open().valid_for), (Some(secs(30)), Some(secs(130))));
    assert!(new.record().is_queued() && joined.record().is_queued());
}
