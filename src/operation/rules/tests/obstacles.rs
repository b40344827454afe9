//! Why recovery or a worker leaves an open record alone.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};

use super::fixtures::*;
use crate::operation::identity::{Caller, Comparison};
use crate::operation::rules::*;
use crate::operation::{Snapshot, Stuck};
use crate::types::base::Base;
use crate::{Contract, Error, ErrorKind, Mode, Outcome};

fn resumer(caller: Caller, base: &str) -> Resumer {
    Resumer {
        caller,
        contract: Arc::new(keyed()),
        base: Arc::new(Base::of(base)),
        attempt_timeout: secs(10),
        secrets: HeaderMap::new(),
        unowned: Unowned::default(),
    }
}

fn resumable(found: &Snapshot, by: &Resumer) -> Result<Duration, Obstacle> {
    resumable_for(found.record(), found.open(), &found.times, Some(by))
}

fn obstacle_of(found: &Snapshot, window: Duration) -> Option<Obstacle> {
    obstacle(found.record(), found.open(), &found.times, Ok(window))
}

#[test]
fn recovery_leaves_what_the_app_may_have_redone_or_overwritten() {
    let put = || call(&Contract::http(), Method::PUT, "1");
    let named = opened(&charge()).0;
    for (found, why) in [
        (named.clone(), None),
        (named.unnamed(), Some(Obstacle::Unnamed)),
        (named.changed(|open| open.disposable_name = true), Some(Obstacle::Unnamed)),
        (opened(&put()).0, Some(Obstacle::NoPrecondition)),
        (opened(&queued(put())).0, None),
    ] {
        assert_eq!(obstacle_of(&found, secs(100)), why);
    }
}

#[test]
fn a_name_is_disposable_only_while_every_call_says_so() {
    let disposable = || NewRecord { disposable_name: true, ..charge() };
    let (contract, found) = (keyed(), opened(&disposable()).0);
    for (again, is_disposable) in [(disposable(), true), (charge(), false)] {
        let joined = found.after(|it| claim(it, &run(&contract), &again));
        assert_eq!(joined.open().disposable_name, is_disposable);
    }
}

#[test]
fn recovery_does_not_give_up_on_a_record_that_expires_within_a_year() {
    let (found, year) = (opened(&charge()).0, secs(365 * 24 * 3600));
    let tried = found.changed(|open| open.backoff.get_or_insert_default().passes = 99).aged(year);
    assert_eq!(obstacle_of(&tried, year), None);
    assert_eq!(obstacle_of(&tried, year + secs(1)), Some(Obstacle::GaveUp));
}

#[test]
fn a_secret_base_is_needed_to_resume_and_is_asked_for_before_the_account() {
    let (contract, base) = (keyed(), Base::of("/charges"));
    let found = admitted(claim(None, &Claimant { base: &base, ..run(&contract) }, &charge())).0;
    let stored = found.open().request.as_ref().unwrap();
    assert_eq!(stored.head.url.path(), "/...");
    assert_eq!(stored.head_under(&base).unwrap().url.path(), "/charges");

    for (secret, base, window) in [
        ("anyone", "/charges", Ok(secs(940))),
        ("anyone", "/other", Err(Obstacle::OtherBase)),
        ("other", "/other", Err(Obstacle::OtherBase)),
        ("other", "/charges", Err(Obstacle::OtherAccount)),
    ] {
        assert_eq!(resumable(&found, &resumer(caller(secret, None, None), base)), window);
    }
}

#[test]
fn a_client_whose_mode_is_not_yet_known_goes_by_what_its_last_run_found() {
    let found = made_by(&caller("a", None, Some(Mode::Live)), &charge());
    let by = resumer(new_caller(&[], Comparison::default()), "");
    for (is_unowned, window) in [(true, Err(Obstacle::OtherAccount)), (false, Ok(secs(940)))] {
        by.unowned.set(found.record(), is_unowned);
        assert_eq!(resumable(&found, &by), window);
    }
}

#[test]
fn a_worker_may_send_while_the_key_lasts_and_nothing_is_noted() {
    let window = |it: &Snapshot| sendable_for((it, it.open()), "/charges", &keyed(), secs(10));
    let found = opened(&charge()).0.aged(secs(100));
    assert_eq!(window(&found), Ok(secs(840)));
    assert_eq!(
        window(&found.changed(|it| it.stuck = Some(Stuck::Refused))),
        Err(Obstacle::Refused)
    );
}

#[test]
fn only_a_call_can_repeat_what_brought_its_own_token() {
    let (contract, found) =
        (keyed(), opened(&charge()).0.changed(|it| it.overrides_callback = true));
    let as_a = |role| claim(Some(&found), &Claimant { role, ..run(&contract) }, &charge());
    admitted(as_a(Role::Call));
    assert!(matches!(left(as_a(Role::Worker)), Admission::Blocked(Obstacle::OwnCredentials)));
}

#[test]
fn an_error_has_the_obstacles_words_where_they_say_more_than_its_kind() {
    let error = Error::new(ErrorKind::OtherRun, Outcome::Unknown, Default::default());
    let error = Obstacle::NoPrecondition.explain(error);
    assert_eq!(error.kind(), ErrorKind::NotRepeatable);
    assert!(error.to_string().contains("it could overwrite a newer value"), "{error}");
}

#[test]
fn only_a_run_without_a_request_of_its_own_resumes() {
    use Role::*;
    let resumes = [Call, RememberingCall, Worker, Resume, Recovery].map(Role::resumes);
    assert_eq!(resumes, [false, false, false, true, true]);
}
