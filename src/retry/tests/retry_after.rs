use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use httpdate::fmt_http_date;
use proptest::prelude::*;

use crate::retry::retry_after;
use crate::runtime::FOREVER;

/// Sunday, 1 March 2026, at noon.
const NOW: u64 = 1_772_366_400;

fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

fn read(value: impl AsRef<[u8]>, date: Option<&str>) -> Option<Duration> {
    let mut headers = HeaderMap::new();
    headers.insert(RETRY_AFTER, HeaderValue::from_bytes(value.as_ref()).unwrap());
    headers.extend(date.map(|date| (DATE, date.parse().unwrap())));
    retry_after(&headers, || time(NOW))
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
    assert_eq!(retry_after(&HeaderMap::new(), || time(NOW)), None);
}

#[test]
fn a_wait_too_long_to_count_is_still_a_long_wait() {
    for text in
        ["9".repeat(15), "9".repeat(30), "9".repeat(400), "Fri, 31 Dec 9999 23:59:59 GMT".into()]
    {
        assert_eq!(read(&text, None), Some(FOREVER), "{text}");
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
