use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use httpdate::fmt_http_date;
use proptest::prelude::*;

use crate::retry::retry_after;
use crate::types::runtime::FOREVER;
use crate::{Contract, WaitUnit};

/// Sunday, 1 March 2026, at noon.
const NOW: u64 = 1_772_366_400;

fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn read(value: impl AsRef<[u8]>, date: Option<&str>) -> Option<Duration> {
    let mut headers = HeaderMap::new();
    headers.insert(RETRY_AFTER, HeaderValue::from_bytes(value.as_ref()).unwrap());
    headers.extend(date.map(|date| (DATE, date.parse().unwrap())));
    retry_after(&headers, &Contract::http(), || time(NOW))
}

#[test]
fn seconds_may_be_whole_or_decimal() {
    for (text, millis) in [("0", 0), ("1", 1000), ("1.5", 1500), (".25", 250), (" 007\t", 7000)] {
        assert_eq!(read(text, None), Some(Duration::from_millis(millis)), "{text:?}");
    }
}

#[test]
fn a_date_may_be_in_any_of_the_three_formats() {
    for text in [
        "Sun, 01 Mar 2026 12:00:30 GMT",
        "Sunday, 01-Mar-26 12:00:30 GMT",
        "Sun Mar  1 12:00:30 2026",
    ] {
        assert_eq!(read(text, None), Some(Duration::from_secs(30)), "{text}");
        assert_eq!(read(text, Some("noon")), Some(Duration::from_secs(30)), "{text}");
    }
}

#[test]
fn nonsense_and_the_past_ask_for_nothing() {
    let past = fmt_http_date(time(NOW - 1));
    for text in ["", " ", ".", "1.2.3", "-5", "+5", "nan", "inf", "1e3", "5s", "1, 2", "５", &past]
    {
        assert_eq!(read(text, None), None, "{text:?}");
    }
    assert_eq!(retry_after(&HeaderMap::new(), &Contract::http(), || time(NOW)), None);
}

#[test]
fn a_wait_too_long_to_count_is_still_a_long_wait() {
    for text in
        ["9".repeat(15), "9".repeat(30), "9".repeat(400), "Fri, 31 Dec 9999 23:59:59 GMT".into()]
    {
        assert_eq!(read(&text, None), Some(FOREVER), "{text}");
    }
}

fn millis_under(contract: &Contract, headers: &[(&str, &str)]) -> Option<u128> {
    let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    let headers: HeaderMap = headers.iter().map(parse).collect();
    retry_after(&headers, contract, || time(NOW)).map(|wait| wait.as_millis())
}

fn millis(headers: &[(&str, &str)]) -> Option<u128> {
    millis_under(&Contract::http(), headers)
}

#[test]
fn a_wait_may_be_in_milliseconds_and_the_longest_holds() {
    assert_eq!(millis(&[("retry-after-ms", "250")]), Some(250));
    assert_eq!(millis(&[("retry-after-ms", "250"), ("retry-after", "1")]), Some(1000));
    assert_eq!(millis(&[("retry-after-ms", "1500.5"), ("retry-after", "1")]), Some(1500));
    assert_eq!(millis(&[("retry-after-ms", "250"), ("retry-after", "soon")]), Some(250));
    assert_eq!(millis(&[("retry-after-ms", "-1")]), None);
}

#[test]
fn a_vendors_header_is_known_by_its_name_unless_the_contract_gives_its_unit() {
    for (name, wait) in [
        ("x-ms-retry-after-ms", Some(3)),
        ("x-amz-retry-after", Some(3)),
        ("x-retry-after", Some(3000)),
        ("x-ratelimit-retry-after-seconds", Some(3000)),
        ("x-retry-after-attempt", None),
    ] {
        assert_eq!(millis(&[(name, "3")]), wait, "{name}");
    }
    let exhausted = [("x-ratelimit-reset-after", "1.5"), ("x-ratelimit-remaining", "0")];
    assert_eq!(millis(&exhausted), Some(1500));
    let contract = Contract::http().wait_header("X-Retry-After", WaitUnit::Milliseconds).unwrap();
    assert_eq!(millis_under(&contract, &[("x-retry-after", "3")]), Some(3));
}

#[test]
fn a_reset_counts_only_with_none_remaining() {
    for prefix in ["ratelimit", "x-ratelimit", "x-rate-limit"] {
        let (reset, remaining) = (&*format!("{prefix}-reset"), &*format!("{prefix}-remaining"));
        let with = |value, left| millis(&[(reset, value), (remaining, left)]);
        assert_eq!(with("3", "0"), Some(3000));
        assert_eq!(with("3", "0.0"), Some(3000));
        assert_eq!(with("1772366407", "0"), Some(7000));
        assert_eq!(with("1772366407000", "0"), Some(7000));
        for (value, left) in [("3", "1"), ("3", "none"), ("soon", "0"), ("1772366399", "0")] {
            assert_eq!(with(value, left), None, "{value}, with {left} remaining");
        }
        assert_eq!(millis(&[(reset, "3")]), None);
        assert_eq!(millis(&[(reset, "60"), (remaining, "0"), ("retry-after", "2")]), Some(2000));
    }
}

#[test]
fn a_unix_time_is_read_by_the_servers_clock() {
    let date = fmt_http_date(time(NOW - 60));
    let headers =
        [("ratelimit-reset", "1772366345"), ("ratelimit-remaining", "0"), ("date", &date)];
    assert_eq!(millis(&headers), Some(5000));
}

#[test]
fn a_contract_can_name_another_header() {
    for (unit, value, wait) in [
        (WaitUnit::Seconds, "2", Some(2000)),
        (WaitUnit::Seconds, "1772366407", Some(7000)),
        (WaitUnit::Seconds, "Sun, 01 Mar 2026 12:00:30 GMT", Some(30_000)),
        (WaitUnit::Milliseconds, "2", Some(2)),
        (WaitUnit::Milliseconds, "1772366407000", Some(7000)),
        (WaitUnit::Milliseconds, "soon", None),
    ] {
        let contract = Contract::http().wait_header("X-Wait", unit).unwrap();
        assert_eq!(millis_under(&contract, &[("x-wait", value)]), wait, "{value} in {unit:?}");
        assert_eq!(millis(&[("x-wait", value)]), None);
    }
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn whole_seconds_are_read_exactly(seconds in 0..FOREVER.as_secs()) {
        prop_assert_eq!(read(seconds.to_string(), None), Some(Duration::from_secs(seconds)));
    }

    #[test]
    fn a_date_is_read_by_the_servers_clock_however_wrong_ours_is(
        sent in 0..2 * NOW,
        wait in 0..1_000_000_u64,
    ) {
        let read = read(fmt_http_date(time(sent + wait)), Some(&fmt_http_date(time(sent))));
        prop_assert_eq!(read, Some(Duration::from_secs(wait)));
    }

    #[test]
    fn no_value_panics_or_gives_a_wait_that_could_overflow(
        text in r"[0-9.]{0,40}|\PC{0,40}|Sun, [0-9]{2} (Feb|Mar) [0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2} GMT",
    ) {
        prop_assert!(read(text, None).is_none_or(|wait| wait <= FOREVER));
    }
}

#[test]
fn a_vendors_header_may_hold_a_unix_time() {
    assert_eq!(millis(&[("x-retry-after", &(NOW + 30).to_string())]), Some(30_000));
}
