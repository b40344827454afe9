//! What comes next for an operation that nobody waits for.

use std::time::Duration;

use super::fixtures::*;
use crate::Outcome::Applied;
use crate::operation::Snapshot;
use crate::operation::rules::*;

const WANTED: Duration = secs(3600);

fn prospects(sendable_for: Result<Duration, Obstacle>) -> Prospects {
    let (quiet_period, retry_after) = (Duration::ZERO, Duration::ZERO);
    Prospects { is_own: Ok(()), sendable_for, look_up: LookUp::None, quiet_period, retry_after }
}

/// Why it is blocked, if it is, and the whole seconds until its next step.
fn decided(found: Option<&Snapshot>, prospects: Prospects) -> (Option<Obstacle>, u64) {
    let next = next(found, prospects);
    assert_ne!(next, Next::Ended);
    (if let Next::Blocked(why, _) = next { Some(why) } else { None }, next.delay(WANTED).as_secs())
}

#[test]
fn only_its_own_applied_or_closed_record_ends_it() {
    let (applied, own) = (settled(&charge(), Applied), prospects(Err(Obstacle::Expired)));
    assert_eq!(next(Some(&applied), own), Next::Ended);
    for why in [Obstacle::Mismatch, Obstacle::OtherAccount] {
        assert_eq!(
            decided(Some(&applied), Prospects { is_own: Err(why), ..own }),
            (Some(why), 3600)
        );
    }
    let other = Prospects { is_own: Err(Obstacle::Mismatch), ..own };
    assert_eq!(decided(Some(&opened(&charge()).0.aged(secs(900))), other), (None, 3600));
    assert_eq!(decided(None, prospects(Ok(secs(100)))), (None, 100));
}

#[test]
fn a_last_chance_outranks_the_backoff_and_retry_after() {
    let found = opened(&charge()).0.aged(secs(100));
    for (left, asked, wait) in [
        (10_000, 0, 3600),
        (1000, 0, 500),
        (1000, 700, 700),
        (1000, 5000, 940),
        (100, 5000, 50),
        (2, 0, 1),
        (1, 0, 1),
    ] {
        let prospects = Prospects { retry_after: secs(asked), ..prospects(Ok(secs(left))) };
        assert_eq!(decided(Some(&found), prospects), (None, wait), "{left} {asked}");
    }
}

#[test]
fn it_is_blocked_only_once_no_run_is_going_and_the_look_up_has_been_asked() {
    let (found, why) = (opened(&charge()).0, Obstacle::NotRepeatable);
    let at = |age, look_up| {
        decided(Some(&found.aged(secs(age))), Prospects { look_up, ..prospects(Err(why)) })
    };
    assert_eq!(at(20, LookUp::None), (None, 40));
    assert_eq!(at(60, LookUp::None), (Some(why), 3600));
    assert_eq!(at(60, LookUp::Skipped), (None, 3600));
    assert_eq!(at(60, LookUp::Asked), (Some(why), 300));
    assert_eq!(at(360, LookUp::Asked), (Some(why), 3600));
}

#[test]
fn a_free_name_is_tried_again_unless_it_is_paused() {
    let (free, own) = (opened(&queued(charge())).0.freed(), prospects(Ok(secs(100))));
    for is_own in [Ok(()), Err(Obstacle::Mismatch)] {
        assert_eq!(decided(Some(&free), Prospects { is_own, ..own }), (None, 100));
    }
    let paused = free.paused();
    assert_eq!(decided(Some(&paused), own), (Some(Obstacle::Paused), 3600));
}

#[test]
fn a_limit_shortens_the_wait() {
    assert_eq!(Next::within(secs(5)).delay(WANTED), secs(5));
}

#[test]
fn a_pass_backs_off_only_the_open_record_that_it_read() {
    let (open, applied) = (opened(&charge()).0, settled(&charge(), Applied));
    let paused = open.paused();
    for (found, read) in [(&open, &applied), (&applied, &applied), (&paused, &paused)] {
        left(back_off(Some(found), read.generation(), |_, _| WANTED));
    }
}

#[test]
fn retry_after_is_obeyed_for_a_day_at_most() {
    let asked = Prospects { retry_after: secs(1_000_000), ..prospects(Ok(secs(10_000_000))) };
    assert_eq!(decided(None, asked), (None, 86_400));
}
