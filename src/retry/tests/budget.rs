use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;

use crate::retry::{Budgets, Success};

const ORIGIN: &str = "https://pay.example";
const SECOND: Duration = Duration::from_secs(1);

/// Retries until refused, and says how often.
fn drain(budgets: &Budgets, origin: &str, now: Instant) -> usize {
    (0..1000).take_while(|_| budgets.withdraw(origin, now)).count()
}

fn empty() -> (Budgets, Instant) {
    let (budgets, now) = (Budgets::default(), Instant::now());
    drain(&budgets, ORIGIN, now);
    (budgets, now)
}

#[test]
fn each_origin_has_a_hundred_retries() {
    let (budgets, now) = (Budgets::default(), Instant::now());
    assert_eq!(drain(&budgets, ORIGIN, now), 100);
    assert_eq!(drain(&budgets, "https://mail.example", now), 100);
    assert_eq!(drain(&budgets, ORIGIN, now), 0);
}

#[test]
fn each_second_adds_a_retry_up_to_a_hundred() {
    for (seconds, retries) in [(0.9, 0), (1.0, 1), (7.5, 7), (100.0, 100), (86400.0, 100)] {
        let (budgets, now) = empty();
        assert_eq!(drain(&budgets, ORIGIN, now + SECOND.mul_f64(seconds)), retries, "{seconds} s");
    }
}

#[test]
fn a_successful_retry_is_refunded_and_five_first_tries_earn_one() {
    for (success, count, retries) in
        [(Success::Retry, 3, 3), (Success::FirstTry, 4, 0), (Success::FirstTry, 5, 1)]
    {
        let (budgets, now) = empty();
        (0..count).for_each(|_| budgets.deposit(ORIGIN, success, now));
        assert_eq!(drain(&budgets, ORIGIN, now), retries, "{count} of {success:?}");
    }
}

#[test]
fn readings_that_arrive_out_of_order_earn_no_second_twice() {
    let (budgets, now) = empty();
    let retries = [5, 2, 5].map(|seconds| drain(&budgets, ORIGIN, now + seconds * SECOND));
    assert_eq!(retries, [5, 0, 0]);
}

#[test]
fn an_origin_with_a_full_budget_takes_no_memory() {
    let (budgets, now) = (Budgets::default(), Instant::now());
    budgets.deposit(ORIGIN, Success::FirstTry, now);
    assert_eq!(budgets.origins_listed(), 0);
    assert!(budgets.withdraw(ORIGIN, now));
    budgets.deposit(ORIGIN, Success::Retry, now);
    assert_eq!(budgets.origins_listed(), 0);
}

#[test]
fn idle_origins_are_evicted_and_a_failing_one_is_not() {
    let (budgets, start) = empty();
    for second in 1..=1000 {
        let now = start + second * SECOND;
        assert!(budgets.withdraw(&format!("https://{second}.example"), now));
        assert_eq!(drain(&budgets, ORIGIN, now), 1);
    }
    assert!(budgets.origins_listed() < 100, "{} are listed", budgets.origins_listed());
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    /// The fourth promise. Each step is a pause in milliseconds, some first tries that succeed,
    /// and some retries that fail.
    #[test]
    fn failed_retries_never_exceed_what_time_and_successes_have_earned(
        steps in vec((0..3000_u64, 0..20_u64, 0..40_u64), 1..40),
    ) {
        let (budgets, start) = (Budgets::default(), Instant::now());
        let (mut millis, mut successes, mut retries) = (0, 0, 0);
        for (pause, succeeding, failing) in steps {
            (millis, successes) = (millis + pause, successes + succeeding);
            let now = start + Duration::from_millis(millis);
            (0..succeeding).for_each(|_| budgets.deposit(ORIGIN, Success::FirstTry, now));
            retries += (0..failing).map(|_| u64::from(budgets.withdraw(ORIGIN, now))).sum::<u64>();
            prop_assert!(retries <= 100 + (millis + 200 * successes) / 1000);
        }
    }
}

#[test]
fn asking_whether_it_can_pay_spends_nothing() {
    let (budgets, now) = empty();
    assert!(!budgets.can_afford_retry(ORIGIN, now));
    let later = now + 60 * SECOND;
    assert!((0..1000).all(|_| budgets.can_afford_retry(ORIGIN, later)));
}
