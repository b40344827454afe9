use std::time::Duration;

use http::Method;

use super::fixtures::*;
use crate::Outcome::{self, Applied, NotApplied};
use crate::operation::rules::*;
use crate::operation::{
    Closure, Event, Generation, HolderId, RecordId, Revision, Snapshot, State, Step,
};
use crate::types::digest::Digest;
use crate::types::response::CallReport;
use crate::{ErrorKind, JournalErrorKind, Verdict};

fn resolve(now: Option<&Snapshot>, read: Revision, finding: &Finding) -> Step<Result<(), Refusal>> {
    super::super::resolve(now, read, finding, Duration::ZERO)
}

fn under(credential: Digest) -> Identity {
    Identity { bound_to: Some(credential), own_token: None, all_from_callback: false }
}

/// A record and its two holders.
fn shared() -> (Snapshot, HolderId, HolderId) {
    let (contract, (found, first)) = (keyed(), opened(&charge()));
    let second = run(&contract);
    (admitted(claim(Some(&found), &second, &charge())).0, first, second.holder)
}

fn without_doubt(found: &Snapshot, token: HolderId) -> Release {
    Release::unsent(token, Some(found.generation()))
}

fn digest(generation: i64, pairs: &[(&'static str, &str)], query: &[(&str, &str)]) -> Digest {
    let query: Vec<_> = query.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Secrets { headers: &headers(pairs), query: &query }
        .digest(Generation(generation), &charge().request.head)
}

fn absent() -> Finding {
    Finding::not_applied("not in the dashboard")
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(step: Step<Result<T, Refusal>>) -> JournalErrorKind {
    left(step).unwrap_err().0
}

#[test]
fn settling_puts_the_answer_in_place_of_the_request() {
    for (outcome, verdict) in [(Applied, Verdict::Applied), (NotApplied, Verdict::Rejected)] {
        let call = charge();
        let found = settled(&call, outcome);
        let response = found.entry.response(CallReport::default()).unwrap();
        assert_eq!((response.outcome, response.verdict), (outcome, verdict));
        assert!(response.replayed && response.bytes() == "receipt");
        assert_eq!((&found.record().key, found.record().revision.count), (&call.key, 1));
    }
}

#[test]
fn no_answer_is_kept_for_an_unnamed_call_or_against_a_runs_wish() {
    let (found, _) = opened(&charge());
    for found in [found.unnamed(), found.changed(|open| open.store_answer = false)] {
        let (found, ()) =
            written(settle(Some(&found), found.generation(), Settlement::Applied, || {
                Some(answer())
            }));
        assert!(found.entry.response(CallReport::default()).is_none());
        assert!(found.entry.payload.is_empty() && found.record().outcome() == Applied);
    }
}

#[test]
fn the_first_settle_wins_and_a_late_write_touches_no_other_generation() {
    let (found, _, second) = shared();
    let (rejected, ()) =
        written(settle(Some(&found), found.generation(), Settlement::Rejected, || None));
    for now in [None, Some(rejected), Some(opened(&charge()).0)] {
        left(settle(now.as_ref(), found.generation(), Settlement::Applied, || None));
        left(release(now.as_ref(), &without_doubt(&found, second)));
        let bound = bind(now.as_ref(), second, under(digest(1, &[], &[])), NotApplied);
        assert_eq!(left(bound), Err(ErrorKind::OtherRun));
    }
}

#[test]
fn only_the_last_holder_to_release_deletes_the_record() {
    let (found, first, second) = shared();
    let (found, released) = written(release(Some(&found), &without_doubt(&found, first)));
    assert_eq!((released, found.holders()), (Released::Unproven, vec![(second, 60)]));
    assert_eq!(left(release(Some(&found), &without_doubt(&found, first))), Released::Unproven);
    let last = release(Some(&found), &without_doubt(&found, second));
    assert!(matches!(last, Step::Delete(Released::Last)));
}

#[test]
fn a_run_in_doubt_stays_a_holder_but_is_no_longer_running() {
    let doubting = |found: &Snapshot, token| {
        let ending = Release { in_doubt: true, ..without_doubt(found, token) };
        let (found, released) = written(release(Some(found), &ending));
        assert_eq!(released, Released::Unproven);
        found.holders()
    };
    let (alone, holder) = opened(&charge());
    assert_eq!(doubting(&alone, holder), [(holder, 0)]);
    let (found, first, second) = shared();
    assert_eq!(doubting(&found, first), [(first, 0), (second, 60)]);
}

#[test]
fn what_was_last_heard_stays_until_a_run_hears_more() {
    let (mut found, holder) = opened(&charge());
    for (status, kept) in [(Some(502), 502), (None, 502), (Some(503), 503)] {
        let event = |status| serde_json::json!({ "at": 0, "what": "attempt", "status": status });
        let attempts: Vec<Event> =
            Vec::from_iter(status.map(|it| serde_json::from_value(event(it)).unwrap()));
        let ending = Release { in_doubt: true, attempts, ..without_doubt(&found, holder) };
        found = written(release(Some(&found), &ending)).0;
        assert_eq!(found.open().last_heard.as_ref().unwrap().status, Some(kept));
    }
}

#[test]
fn a_releasing_run_takes_the_answer_of_its_own_generation_only() {
    let (found, _, second) = shared();
    let (applied, ()) =
        written(settle(Some(&found), found.generation(), Settlement::Applied, || None));
    let ending = without_doubt(&found, second);
    assert_eq!(left(release(Some(&applied), &ending)), Released::Settled);
    assert_eq!(left(release(Some(&settled(&charge(), Applied)), &ending)), Released::Unproven);
    assert_eq!(left(release(None, &ending)), Released::Unproven);
    let unacknowledged = Release { claimed: None, ..ending };
    assert_eq!(left(release(Some(&applied), &unacknowledged)), Released::Unproven);
}

/// It is in users' journals.
#[test]
fn the_digest_of_a_credential_never_changes() {
    let digest = digest(7, &[("cookie", "a=b"), ("authorization", "Bearer 1")], &[("token", "t")]);
    let stored = "ee19f51221d1c1b8b16c27149b12b94df2ad6bf39a3421455e49539308c6042a";
    assert_eq!(hex::encode(digest.0), stored);
}

#[test]
fn a_credential_may_change_only_while_nothing_can_have_happened() {
    let (old, new) = (digest(1, &[("cookie", "1")], &[]), digest(1, &[("cookie", "2")], &[]));
    let bound = |found: &Snapshot, holder, credential, known| {
        let (found, allowed) = written(bind(Some(found), holder, under(credential), known));
        assert!(allowed.is_ok() && found.open().bound_to == Some(credential));
        found
    };
    let (alone, holder) = opened(&charge());
    let alone = bound(&alone, holder, old, NotApplied);
    bound(&alone, holder, new, NotApplied);
    assert_eq!(left(bind(Some(&alone), holder, under(old), Outcome::Unknown)), Ok(()));
    assert_eq!(
        left(bind(Some(&alone), holder, under(new), Outcome::Unknown)),
        Err(ErrorKind::CredentialChanged)
    );

    let (found, first, second) = shared();
    let found = bound(&found, first, old, NotApplied);
    assert_eq!(left(bind(Some(&found), second, under(old), NotApplied)), Ok(()));
    assert_eq!(
        left(bind(Some(&found), second, under(new), NotApplied)),
        Err(ErrorKind::CredentialChanged)
    );
}

#[test]
fn a_finding_needs_an_open_record_that_is_as_it_was_read() {
    let (found, _) = opened(&charge());
    let (changed, done) = (found.changed(|_| {}), settled(&charge(), NotApplied));
    for finding in [absent(), Finding::applied("seen")] {
        let refused = |now, read| refusal(resolve(now, shown(read), &finding));
        assert_eq!(refused(None, &found), JournalErrorKind::NotFound);
        assert_eq!(refused(Some(&changed), &found), JournalErrorKind::Changed);
        assert_eq!(refused(Some(&done), &done), JournalErrorKind::WrongState);
    }
}

#[test]
fn applied_is_recorded_at_once_with_its_note_and_answer() {
    let (found, _) = opened(&charge());
    let finding = Finding::applied_with("seen", http::Response::new("copied"));
    let (found, result) = written(resolve(Some(&found), shown(&found), &finding));
    assert!(result.is_ok() && found.record().outcome() == Applied);
    assert_eq!(found.record().settled().unwrap().note.as_deref(), Some("seen"));
    assert_eq!(found.entry.response(CallReport::default()).unwrap().bytes(), "copied");
}

#[test]
fn not_applied_waits_for_five_minutes_after_the_last_holder() {
    let found = shared().0.changed(|open| open.holders[0].until = secs(100));
    let at = |age| {
        let found = found.aged(secs(age));
        resolve(Some(&found), shown(&found), &absent())
    };
    let (kind, why) = left(at(399)).unwrap_err();
    assert!(kind == JournalErrorKind::TooEarly && why.ends_with("in 2s"), "{kind:?}: {why}");
    assert!(written(at(400)).0.record().is_free());
}

#[test]
fn not_applied_waits_for_five_minutes_after_a_run_has_ended_in_doubt() {
    let (found, holder) = opened(&charge());
    let ending = Release { in_doubt: true, ..without_doubt(&found, holder) };
    let mut found = written(release(Some(&found), &ending)).0;
    found.times.updated = found.aged(secs(40)).times.now;
    let (early, late) = (found.aged(secs(339)), found.aged(secs(340)));
    let refused = refusal(resolve(Some(&early), shown(&early), &absent()));
    assert_eq!(refused, JournalErrorKind::TooEarly);
    assert!(written(resolve(Some(&late), shown(&late), &absent())).0.record().is_free());
}

#[test]
fn what_was_found_while_a_request_could_arrive_is_refused_afterwards_too() {
    let (found, _) = opened(&charge());
    let (early, late) = (found.aged(secs(359)), found.aged(secs(360)));
    assert_eq!(shown(&late), found.record().revision);
    let read = shown(&early).to_string().parse().unwrap();
    assert_eq!(refusal(resolve(Some(&early), read, &absent())), JournalErrorKind::TooEarly);
    assert_eq!(refusal(resolve(Some(&late), read, &absent())), JournalErrorKind::Changed);
}

#[test]
fn only_a_rejection_can_be_forgotten() {
    assert_eq!(left(forget(None)), Ok(false));
    assert!(matches!(forget(Some(&settled(&charge(), NotApplied))), Step::Delete(Ok(true))));
    for found in [opened(&charge()).0, settled(&charge(), Applied)] {
        assert_eq!(refusal(forget(Some(&found))), JournalErrorKind::WrongState);
    }
}

#[test]
fn erasing_wipes_the_content_and_keeps_what_stops_a_second_effect() {
    assert!(!left(erase(None, &Default::default())));
    for found in [opened(&charge()).0, settled(&charge(), Applied), settled(&charge(), NotApplied)]
    {
        let (erased, existed) = written(erase(Some(&found), &Default::default()));
        let (old, new) = (found.record(), erased.record());
        assert!(existed && erased.entry.payload.is_empty() && new.route.is_none());
        assert!(new.open().is_none_or(|new| new.request.is_none() && !new.store_answer));
        assert!(new.settled().is_none_or(|new| new.answer.is_none()));
        assert_eq!((new.outcome(), &new.key), (old.outcome(), &old.key));
        assert!(new.fingerprint.matches(&old.fingerprint));
    }
}

#[test]
fn a_repeat_overrides_the_callbacks_token_exactly_if_the_first_request_did() {
    use OwnToken::*;
    let with = |own| Identity { bound_to: None, own_token: Some(own), all_from_callback: false };
    let (plain, holder) = opened(&charge());
    let overriding = plain.after(|found| bind(found, holder, with(Overrides), NotApplied));
    let changed = Err(ErrorKind::CredentialChanged);
    for (found, own, allowed) in [
        (&plain, Unopposed, Ok(())),
        (&plain, Same, Ok(())),
        (&plain, Overrides, changed),
        (&overriding, Unopposed, changed),
        (&overriding, Same, Ok(())),
        (&overriding, Overrides, Ok(())),
    ] {
        assert_eq!(
            left(bind(Some(found), holder, with(own), Outcome::Unknown)),
            allowed,
            "{own:?}"
        );
    }
}

#[test]
fn a_header_that_the_record_holds_is_not_one_of_its_secrets() {
    assert_eq!(digest(1, &[("content-type", "application/json")], &[]), digest(1, &[], &[]));
    assert_ne!(digest(1, &[("content-type", "text/plain")], &[]), digest(1, &[], &[]));
}

#[test]
fn secrets_that_all_came_from_the_callback_are_forgotten_while_nothing_has_happened() {
    let (found, holder) = opened(&NewRecord { has_own_secrets: true, ..charge() });
    let bound = |all_from_callback, known| {
        let identity = Identity { bound_to: None, own_token: None, all_from_callback };
        bind(Some(&found), holder, identity, known)
    };
    assert_eq!(written(bound(true, NotApplied)).0.open().own_secrets, None);
    assert_eq!([left(bound(true, Outcome::Unknown)), left(bound(false, NotApplied))], [Ok(()); 2]);
}

#[test]
fn a_late_copy_is_awaited_only_for_a_write_without_a_key_that_may_have_been_sent_twice() {
    let contract = crate::Contract::http();
    let put = call(&contract, Method::PUT, "1");
    let alone = opened(&put).0;
    let twice = alone.after(|it| claim(it, &run(&contract), &put));
    for (found, how, wait) in [
        (&alone, Settlement::Applied, 0),
        (&alone, Settlement::AppliedAfterDoubt, 260),
        (&twice, Settlement::Applied, 260),
        (&shared().0, Settlement::AppliedAfterDoubt, 0),
    ] {
        let applied = found.after(|it| settle(it, found.generation(), how, || None));
        assert_eq!(strays_for(&applied.aged(secs(100))), secs(wait), "{how:?}");
    }
}

#[test]
fn a_stored_refusal_is_recalled_as_one_under_its_name_and_key() {
    let found = opened(&charge()).0;
    let closed =
        found.entry.settled(Some(answer()), |it| State::Closed(it.closed_as(Closure::Refused)));
    let id = RecordId { origin: "o".into(), scope: "".into(), name: "charge/1".into() };
    let response = closed.response(closed.record.report(&id)).unwrap();
    assert_eq!(response.verdict, Verdict::Refused);
    assert_eq!(
        (response.call.operation, response.call.key),
        (Some(id.name), found.record().key.clone())
    );
}

#[test]
fn a_finding_keeps_no_cookie() {
    let answer = http::Response::builder().header("set-cookie", "id=1").header("etag", "1");
    let finding = Finding::applied_with("seen", answer.body("").unwrap());
    assert_eq!(finding.answer.unwrap().headers.keys().collect::<Vec<_>>(), ["etag"]);
}
