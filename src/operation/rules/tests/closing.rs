//! Closed records, and what ends a row of the outbox.

use http::Method;

use super::fixtures::*;
use crate::Outcome::{Applied, NotApplied, Unknown};
use crate::operation::rules::*;
use crate::operation::{Closure, FirstKey, Snapshot, State, Step, Stuck};
use crate::{ErrorKind, JournalErrorKind};

fn closure(found: &Snapshot) -> Option<Closure> {
    let State::Closed(settled) = &found.record().state else { return None };
    settled.closure
}

fn with_row<T>(body: &'static str, rule: impl FnOnce(&QueuedRequest) -> T) -> T {
    rule(&row(&queued(call(&keyed(), Method::POST, body))))
}

fn reviewed(found: Option<&Snapshot>, body: &'static str, close: Option<Closure>) -> Step<()> {
    with_row(body, |row| review(found, row, close))
}

const CANCEL: Option<Closure> = Some(Closure::Cancelled);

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
    let (contract, closed) = (keyed(), written(reviewed(None, "1", CANCEL)).0);
    let claimed =
        |body| left(claim(Some(&closed), &run(&contract), &call(&contract, Method::POST, body)));
    assert!(matches!(claimed("1"), Admission::Settled));
    assert!(matches!(claimed("2"), Admission::Denied(ErrorKind::Mismatch, NotApplied)));
    assert_eq!(left(forget(Some(&closed))).unwrap_err().0, JournalErrorKind::WrongState);
    assert_eq!(
        closure(&closed.after(|it| erase(it, &Default::default()))),
        Some(Closure::Cancelled)
    );
}

#[test]
fn a_rejection_is_closed_before_it_ends_a_row_unless_another_request_may_still_go() {
    let (contract, rejected) = (keyed(), settled(&charge(), NotApplied));
    let worker = Claimant { role: Role::Worker, ..run(&contract) };
    for closed in [
        rejected.after(|found| claim(found, &worker, &charge())),
        rejected.after(|found| reviewed(found, "1", None)),
        rejected.after(|found| reviewed(found, "2", CANCEL)),
        rejected.after(close_if_rejected),
    ] {
        assert_eq!(closure(&closed), Some(Closure::Rejected));
        assert_eq!(closed.entry.payload, answer().body);
    }
    left(reviewed(Some(&rejected), "2", None));
}

#[test]
fn an_open_or_applied_record_is_never_closed() {
    let (open, applied) = (opened(&charge()).0, settled(&charge(), Applied));
    for (found, outcome) in [(open, Unknown), (applied, Applied)] {
        let tied = found.after(|it| reviewed(it, "1", CANCEL));
        assert_eq!(ending_by_name(tied.record()), outcome);
        left(reviewed(Some(&tied), "1", CANCEL));
        left(close_if_rejected(Some(&tied)));
    }
    left(close_if_rejected(None));
}

#[test]
fn a_name_speaks_for_its_rows_only_if_all_were_of_its_request() {
    let applied = settled(&charge(), Applied);
    let tied = applied.after(|it| reviewed(it, "1", None));
    let contested = tied.after(|it| reviewed(it, "2", None));
    assert_eq!(
        [applied, tied, contested].map(|it| ending_by_name(it.record())),
        [Unknown, Applied, Unknown]
    );
}

#[test]
fn only_a_finding_ends_a_row_that_the_journal_cannot_account_for() {
    let (contract, row) = (keyed(), queued(charge()));
    let worker = Claimant { role: Role::Worker, ..run(&contract) };
    let (fresh, true) = written(account_for(None, &worker, &row)) else {
        panic!("it is not accounted for")
    };
    let joined = opened(&charge()).0.after(|it| account_for(it, &worker, &row));
    for found in [fresh, joined] {
        assert_eq!(found.open().stuck, Some(Stuck::Unaccounted));
        assert!(left(account_for(Some(&found), &worker, &row)));
        for run in [&worker, &run(&contract)] {
            assert!(matches!(
                left(claim(Some(&found), run, &row)),
                Admission::Blocked(Obstacle::Unaccounted)
            ));
        }
        left(retry(Some(&found)));
        for finding in [Finding::applied("a"), Finding::not_applied("b")] {
            let resolved = found
                .aged(secs(400))
                .after(|it| with_row("1", |row| resolve_row(it, row, None, &finding)));
            assert_eq!(resolved.record().outcome(), finding.outcome);
        }
    }
    assert!(left(account_for(Some(&settled(&charge(), Applied)), &worker, &row)));
    let other = opened(&call(&contract, Method::POST, "2")).0;
    assert!(!left(account_for(Some(&other), &worker, &row)));
}

#[test]
fn a_row_that_the_journal_cannot_account_for_is_not_cancelled() {
    let cancel = |found: Option<&Snapshot>| {
        with_row("1", |row| {
            review(
                found,
                &QueuedRequest { unaccounted: true, route: row.route.clone(), ..*row },
                CANCEL,
            )
        })
    };
    left(cancel(None));
    left(cancel(Some(&settled(&charge(), NotApplied))));
    assert_eq!(ending_by_name(settled(&charge(), Applied).after(cancel).record()), Applied);
}

#[test]
fn a_pause_holds_before_the_first_try_and_through_a_release() {
    let (contract, row) = (keyed(), queued(charge()));
    let worker = Claimant { role: Role::Worker, ..run(&contract) };
    let untried = written(with_row("1", |row| set_row_paused(None, row, true))).0;
    let (found, holder) = opened(&row);
    let released = found.paused().after(|it| release(it, &Release::unsent(holder, None)));
    for paused in [untried, released] {
        assert!(matches!(
            left(claim(Some(&paused), &worker, &row)),
            Admission::Blocked(Obstacle::Paused)
        ));
        left(reviewed(Some(&paused), "1", Some(Closure::Expired)));
        admitted(claim(Some(&paused.after(|it| set_paused(it, false))), &worker, &row));
    }
}

#[test]
fn a_row_keeps_its_record_for_as_long_as_it_was_promised() {
    for found in [opened(&charge()).0, settled(&charge(), Applied), settled(&charge(), NotApplied)]
    {
        let brief = found.with(|it| it.keep = secs(1));
        assert_eq!(brief.after(|it| reviewed(it, "1", None)).record().keep, secs(10_000));
    }
}

#[test]
fn pruning_leaves_an_applied_or_closed_name_and_lets_a_rejection_lapse() {
    let (contract, closed) = (keyed(), written(reviewed(None, "1", CANCEL)).0);
    for found in [settled(&charge(), Applied), closed] {
        let pruned = found.pruned();
        assert!(pruned.record().is_tombstone() && pruned.entry.payload.is_empty());
        assert_eq!(pruned.record().outcome(), found.record().outcome());
        assert!(matches!(
            left(claim(Some(&pruned), &run(&contract), &charge())),
            Admission::Settled
        ));
    }
    assert!(settled(&charge(), NotApplied).entry.pruned().is_none());
    assert!(settled(&charge(), Applied).unnamed().entry.pruned().is_none());
}

#[test]
fn a_pass_cannot_call_a_rows_request_not_applied() {
    let (found, holder) = opened(&charge());
    let tied = found.after(|it| reviewed(it, "1", None));
    let resuming = Release { is_resuming: true, ..Release::unsent(holder, None) };
    assert!(matches!(release(Some(&found), &resuming), Step::Delete(Released::Last)));
    let (freed, released) = written(release(Some(&tied), &resuming));
    assert!(freed.record().is_free() && released == Released::Unproven);
}

#[test]
fn a_row_that_is_paused_between_attempts_keeps_its_derived_key() {
    let (found, holder) = opened(&NewRecord { key_kind: KeyKind::Derived, ..queued(charge()) });
    let throttled = found.after(|it| release(it, &Release::unsent(holder, None)));
    let paused = throttled.after(|it| with_row("1", |row| set_row_paused(it, row, true)));
    assert!(paused.record().is_paused());
    assert!(matches!(paused.record().first_key, FirstKey::InUse(_)));
    assert_eq!(paused.record().key, found.record().key);
}
