//! What the journal makes of a row of the outbox.

use http::Method;

use super::fixtures::*;
use crate::JournalErrorKind::{Changed, WrongState};
use crate::Outcome::{Applied, NotApplied};
use crate::operation::rules::*;
use crate::operation::{Closure, FirstKey, Snapshot, Stuck};

fn ours() -> NewRecord {
    queued(charge())
}

fn another() -> NewRecord {
    queued(call(&keyed(), Method::POST, "2"))
}

#[test]
fn a_paused_row_can_be_cancelled_but_does_not_expire() {
    let (new, waiting) = (ours(), opened(&ours()).0.freed());
    let close = |found: &Snapshot, why| review(Some(found), &row(&new), Some(why));
    assert!(written(close(&waiting, Closure::Expired)).0.record().is_final());
    assert!(written(close(&waiting.paused(), Closure::Cancelled)).0.record().is_final());
    left(close(&waiting.paused(), Closure::Expired));
}

#[test]
fn another_requests_rejection_ends_a_row_only_if_they_have_one_key() {
    let (new, rejected) = (another(), settled(&ours(), NotApplied));
    let with_key = |own_key| review(Some(&rejected), &QueuedRequest { own_key, ..row(&new) }, None);
    assert!(written(with_key(rejected.record().key.as_deref())).0.record().is_final());
    left(with_key(Some("another key")));
    left(with_key(None));
}

#[test]
fn a_row_is_tied_to_its_record_unless_that_is_paused() {
    let (new, open) = (ours(), opened(&charge()).0);
    assert!(open.after(|it| review(it, &row(&new), None)).record().is_queued());
    left(review(Some(&open.paused()), &row(&new), None));
}

#[test]
fn a_row_extends_how_long_its_answer_is_kept_unless_that_has_gone() {
    let (new, applied) = (ours(), settled(&ours(), Applied));
    let longer = QueuedRequest { keep: secs(20_000), ..row(&new) };
    assert_eq!(applied.after(|it| review(it, &longer, None)).record().keep, secs(20_000));
    left(review(Some(&applied.pruned()), &longer, None));
}

#[test]
fn a_row_that_may_have_been_sent_puts_its_name_in_doubt() {
    let contract = keyed();
    let account = |found: Option<&Snapshot>, new: &_| account_for(found, &run(&contract), new);
    let open = opened(&ours()).0;
    let joined = written(account(Some(&open), &ours())).0;
    assert_eq!((joined.generation(), joined.holders().len()), (open.generation(), 2));

    let rejected = settled(&ours(), NotApplied);
    for found in [None, Some(&open), Some(&rejected)] {
        assert_eq!(written(account(found, &ours())).0.open().stuck, Some(Stuck::Unaccounted));
    }
    // A random key that is drawn now is not the one that was sent.
    assert_eq!(written(account(None, &ours())).0.record().key, None);
    let given = NewRecord { key_kind: KeyKind::Given, ..ours() };
    assert_eq!(written(account(None, &given)).0.record().key, given.key);

    let of_format_1 = open.with(|record| record.comparison = None);
    assert!(left(account(Some(&of_format_1), &ours())));
}

#[test]
fn a_finding_needs_a_revision_only_if_the_row_has_an_open_record() {
    let (new, seen, absent) = (ours(), Finding::applied("seen"), Finding::not_applied("absent"));
    assert_eq!(written(resolve_row(None, &row(&new), None, &seen)).0.record().outcome(), Applied);
    let free = written(resolve_row(None, &row(&new), None, &absent)).0;
    assert!(free.record().is_free() && free.record().first_key == FirstKey::Spent);

    let open = opened(&new).0;
    let refusal = |new, read| left(resolve_row(Some(&open), &row(new), read, &seen)).unwrap_err().0;
    let (other, read) = (another(), shown(&open));
    assert_eq!([refusal(&new, None), refusal(&other, Some(read))], [Changed, WrongState]);
}

#[test]
fn a_row_can_be_paused_whatever_record_its_name_has() {
    let (new, open) = (ours(), opened(&charge()).0);
    for found in [None, Some(&open), Some(&open.freed()), Some(&opened(&new).0.freed())] {
        assert_eq!(left(set_row_paused(found, &row(&new), false)), Ok(()));
        let after = written(set_row_paused(found, &row(&new), true)).0;
        assert!(after.record().is_paused());
        assert_eq!(after.record().is_open(), found.is_some_and(|it| it.record().is_open()));
        assert_eq!(left(set_row_paused(Some(&after), &row(&new), true)), Ok(()));
    }
}

#[test]
fn what_is_done_to_a_row_finds_a_record_for_its_history() {
    let (new, open) = (ours(), opened(&charge()).0);
    let tombstone = settled(&new, Applied).pruned();
    for found in [&open, &opened(&new).0.freed()] {
        assert_eq!(found.after(touch).record().revision, found.record().revision);
    }
    left(touch(Some(&open.freed())));
    left(touch(Some(&tombstone)));

    let tied = |found| tie(found, &row(&new), secs(50_000));
    for found in [None, Some(&open)] {
        let after = written(tied(found)).0;
        assert_eq!(
            (after.record().keep, after.record().is_open()),
            (secs(50_000), found.is_some())
        );
    }
    left(tied(Some(&tombstone)));
}
