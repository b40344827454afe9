//! Closed records, and what ends a row of the outbox.

use http::Method;

use super::fixtures::*;
use crate::Outcome::{Applied, NotApplied, Unknown};
use crate::operation::rules::*;
use crate::operation::{Closure, Record, Snapshot, State, Step};
use crate::{Class, ErrorKind, JournalErrorKind};

fn closure(found: &Snapshot) -> Option<Closure> {
    let State::Closed(settled) = &found.record().state else { return None };
    settled.closure()
}

fn reviewed(found: Option<&Snapshot>, body: &'static str, want: Want, old: bool) -> Step<Standing> {
    let new = call(&keyed(), Method::POST, body);
    let row = Row {
        class: Class::Keyed,
        route: "POST /charges".into(),
        fingerprint: new.fingerprint,
        is_same: &|record: &Record| new.matches(record),
        own_key: None,
        keep: secs(10_000),
        too_old: old,
        want,
    };
    review(found, &row)
}

const CANCEL: Want = Want::Close(Closure::Cancelled);

#[test]
fn a_refusal_closes_the_record_only_for_the_last_holder_without_doubt() {
    let (contract, (alone, holder)) = (keyed(), opened(&charge()));
    let shared = alone.after(|found| claim(found, &run(&contract), &charge()));
    let refused = Release { refusal: Some(answer()), ..Release::unsent(holder, None) };
    let in_doubt = Release { in_doubt: true, ..refused.clone() };

    assert_eq!(closure(&alone.after(|it| release(it, &refused))), Some(Closure::Refused));
    assert!(alone.after(|it| release(it, &in_doubt)).record().is_open());
    assert!(shared.after(|it| release(it, &refused)).record().is_open());
}

#[test]
fn nothing_takes_over_a_closed_name() {
    let (contract, closed) = (keyed(), written(reviewed(None, "1", CANCEL, false)).0);
    let claimed =
        |body| left(claim(Some(&closed), &run(&contract), &call(&contract, Method::POST, body)));
    assert!(matches!(claimed("1"), Admission::Settled));
    assert!(matches!(claimed("2"), Admission::Denied(ErrorKind::Mismatch, NotApplied)));
    assert_eq!(left(forget(Some(&closed))).unwrap_err().0, JournalErrorKind::WrongState);
    assert_eq!(closure(&closed.after(erase)), Some(Closure::Cancelled));
}

#[test]
fn a_rejection_is_closed_before_it_ends_a_row_unless_another_request_may_still_go() {
    let (contract, rejected) = (keyed(), settled(&charge(), NotApplied));
    let worker = Claimant { role: Role::Worker, ..run(&contract) };
    for closed in [
        rejected.after(|found| claim(found, &worker, &charge())),
        rejected.after(|found| reviewed(found, "1", Want::Send, false)),
        rejected.after(|found| reviewed(found, "2", CANCEL, false)),
        rejected.after(close_if_rejected),
    ] {
        assert_eq!(closure(&closed), Some(Closure::Rejected));
        assert_eq!(closed.entry.payload, answer().body);
    }
    assert_eq!(left(reviewed(Some(&rejected), "2", Want::Send, false)), Standing::Free);
}

#[test]
fn an_open_or_applied_record_is_never_closed() {
    let (open, applied) = (opened(&charge()).0, settled(&charge(), Applied));
    let open = open.after(|it| reviewed(it, "1", CANCEL, false));
    assert_eq!(left(reviewed(Some(&open), "1", CANCEL, false)), Standing::Open);
    assert_eq!(left(reviewed(Some(&applied), "1", CANCEL, false)), Standing::Ended);
    let cancelled = [None, Some(&open), Some(&applied)].map(|it| left(close_if_rejected(it)));
    assert_eq!(cancelled, [Unknown, Unknown, Applied]);
}

#[test]
fn only_a_person_ends_a_row_that_is_too_old_to_have_a_record() {
    for want in [Want::Send, CANCEL, Want::Close(Closure::Expired)] {
        assert_eq!(left(reviewed(None, "1", want, true)), Standing::TooOld);
    }
    for (finding, outcome) in
        [(Finding::applied("a"), Applied), (Finding::not_applied("b"), NotApplied)]
    {
        let (found, standing) = written(reviewed(None, "1", Want::Resolve(&finding), true));
        assert_eq!((found.record().outcome(), standing), (outcome, Standing::Ended));
    }
}

#[test]
fn a_row_keeps_its_record_for_as_long_as_it_was_promised() {
    for found in [opened(&charge()).0, settled(&charge(), Applied), settled(&charge(), NotApplied)]
    {
        let brief = Snapshot { entry: found.entry.revised(|it| it.keep = secs(1)), ..found };
        assert_eq!(
            brief.after(|it| reviewed(it, "1", Want::Send, false)).record().keep,
            secs(10_000)
        );
    }
}

#[test]
fn a_record_that_was_settled_long_ago_outlasts_a_row_that_relies_on_it() {
    for outcome in [Applied, NotApplied] {
        let fresh = settled(&charge(), outcome);
        let reviewed = fresh.aged(secs(9000)).after(|it| reviewed(it, "1", Want::Send, false));
        assert_eq!(reviewed.record().keep, secs(19_000));
    }
}

#[test]
fn a_pass_cannot_call_a_rows_request_not_applied() {
    let (found, holder) = opened(&charge());
    let owed = found.after(|it| reviewed(it, "1", Want::Send, false));
    let resuming = Release { is_resuming: true, ..Release::unsent(holder, None) };
    assert!(matches!(release(Some(&found), &resuming), Step::Delete(Released::Last)));
    assert!(matches!(release(Some(&owed), &resuming), Step::Delete(Released::Unproven)));
}
