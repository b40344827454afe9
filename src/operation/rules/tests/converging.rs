//! The rules that make recovery end: backoff, obstacles, merged holders and look-ups.

use std::time::Duration;

use http::Method;

use super::fixtures::*;
use crate::Contract;
use crate::operation::rules::*;
use crate::operation::{HolderId, Open, Snapshot, Step, Stuck};
use crate::retry::Backoff;

fn left_in_doubt(found: &Snapshot, holder: HolderId, stuck: Option<Stuck>) -> Snapshot {
    let ending = Release { in_doubt: true, stuck, ..Release::unsent(holder, None) };
    found.after(|found| release(found, &ending))
}

fn in_doubt() -> Snapshot {
    let (found, holder) = opened(&charge());
    left_in_doubt(&found, holder, None)
}

fn backed_off(found: &Snapshot, window: Option<Duration>) -> Snapshot {
    let delay = |found: &Snapshot, passes| {
        let (is_own, sendable_for) = (Ok(()), Ok(window.unwrap_or(Duration::MAX)));
        let (quiet_period, retry_after) = (Duration::ZERO, Duration::ZERO);
        let prospects =
            Prospects { is_own, sendable_for, look_up: LookUp::None, quiet_period, retry_after };
        next(Some(found), prospects).delay(Backoff::new(secs(120), secs(3600)).ceiling(passes))
    };
    found.after(|it| back_off(it, found.generation(), delay))
}

fn look(read: &Snapshot, now: &Snapshot, finding: &Finding, is_resuming: bool) -> Step<Looked> {
    let (quiet_period, keep) = (Duration::ZERO, Duration::ZERO);
    record_look(Some(now), &Look { read, finding, quiet_period, keep, is_resuming })
}

#[test]
fn a_record_does_not_grow_with_its_repeats_and_no_old_holder_can_release_it() {
    let (contract, (mut found, first)) = (keyed(), opened(&charge()));
    for age in 61..200 {
        let next = run(&contract);
        found = found.aged(secs(age)).after(|found| claim(found, &next, &charge()));
        found = left_in_doubt(&found, next.holder, None);
        assert_eq!(found.holders().len(), 2);
    }
    assert_eq!(found.open().running_until(), secs(60));
    assert_eq!(left(release(Some(&found), &Release::unsent(first, None))), Released::Unproven);
}

#[test]
fn the_backoff_grows_from_minutes_to_an_hour_and_leaves_a_last_chance() {
    let mut found = in_doubt();
    let until = |found: &Snapshot| found.open().backoff.as_ref().unwrap().until.as_secs();
    assert_eq!(until(&backed_off(&found, Some(secs(30)))), 15);
    for minutes in [2, 4, 8, 16, 32, 60, 60, 60, 60, 60, 60] {
        found = backed_off(&found, None);
        assert_eq!(until(&found), minutes * 60);
    }
}

#[test]
fn only_a_holder_restarts_the_quiet_period() {
    let found = backed_off(&in_doubt().aged(secs(100)), None).aged(secs(150));
    let found = found.paused().aged(secs(200));
    let found = found
        .after(|it| set_paused(it, false))
        .after(|it| adopt(it, ANYONE.owner(), secs(1 << 20)));
    let quiet_in = |found: &Snapshot| {
        crate::operation::rules::quiet::time_until_quiet(found.open(), &found.times, Duration::ZERO)
    };
    assert_eq!(quiet_in(&found), secs(100));

    let contract = keyed();
    let next = run(&contract);
    let joined = found.after(|found| claim(found, &next, &charge())).aged(secs(210));
    assert_eq!(quiet_in(&left_in_doubt(&joined, next.holder, None)), Open::DEFAULT_QUIET_PERIOD);
}

#[test]
fn passes_and_workers_obey_pauses_and_obstacles_and_callers_need_not() {
    let (contract, (found, holder)) = (keyed(), opened(&charge()));
    let stuck = left_in_doubt(&found, holder, Some(Stuck::KeyMismatch));
    let paused = found.after(|found| set_paused(found, true));
    for (found, why) in [(&stuck, Obstacle::KeyMismatch), (&paused, Obstacle::Paused)] {
        let step = |role| claim(Some(found), &Claimant { role, ..run(&contract) }, &charge());
        for role in [Role::Recovery, Role::Worker] {
            assert!(matches!(left(step(role)), Admission::Blocked(kind) if kind == why));
        }
        for role in [Role::Call, Role::Resume] {
            admitted(step(role));
        }
    }
    let worker = Claimant { role: Role::Worker, ..run(&contract) };
    admitted(claim(Some(&stuck.after(retry)), &worker, &charge()));
}

#[test]
fn recovery_gives_up_on_a_record_without_a_limit_after_three_days_of_trying() {
    let mut put = call(&Contract::http(), Method::PUT, "1");
    let headers = &mut std::sync::Arc::make_mut(&mut put.request.head).headers;
    headers.insert("if-match", "\"1\"".parse().unwrap());
    let fresh = opened(&put).0.changed(|open| open.valid_for = Some(Duration::MAX));
    let tried = (0..24).fold(fresh.clone(), |found, _| backed_off(&found, None));
    let at = |found: &Snapshot, hours: u64| {
        let found = found.aged(secs(hours * 3600));
        let window = resumable_for(found.record(), found.open(), &found.times, None);
        obstacle(found.record(), found.open(), &found.times, window)
    };
    assert_eq!(
        [at(&fresh, 72), at(&tried, 71), at(&tried, 72)],
        [None, None, Some(Obstacle::GaveUp)]
    );
}

#[test]
fn not_applied_counts_only_if_the_look_began_after_the_quiet_period() {
    let (found, absent) = (in_doubt(), Finding::not_applied("absent"));
    let (early, late) = (found.aged(secs(299)), found.aged(secs(300)));
    assert_eq!(left(look(&early, &late, &absent, false)), Looked::TooEarly);
    assert!(written(look(&late, &late, &absent, false)).0.record().was_found_not_applied());
    written(look(&early, &early, &Finding::applied("there"), false));
}

#[test]
fn a_finding_is_dropped_if_the_record_has_changed_or_is_a_workers() {
    let (read, absent) = (in_doubt().aged(secs(300)), Finding::not_applied("absent"));
    for finding in [&absent, &Finding::applied("there")] {
        let changed = read.changed(|_| {});
        assert_eq!(left(look(&read, &changed, finding, false)), Looked::Ignored);
    }
    let queued = read.changed(|open| open.queued = true);
    let by_pass = look(&queued, &queued, &absent, true);
    assert_eq!(left(by_pass), Looked::Ignored);
    assert_eq!(written(look(&read, &read, &absent, true)).1, Looked::Recorded);
}
