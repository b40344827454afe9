//! What is left of a record that is erased, freed or pruned.

use super::fixtures::*;
use crate::Outcome::{Applied, NotApplied};
use crate::operation::rules::*;
use crate::operation::{Author, Event, EventKind, FirstKey, Snapshot, Timestamp};
use crate::{JournalErrorKind, Obstacle};

fn erased(found: &Snapshot) -> Snapshot {
    found.after(|it| erase(it, &Author::default()))
}

fn noting(found: &Snapshot, kinds: &[EventKind]) -> Snapshot {
    found.with(|record| record.note(kinds.iter().map(|&kind| Event::new(kind, Timestamp(0)))))
}

fn kinds(found: &Snapshot) -> Vec<EventKind> {
    found.record().history.iter().map(Event::kind).collect()
}

#[test]
fn an_erased_record_keeps_only_its_erasure_and_later_decisions() {
    use EventKind::{Attempt, Erased, LookUp, Paused};
    let whole = noting(&opened(&charge()).0, &[Attempt, Paused]);
    let found = erased(&erased(&whole));
    assert!(found.record().is_erased() && !whole.record().is_erased());
    assert_eq!(kinds(&noting(&found, &[Attempt, LookUp, Paused])), [Erased, Paused]);

    let tombstone = noting(&settled(&charge(), Applied).pruned(), &[Attempt, Paused]);
    assert!(kinds(&tombstone).is_empty() && !tombstone.record().is_erased());
}

#[test]
fn a_tombstone_keeps_no_key_route_or_history() {
    let derived = NewRecord { key_kind: KeyKind::Derived, ..charge() };
    let tombstone = noting(&settled(&derived, Applied), &[EventKind::Attempt]).pruned();
    let record = tombstone.record();
    assert!(record.key.is_none() && record.route.is_none() && record.history.is_empty());
    assert_eq!((record.first_key, record.keep), (FirstKey::Spent, secs(0)));
}

#[test]
fn erasing_takes_a_persons_note() {
    let open = opened(&charge()).0;
    let found = open.after(|it| resolve(it, shown(&open), &Finding::applied("card 4242"), secs(0)));
    let note = |found: &Snapshot| found.record().settled().unwrap().note.clone();
    assert_eq!([note(&found), note(&erased(&found))], [Some("card 4242".into()), None]);
}

#[test]
fn a_row_that_is_erased_between_two_attempts_is_not_sent_again() {
    let (contract, new) = (keyed(), queued(charge()));
    let (open, worker) = (opened(&new).0, Claimant { role: Role::Worker, ..run(&contract) });
    let withdrawn = erased(&open.freed());
    assert!(withdrawn.record().is_withdrawn());
    let admission = left(claim(Some(&withdrawn), &worker, &new));
    assert!(matches!(admission, Admission::Blocked(Obstacle::RequestNotStored)));

    let tombstone = withdrawn.with(|record| record.pruned = true);
    for found in [erased(&open), open.freed(), erased(&opened(&charge()).0.freed()), tombstone] {
        assert!(!found.record().is_withdrawn());
    }
}

#[test]
fn only_the_final_record_of_a_plain_call_rules_out_a_row() {
    let applied = settled(&charge(), Applied);
    assert!(applied.record().rules_out_a_row());
    for found in [
        opened(&charge()).0,
        settled(&charge(), NotApplied),
        settled(&queued(charge()), Applied),
        applied.with(|record| record.contested = true),
        applied.with(|record| record.comparison = None),
    ] {
        assert!(!found.record().rules_out_a_row());
    }
}

#[test]
fn an_open_name_cannot_be_freed() {
    let refusal = left(free(Some(&opened(&charge()).0))).unwrap_err();
    assert_eq!(refusal.0, JournalErrorKind::WrongState);
}
