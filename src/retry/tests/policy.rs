use std::time::Duration;

use proptest::prelude::*;

use crate::RetryPolicy;
use crate::retry::Backoff;
use crate::types::runtime::{FOREVER, Runtime, Tokio};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn the_default_wait_doubles_from_200_ms_to_10_s() {
    let ceiling = |attempt| RetryPolicy::default().backoff_ceiling(attempt).as_millis();
    let ceilings: Vec<_> = (1..=8).chain([10_000, u32::MAX]).map(ceiling).collect();
    assert_eq!(ceilings, [200, 400, 800, 1600, 3200, 6400, 10_000, 10_000, 10_000, 10_000]);
}

#[test]
fn each_setter_changes_its_own_limit_alone() {
    let policy = RetryPolicy::default()
        .max_attempts(3)
        .base_delay(SECOND)
        .max_delay(3 * SECOND)
        .attempt_timeout(5 * SECOND)
        .deadline(7 * SECOND);
    assert_eq!(policy.max_attempts, 3);
    assert_eq!([1, 2, 3].map(|attempt| policy.backoff_ceiling(attempt).as_secs()), [1, 2, 3]);
    assert_eq!((policy.attempt_timeout, policy.deadline), (5 * SECOND, 7 * SECOND));
}

#[test]
fn jitter_fills_the_range_under_any_ceiling() {
    assert_eq!(Tokio.jitter(Duration::ZERO), Duration::ZERO);
    for ceiling in [10 * SECOND, FOREVER] {
        // By chance, this fails about once in 10^124 runs.
        let waits: Vec<_> = (0..1000).map(|_| Tokio.jitter(ceiling)).collect();
        assert!(waits.iter().all(|&wait| wait <= ceiling));
        assert!(waits.iter().any(|&wait| wait < ceiling / 4));
        assert!(waits.iter().any(|&wait| wait > ceiling / 4 * 3));
    }
}

#[test]
fn a_policy_under_which_nothing_could_be_sent_is_refused_with_the_cause() {
    let (policy, retention) = (RetryPolicy::default(), Some(100 * SECOND));
    for (bad, cause) in [
        (policy.max_attempts(0), "max_attempts"),
        (policy.attempt_timeout(Duration::ZERO), "attempt_timeout must not be zero"),
        (policy.deadline(Duration::ZERO), "deadline"),
        (policy.attempt_timeout(95 * SECOND), "retention"),
    ] {
        let error = bad.check(retention).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(policy.max_attempts(1).attempt_timeout(94 * SECOND).check(retention).is_ok());
    assert!(policy.attempt_timeout(Duration::MAX).check(None).is_ok());
}

#[cfg(feature = "backoff")]
#[test]
fn an_exponential_backoff_gives_its_intervals_and_its_deadline() {
    let backoff = |max_elapsed_time| backoff::ExponentialBackoff {
        initial_interval: SECOND,
        max_interval: 9 * SECOND,
        max_elapsed_time,
        ..Default::default()
    };
    let policy =
        RetryPolicy::default().max_attempts(u32::MAX).base_delay(SECOND).max_delay(9 * SECOND);
    assert_eq!(RetryPolicy::from(backoff(Some(20 * SECOND))), policy.deadline(20 * SECOND));
    assert_eq!(RetryPolicy::from(&backoff(None)), policy.deadline(Duration::MAX));
}

fn delay() -> impl Strategy<Value = Duration> {
    prop_oneof![
        (0..20_000_u64).prop_map(Duration::from_millis),
        (0..3_u64).prop_map(Duration::from_nanos),
        any::<Duration>(),
        Just(Duration::MAX),
    ]
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn the_ceiling_doubles_up_to_the_cap_and_never_overflows(base in delay(), max in delay()) {
        let policy = RetryPolicy::default().base_delay(base).max_delay(max);
        let cap = max.min(FOREVER);
        let mut expected = base.min(cap);
        for attempt in (1..140).chain([10_000, u32::MAX]) {
            prop_assert_eq!(policy.backoff_ceiling(attempt), expected, "attempt {}", attempt);
            expected = cap.min(expected * 2);
        }
    }
}

#[test]
fn timeout_set_to_the_default_is_the_programs_own_and_still_equal() {
    let (default, set) =
        (RetryPolicy::default(), RetryPolicy::default().attempt_timeout(30 * SECOND));
    assert_eq!((default.has_own_attempt_timeout(), set.has_own_attempt_timeout()), (false, true));
    assert_eq!(default, set);
    assert_ne!(default, set.attempt_timeout(31 * SECOND));
}

#[test]
fn a_wait_between_steps_is_in_the_upper_half_of_its_ceiling() {
    let backoff = Backoff::new(SECOND, 60 * SECOND);
    assert_eq!(backoff.wait(3, |_| Duration::ZERO), 4 * SECOND);
    assert_eq!(backoff.wait(3, |most| most), 8 * SECOND);
}

#[test]
fn a_stored_timeout_is_the_programs_own_only_if_it_was_then() {
    for was_set in [false, true] {
        let policy = RetryPolicy::default().with_stored_timeout(SECOND, was_set);
        assert_eq!((policy.attempt_timeout, policy.has_own_attempt_timeout()), (SECOND, was_set));
    }
}
