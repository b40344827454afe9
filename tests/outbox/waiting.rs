//! Rows that wait: for their delay, by the schedule, and through an outage.

use std::collections::HashSet;
use std::time::Duration;

use onceward::testing::ServerFault;
use onceward::{ErrorKind, JournalErrorKind, OperationState, Outcome, StatusCode};

use crate::fixture::{Fixture, HOUR, MINUTE, MOMENT, charge, while_running};
use crate::support::clients::DAY;

on_both_stores! {
    a_delayed_row_is_not_sent_early,
    a_row_may_be_delayed_by_years,
    retry_does_not_send_a_row_before_its_time,
    a_row_can_be_moved_until_it_may_have_been_sent,
    a_lost_reply_is_repeated_under_the_same_key,
    waits_follow_the_schedule_and_its_last_repeats,
    retry_after_outranks_a_shorter_wait,
    an_absurd_retry_after_buries_no_row,
    a_wrong_token_fails_no_row,
    a_row_whose_time_runs_out_is_closed_unsent,
    valid_for_counts_from_when_the_row_is_due,
    a_row_in_doubt_gets_a_last_try_before_its_key_expires,
    an_outage_holds_rows_back_without_a_record,
    probes_come_from_different_rows_and_an_answer_ends_the_outage,
}

#[track_caller]
fn assert_about(wait: Duration, expected: Duration) {
    let range = expected.mul_f64(0.8) - 3 * MINUTE..=expected.mul_f64(1.2);
    assert!(range.contains(&wait), "{wait:?} is not about {expected:?}");
}

async fn a_delayed_row_is_not_sent_early(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(3 * HOUR).encode().unwrap()]).await;
    fixture.drain_later(&client).await;
    assert_eq!((fixture.requests(), fixture.only_row().await.attempts()), (0, 0));
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn a_row_may_be_delayed_by_years(fixture: Fixture) {
    let (client, delay) = (fixture.client(), 5 * 365 * DAY);
    let queued = |name, delay| charge(&client, name).queue().delay(delay).encode().unwrap();
    fixture.database.commit([queued("a", delay), queued("never", Duration::MAX)]).await;
    fixture.database.age_rows(delay - HOUR).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.outbox.backlog().await.unwrap()[0].lag(), Duration::ZERO);
    assert_eq!(fixture.requests(), 0);
    fixture.drain_later(&client).await;
    assert_eq!(
        (fixture.sent(), fixture.heard.only().outcome()),
        (vec!["a".to_owned()], Outcome::Applied)
    );
}

async fn retry_does_not_send_a_row_before_its_time(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(DAY).encode().unwrap()]).await;
    fixture.only_row().await.retry(&fixture.admin()).await.unwrap();
    assert_eq!(client.deliver(&fixture.outbox, "a").await.unwrap_err().outcome(), Outcome::Unknown);
    fixture.drain(&client).await;
    assert_about(fixture.only_row().await.due_in(), DAY);
    assert_eq!(fixture.requests(), 0);
}

async fn a_row_can_be_moved_until_it_may_have_been_sent(fixture: Fixture) {
    let (client, admin) = (fixture.client(), fixture.admin());
    let move_by = async |delay| fixture.only_row().await.reschedule(&admin, delay).await;
    fixture
        .server
        .script([ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS), ServerFault::LoseAck]);
    fixture.queue(&client, "a").await;
    move_by(400 * DAY).await.unwrap();
    fixture.database.age_rows(399 * DAY).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.requests(), 0);
    for requests in 1..=2 {
        move_by(Duration::ZERO).await.unwrap();
        fixture.drain(&client).await;
        assert_eq!(fixture.requests(), requests);
    }
    assert_eq!(move_by(DAY).await.unwrap_err().kind(), JournalErrorKind::WrongState);
}

async fn a_lost_reply_is_repeated_under_the_same_key(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::LoseAck, ServerFault::LoseRequest]);
    fixture.queue(&client, "a").await;
    while_running(fixture.worker(&client).schedule([MOMENT]), fixture.heard.at_least(1)).await;

    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    let requests = fixture.server.requests();
    assert_eq!(requests.iter().map(|it| it.key().unwrap()).collect::<HashSet<_>>().len(), 1);
    assert_eq!((requests.len(), fixture.server.effects()), (3, 1));
}

async fn waits_follow_the_schedule_and_its_last_repeats(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.keep_failing(ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS));
    fixture.queue(&client, "a").await;
    for (attempt, hours) in (1..).zip([1, 4, 4]) {
        fixture.worker(&client).schedule([HOUR, 4 * HOUR]).drain().await.unwrap();
        let row = fixture.only_row().await;
        assert_about(row.due_in(), hours * HOUR);
        assert_eq!(
            (row.state(), row.attempts(), row.is_leased()),
            (OperationState::Waiting, attempt, false)
        );
        assert!(row.reason().unwrap().contains("429"), "{row:?}");
        assert_eq!(fixture.requests(), attempt as usize);
        fixture.database.age_rows(5 * HOUR).await;
    }
    assert_eq!(fixture.heard.len(), 0);
}

async fn retry_after_outranks_a_shorter_wait(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.answer_with(|_| {
        http::Response::builder().status(429).header("retry-after", "36000").body("").unwrap()
    });
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    let wait = fixture.only_row().await.due_in();
    assert!((10 * HOUR - 3 * MINUTE..=10 * HOUR).contains(&wait), "{wait:?}");
}

async fn an_absurd_retry_after_buries_no_row(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.answer_with(|request| {
        let status = if request.body() == "pay for refused" { 429 } else { 503 };
        http::Response::builder().status(status).header("retry-after", "99999999").body("").unwrap()
    });
    for name in ["refused", "in doubt"] {
        fixture.queue(&client, name).await;
    }
    fixture.drain(&client).await;
    let [refused, in_doubt] = fixture.rows().await.try_into().unwrap();
    for row in [refused, in_doubt] {
        assert!((DAY - 3 * MINUTE..=DAY).contains(&row.due_in()), "{:?}", row.due_in());
    }
}

async fn a_wrong_token_fails_no_row(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.queue_many(&client, 3).await;
    for status in [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN] {
        fixture.server.keep_failing(ServerFault::StatusBefore(status));
        fixture.drain_later(&client).await;
    }
    assert_eq!((fixture.requests(), fixture.heard.len()), (6, 0));
    fixture.server.heal();
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 3]);
    assert_eq!(fixture.server.effects(), 3);
}

async fn a_row_whose_time_runs_out_is_closed_unsent(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    fixture.database.age_rows(3 * DAY).await;
    fixture.drain(&client).await;
    let heard = fixture.heard.only();
    assert_eq!(heard.outcome(), Outcome::NotApplied);
    assert_eq!(heard.error().unwrap().kind(), ErrorKind::Expired);
    assert_eq!(charge(&client, "a").send().await.unwrap_err().outcome(), Outcome::NotApplied);
    assert_eq!(fixture.requests(), 0);
}

async fn valid_for_counts_from_when_the_row_is_due(fixture: Fixture) {
    let client = fixture.client();
    let row = |name, delay| charge(&client, name).valid_for(HOUR).queue().delay(delay).encode();
    fixture.database.commit([row("a", 5 * HOUR).unwrap(), row("b", 4 * HOUR).unwrap()]).await;
    fixture.database.age_rows(5 * HOUR + MINUTE).await;
    fixture.worker(&client).concurrency(1).drain().await.unwrap();
    assert_eq!(fixture.heard.outcomes(), [Outcome::NotApplied, Outcome::Applied]);
    assert_eq!(fixture.server.requests()[0].body(), "pay for a");
}

async fn a_row_in_doubt_gets_a_last_try_before_its_key_expires(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.worker(&client).schedule([2 * DAY]).drain().await.unwrap();
    let wait = fixture.only_row().await.due_in();
    assert!(HOUR < wait && wait < DAY.mul_f64(0.95), "{wait:?}");

    fixture.database.age_rows(wait + MOMENT).await;
    fixture.database.age_records(wait).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    assert_eq!((fixture.requests(), fixture.server.effects()), (2, 1));
}

async fn an_outage_holds_rows_back_without_a_record(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.keep_failing(ServerFault::StatusBefore(StatusCode::SERVICE_UNAVAILABLE));
    fixture.queue_many(&client, 60).await;
    fixture.worker(&client).concurrency(20).drain().await.unwrap();

    // Those under way when the eighth failed, and a probe for each doubling of the pause.
    let sent = fixture.requests();
    assert!((8..=27 + 10).contains(&sent), "{sent}");
    let (mut open, mut records) = (client.pending(), 0);
    while open.next().await.is_some() {
        records += 1;
    }
    assert_eq!(records, sent);
    let rows = fixture.rows().await;
    let held = rows.iter().filter(|row| row.attempts() == 0 && row.due_in().is_zero());
    let says_why = |why: &str| why.contains("held back") && why.contains("503");
    assert_eq!(held.filter(|row| says_why(row.reason().unwrap())).count(), 60 - sent);

    fixture.server.heal();
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 60]);
    assert_eq!(fixture.server.effects(), 60);
}

async fn probes_come_from_different_rows_and_an_answer_ends_the_outage(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.keep_failing(ServerFault::LoseRequest);
    fixture.queue_many(&client, 20).await;
    while_running(fixture.worker(&client).concurrency(4).schedule([MOMENT]), async {
        fixture.server.wait_for_requests(25).await;
        fixture.server.heal();
        fixture.heard.at_least(20).await;
    })
    .await;
    let probes = &fixture.server.requests()[15..25];
    assert!(probes.iter().map(|it| it.body()).collect::<HashSet<_>>().len() > 1);
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 20]);
    assert_eq!(fixture.server.effects(), 20);
}
