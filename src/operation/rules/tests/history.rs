//! What a record's history keeps.

use http::StatusCode;

use super::fixtures::*;
use crate::Outcome::{NotApplied, Unknown};
use crate::operation::rules::*;
use crate::operation::{Author, Event, EventKind, LastHeard, Snapshot, Timestamp};
use crate::{Attempt, Fault};

fn event(kind: EventKind, at: i64) -> Event {
    Event::new(kind, Timestamp(at))
}

fn history_of(events: impl IntoIterator<Item = Event>) -> Vec<Event> {
    opened(&charge()).0.with(|record| record.note(events)).record().history.clone()
}

#[test]
fn an_attempt_says_what_came_back() {
    let attempt = Attempt {
        number: 1,
        route: "POST /charges".into(),
        key: None,
        status: Some(StatusCode::OK),
        fault: Some(Fault::Timeout),
        verdict: None,
        duration: secs(3),
        wait: None,
    };
    let event = Event::attempt(Timestamp(0), &attempt, Some("req_1".into()));
    assert_eq!(event.to_string(), "attempt: 200 OK, then timed out");
    assert_eq!((event.duration(), event.request_id()), (Some(secs(3)), Some("req_1")));
    assert_eq!(LastHeard::of(&event).fault(), Some(Fault::Timeout));
}

#[test]
fn a_decision_says_who_made_it_and_why() {
    let by = Author { name: Some("support".into()), note: Some("é".repeat(600).into()) };
    let paused = Event::decision(EventKind::Paused, &by);
    assert_eq!((paused.by(), paused.note()), (Some("support"), Some(&*"é".repeat(500))));

    let resolved = Finding::not_applied("absent").event(&by);
    assert_eq!(resolved.to_string(), "resolved as not applied by support");
    assert_eq!(resolved.note(), Some("absent"));
}

#[test]
fn a_long_history_keeps_its_start_its_end_and_its_decisions_and_counts_the_rest() {
    let kind = |at| if at == 10 { EventKind::Retried } else { EventKind::Attempt };
    let history = history_of((0..50).map(|at| event(kind(at), at)));
    let kept: Vec<_> = history.iter().map(|it| Timestamp::from(it.at()).0).collect();
    assert_eq!(kept, (0..4).chain([10]).chain(23..50).collect::<Vec<_>>());
    let gaps: Vec<_> = history.iter().map(Event::dropped_before).collect();
    assert_eq!((&gaps[3..7], gaps.iter().sum::<u32>()), (&[0, 6, 12, 0][..], 18));
}

#[test]
fn a_look_ups_note_is_kept_only_where_an_answer_would_be() {
    for (store_answer, note) in [(true, Some("card 4242")), (false, None)] {
        let found = opened(&charge()).0.changed(|open| open.store_answer = store_answer);
        let after = found.after(|it| note_look(it, &found, "card 4242"));
        let look = after.record().history.last().unwrap();
        assert_eq!((look.found(), look.note()), (Some(Unknown), note));
        left(note_look(Some(&found.changed(|_| {})), &found, "stale"));
    }
}

#[test]
fn a_name_stays_found_not_applied_until_more_than_its_timing_changes() {
    let open = opened(&charge()).0;
    let is_found = |found: &Snapshot, then| {
        let events = [event(EventKind::Resolved, 0).finding(NotApplied, ""), event(then, 1)];
        found.with(|record| record.note(events)).record().was_found_not_applied()
    };
    assert!(is_found(&open.freed(), EventKind::Retried));
    assert!(!is_found(&open.freed(), EventKind::Attempt));
    assert!(!is_found(&open, EventKind::Retried));
}
