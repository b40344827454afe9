use std::time::Duration;

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::Class::{self, *};
use crate::Outcome::{self, NotApplied, Unknown};
use crate::Verdict::{self, *};
use crate::retry::Decision::{self, Answer, Follow, Retry, Stop};
use crate::retry::Event::{self, *};
use crate::retry::{Situation, learn};
use crate::{ErrorKind, Fault, StatusCode, retry};

const CLASSES: [Class; 4] = [Safe, Idempotent, Keyed, NonIdempotent];
const WRITES: [Class; 3] = [Idempotent, Keyed, NonIdempotent];
const OUTCOMES: [Outcome; 3] = [NotApplied, Unknown, Outcome::Applied];
const PASSING: [Fault; 7] = [
    Fault::MalformedReply,
    Fault::Credentials,
    Fault::Dns,
    Fault::Connect,
    Fault::StreamRefused,
    Fault::ConnectionLost,
    Fault::Timeout,
];
const LASTING: [(Fault, ErrorKind); 6] = [
    (Fault::ProxyRefused, ErrorKind::NotRetryable),
    (Fault::HeadersTooLarge, ErrorKind::NotRetryable),
    (Fault::Unsendable, ErrorKind::InvalidRequest),
    (Fault::Tls, ErrorKind::NotRetryable),
    (Fault::RequestBody, ErrorKind::NotRetryable),
    (Fault::ResponseTooLarge, ErrorKind::ResponseTooLarge),
];
const FAILURES: [fn(Fault) -> Event; 3] = [NotSent, Broken, AppliedUnread];
const LOST: Event = Broken(Fault::ConnectionLost);
const BACKOFF: Duration = Duration::from_secs(1);

const NOT_FOLLOWED: Event = Redirect { allowed: false };

/// Every wait is the longest that it may be.
fn decide(situation: &Situation) -> Decision {
    retry::decide(situation, |ceiling| ceiling)
}

fn last(verdict: Verdict) -> Event {
    Reply { verdict, retry: false }
}

fn invited(verdict: Verdict) -> Event {
    Reply { verdict, retry: true }
}

fn every_event() -> Vec<Event> {
    let faults = PASSING.into_iter().chain(LASTING.map(|(fault, _)| fault));
    let verdicts =
        [Applied, Rejected, Refused, Unprocessed, InProgress, Indeterminate, KeyMismatch];
    let failures = faults.flat_map(|fault| FAILURES.map(|failure| failure(fault)));
    let replies = verdicts.map(last).into_iter().chain(verdicts.map(invited));
    failures.chain(replies).chain([NOT_FOLLOWED, Redirect { allowed: true }]).collect()
}

/// With time and attempts to spare.
fn after(class: Class, knew: Outcome, event: Event) -> Situation {
    Situation {
        class,
        event,
        known: learn(class, knew, event),
        joined: false,
        body_spent: false,
        attempts_left: 1,
        time_left: Duration::from_secs(60),
        window_left: Duration::from_secs(3600),
        backoff_ceiling: BACKOFF,
        has_budget: true,
        stale_token: false,
        shutting_down: false,
        retry_after: None,
    }
}

fn every_situation() -> impl Iterator<Item = Situation> {
    every_event().into_iter().flat_map(|event| {
        let runs = CLASSES.into_iter().flat_map(|class| OUTCOMES.map(|knew| (class, knew)));
        runs.map(move |(class, knew)| after(class, knew, event))
    })
}

fn is_retried(situation: Situation) -> bool {
    matches!(decide(&situation), Retry(_))
}

#[test]
fn each_event_teaches_a_write_what_it_proves() {
    for class in WRITES {
        for event in every_event() {
            let (at_first, in_doubt) = match event {
                Reply { verdict: Applied, .. } | AppliedUnread(_) => {
                    (Outcome::Applied, Outcome::Applied)
                }
                Reply { verdict: Rejected, .. } => (NotApplied, NotApplied),
                Reply { verdict: Refused | Unprocessed, .. }
                | NotSent(_)
                | Redirect { allowed: true } => (NotApplied, Unknown),
                _ => (Unknown, Unknown),
            };
            let learnt = OUTCOMES.map(|knew| learn(class, knew, event));
            assert_eq!(learnt, [at_first, in_doubt, Outcome::Applied], "{class}, {event:?}");
        }
    }
}

#[test]
fn a_read_is_never_applied_or_in_doubt() {
    for event in every_event() {
        assert_eq!(learn(Safe, NotApplied, event), NotApplied, "{event:?}");
    }
}

#[test]
fn an_event_names_its_fault() {
    for failure in FAILURES {
        assert_eq!(failure(Fault::Dns).fault(), Some(Fault::Dns));
    }
    assert_eq!((last(Applied).fault(), NOT_FOLLOWED.fault()), (None, None));
}

#[test]
fn a_non_idempotent_request_is_repeated_only_if_it_never_left_or_was_not_processed() {
    for situation in every_situation().filter(|situation| situation.class == NonIdempotent) {
        let never_left = matches!(situation.event, NotSent(fault) if PASSING.contains(&fault));
        let unprocessed = situation.event == invited(Unprocessed);
        assert_eq!(is_retried(situation), never_left || unprocessed, "{situation:?}");
    }
}

#[test]
fn a_stream_that_has_been_read_is_never_repeated() {
    for situation in every_situation() {
        assert!(!is_retried(Situation { body_spent: true, ..situation }), "{situation:?}");
    }
}

#[test]
fn an_answer_is_a_success_or_else_proof_that_nothing_happened() {
    for situation in every_situation().filter(|situation| decide(situation) == Answer) {
        let Reply { verdict, .. } = situation.event else { panic!("no reply: {situation:?}") };
        let denied =
            matches!(verdict, Rejected | Refused | Unprocessed) && situation.known == NotApplied;
        assert!(verdict == Applied || denied, "{situation:?}");
    }
}

#[test]
fn a_passing_fault_is_retried_and_a_lasting_one_is_not() {
    for class in [Safe, Idempotent, Keyed] {
        for failure in FAILURES {
            for fault in PASSING {
                assert!(is_retried(after(class, NotApplied, failure(fault))), "{class}, {fault:?}");
            }
            for (fault, why) in LASTING {
                assert_eq!(decide(&after(class, NotApplied, failure(fault))), Stop(why));
            }
        }
    }
}

#[test]
fn each_reply_has_its_decision() {
    let retry = Retry(BACKOFF);
    let not_retryable = Stop(ErrorKind::NotRetryable);
    let not_repeatable = Stop(ErrorKind::NotRepeatable);
    let table: [(Class, Outcome, Event, Decision); 20] = [
        (Safe, NotApplied, Redirect { allowed: true }, Follow),
        (NonIdempotent, NotApplied, invited(Unprocessed), retry),
        (NonIdempotent, NotApplied, last(Unprocessed), Answer),
        (Keyed, Unknown, last(Unprocessed), not_retryable),
        (Keyed, Unknown, last(Applied), Answer),
        (Keyed, Unknown, last(Rejected), Answer),
        (Keyed, Outcome::Applied, last(Rejected), not_retryable),
        (Keyed, NotApplied, last(Refused), Answer),
        (Keyed, Unknown, last(Refused), not_retryable),
        (Keyed, NotApplied, invited(Refused), retry),
        (Keyed, Unknown, invited(Refused), retry),
        (Keyed, NotApplied, invited(InProgress), retry),
        (Keyed, NotApplied, invited(Indeterminate), retry),
        (Keyed, NotApplied, last(Indeterminate), not_retryable),
        (Keyed, NotApplied, invited(KeyMismatch), Stop(ErrorKind::KeyMismatch)),
        (Keyed, NotApplied, NOT_FOLLOWED, Stop(ErrorKind::Redirect)),
        (Safe, NotApplied, invited(Indeterminate), retry),
        (NonIdempotent, NotApplied, invited(Refused), Answer),
        (NonIdempotent, NotApplied, invited(Indeterminate), not_repeatable),
        (NonIdempotent, NotApplied, LOST, not_repeatable),
    ];
    for (class, knew, event, expected) in table {
        assert_eq!(decide(&after(class, knew, event)), expected, "{class}, {knew}, {event:?}");
    }
}

#[test]
fn only_a_write_in_doubt_or_on_a_joined_record_waits_for_an_empty_budget() {
    let broke = |class, knew, event| Situation { has_budget: false, ..after(class, knew, event) };
    let throttled = broke(Keyed, NotApplied, invited(Refused));
    for situation in [throttled, broke(Safe, NotApplied, LOST)] {
        assert_eq!(decide(&situation), Stop(ErrorKind::BudgetExhausted));
    }
    let joined = Situation { joined: true, ..throttled };
    for situation in
        [joined, broke(Keyed, Unknown, invited(Refused)), broke(Keyed, NotApplied, LOST)]
    {
        assert_eq!(decide(&situation), Retry(BACKOFF));
    }
}

#[test]
fn a_stale_token_is_retried_only_where_the_class_and_the_attempts_allow() {
    let stale = |class| Situation { stale_token: true, ..after(class, NotApplied, last(Refused)) };
    assert_eq!(decide(&stale(Keyed)), Retry(BACKOFF));
    assert_eq!(decide(&stale(NonIdempotent)), Answer);
    assert_eq!(decide(&Situation { attempts_left: 0, ..stale(Keyed) }), Answer);
}

#[test]
fn a_wait_that_was_asked_for_is_spread_over_a_further_quarter() {
    let asked = Situation { retry_after: Some(8 * BACKOFF), ..after(Keyed, NotApplied, LOST) };
    assert_eq!(retry::decide(&asked, |_| Duration::ZERO), Retry(8 * BACKOFF));
    assert_eq!(decide(&asked), Retry(10 * BACKOFF));
    assert_eq!(decide(&Situation { time_left: 10 * BACKOFF, ..asked }), Retry(9 * BACKOFF));
}

#[test]
fn only_a_refusal_of_the_request_itself_lasts() {
    let lasts =
        |event, status| retry::is_lasting_refusal(event, StatusCode::from_u16(status).unwrap());
    for status in [400, 404, 409, 412, 422] {
        assert!(lasts(last(Refused), status) && !lasts(invited(Refused), status), "{status}");
    }
    for status in [401, 403, 407, 408, 425, 429] {
        assert!(!lasts(last(Refused), status), "{status}");
    }
    assert!(!lasts(last(Indeterminate), 400) && !lasts(LOST, 400));
}

#[test]
fn each_limit_gives_its_own_reason() {
    let lost = after(Keyed, NotApplied, LOST);
    let asked = |wait| Situation { retry_after: Some(wait), ..lost };
    for (situation, why) in [
        (Situation { attempts_left: 0, ..lost }, ErrorKind::AttemptsExhausted),
        (Situation { attempts_left: 0, time_left: Duration::ZERO, ..lost }, ErrorKind::Deadline),
        (Situation { time_left: BACKOFF, ..lost }, ErrorKind::Deadline),
        (Situation { time_left: BACKOFF, ..asked(Duration::ZERO) }, ErrorKind::Deadline),
        (Situation { shutting_down: true, ..lost }, ErrorKind::Shutdown),
        (asked(lost.time_left), ErrorKind::RetryAfter),
        (asked(Duration::MAX), ErrorKind::RetryAfter),
        (Situation { window_left: BACKOFF, ..lost }, ErrorKind::Expired),
        (Situation { window_left: 2 * BACKOFF, ..asked(2 * BACKOFF) }, ErrorKind::Expired),
    ] {
        assert_eq!(decide(&situation), Stop(why), "{situation:?}");
    }
}

/// Mostly small, so that they often tie.
fn duration() -> impl Strategy<Value = Duration> {
    prop_oneof![8 => (0..5_u64).prop_map(Duration::from_secs), 1 => Just(Duration::MAX)]
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn a_retry_comes_exactly_when_its_wait_fits_every_limit(
        attempts_left in 0..4_u32,
        (time_left, window_left, backoff) in (duration(), duration(), duration()),
        retry_after in option::of(duration()),
    ) {
        let lost = after(Keyed, NotApplied, LOST);
        let situation =
            Situation { attempts_left, time_left, window_left, backoff_ceiling: backoff, retry_after, ..lost };
        let least = retry_after.map_or(backoff, |asked| asked.max(backoff));
        let fits = attempts_left > 0 && least < time_left && least < window_left;
        match decide(&situation) {
            Retry(wait) => prop_assert!(fits && least <= wait && wait < time_left.min(window_left)),
            Stop(_) => prop_assert!(!fits),
            Answer | Follow => prop_assert!(false, "there was no reply"),
        }
    }

    #[test]
    fn limits_never_withhold_an_answer_or_allow_a_repeat(
        roomy in select(every_situation().collect::<Vec<_>>()),
        attempts_left in 0..2_u32,
        (time_left, window_left) in (duration(), duration()),
    ) {
        if !is_retried(roomy) {
            let tight = Situation { attempts_left, time_left, window_left, ..roomy };
            prop_assert_eq!(decide(&tight), decide(&roomy));
        }
    }
}
