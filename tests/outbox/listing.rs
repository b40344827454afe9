//! What an operator and a dashboard see.

use std::time::Duration;

use onceward::testing::ServerFault;
use onceward::{Filter, JournalErrorKind, OperationState, Outcome};

use crate::fixture::{Fixture, HOUR, MINUTE, charge};
use crate::support::clients::DAY;

on_both_stores! {
    a_row_shows_what_is_owed_and_since_when,
    a_listing_of_several_pages_has_every_row_once_in_order,
    a_listing_is_filtered_and_paged_in_the_database,
    a_filter_that_few_rows_pass_reaches_those_and_no_other,
    the_backlog_counts_each_origin,
    an_operator_cancels_or_hastens_a_row,
}

#[track_caller]
fn assert_near(actual: Duration, expected: Duration) {
    assert!(actual.abs_diff(expected) < 3 * MINUTE, "{actual:?} is not near {expected:?}");
}

async fn a_row_shows_what_is_owed_and_since_when(fixture: Fixture) {
    let client = fixture.client().scoped("live");
    let request = client.put("/cards/7?cvc=987").operation("a").body("4242");
    let queued = request.queue().delay(5 * HOUR).context("4343");
    let shown = format!("{queued:?}");
    fixture.database.commit([queued.encode().unwrap()]).await;
    fixture.database.age_rows(2 * HOUR).await;

    let row = fixture.only_row().await;
    assert_eq!((row.origin(), row.scope(), row.name()), (fixture.server.url(), Some("live"), "a"));
    assert_eq!((row.route(), row.context()), (Some("PUT /cards/7"), Some("4343")));
    assert_eq!(row.request().unwrap().body(), "4242");
    assert_eq!((row.state(), row.reason(), row.attempts()), (OperationState::Queued, None, 0));
    assert_near(row.age(), 2 * HOUR);
    assert_near(row.queued_at().elapsed().unwrap(), 2 * HOUR);
    assert_near(row.due_in(), 3 * HOUR);
    assert_near(row.expires_in().unwrap(), 3 * DAY + 3 * HOUR);
    let shown = format!("{shown} {row:?}").replace(fixture.server.url(), "");
    assert!(["987", "4242", "4343"].iter().all(|secret| !shown.contains(secret)), "{shown}");
}

async fn a_listing_of_several_pages_has_every_row_once_in_order(fixture: Fixture) {
    let client = fixture.client();
    let large = charge(&client, "large").body(vec![0; 2 << 20]).queue().encode().unwrap();
    fixture.database.commit(vec![large; 3]).await;
    fixture.queue_many(&client, 1100).await;

    let names: Vec<_> = fixture.rows().await.iter().map(|row| row.name().to_owned()).collect();
    assert_eq!(names[..3], ["large"; 3]);
    assert_eq!(names[3..], (0..1100).map(|n| format!("order/{n}")).collect::<Vec<_>>());
    let (mut named, mut count) = (fixture.outbox.rows().named("large"), 0);
    while let Some(row) = named.next().await {
        assert_eq!(row.unwrap().name(), "large");
        count += 1;
    }
    assert_eq!(count, 3);
}

async fn a_listing_is_filtered_and_paged_in_the_database(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "stuck").await;
    fixture.drain(&client).await;
    fixture.queue(&client.scoped("é"), "scoped").await;
    let elsewhere = client.post("https://other.example/").operation("elsewhere");
    fixture.database.commit([elsewhere.queue().encode().unwrap()]).await;

    let (all, first) = (|| fixture.admin().rows().unwrap(), fixture.row_named("stuck").await.id());
    for (mut rows, expected) in [
        (all().needing_attention(), &["stuck"][..]),
        (all().in_state(OperationState::Queued), &["scoped", "elsewhere"]),
        (all().in_state(OperationState::Unheard), &[]),
        (all().in_scope("é"), &["scoped"]),
        (all().in_scope("").at_origin(fixture.server.url()), &["stuck"]),
        (all().after(first), &["scoped", "elsewhere"]),
        (all().named("scoped").needing_attention(), &[]),
    ] {
        let mut names = Vec::new();
        while let Some(row) = rows.next().await {
            names.push(row.unwrap().name().to_owned());
        }
        assert_eq!(names, expected, "{rows:?}");
    }
}

async fn a_filter_that_few_rows_pass_reaches_those_and_no_other(fixture: Fixture) {
    let (client, admin) = (fixture.client(), fixture.admin());
    fixture.queue(&client.scoped("rare"), "first").await;
    fixture.queue_many(&client, 600).await;
    fixture.queue(&client.scoped("rare"), "last").await;

    let mut filter = Filter::default();
    filter.scope = Some("rare".into());
    let (mut listing, mut names) = (admin.list(filter), Vec::new());
    while let Some(operation) = listing.next().await {
        names.push(operation.unwrap().name().to_owned());
    }
    assert_eq!(names, ["first", "last"]);
    assert_eq!(admin.erase_scope("rare").await.unwrap(), 2);
    assert_eq!(fixture.rows().await.iter().filter(|it| it.route().is_some()).count(), 600);

    let backlog = fixture.outbox.backlog_by_scope().await.unwrap();
    let rows: Vec<_> = backlog.iter().map(|it| (it.scope(), it.rows())).collect();
    assert_eq!(rows, [(None, 600), (Some("rare"), 2)]);
}

async fn the_backlog_counts_each_origin(fixture: Fixture) {
    assert_eq!(fixture.outbox.backlog().await.unwrap(), []);
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "stuck").await;
    fixture.worker(&client).schedule([DAY]).drain().await.unwrap();
    fixture.database.age_rows(HOUR).await;
    fixture.queue(&client, "due").await;
    fixture.queue(&client.scoped("live"), "due").await;
    let later = client.post("https://other.example/").operation("a").queue().delay(DAY);
    fixture.database.commit([later.encode().unwrap()]).await;
    fixture.database.age_rows(HOUR).await;

    let [home, other] = &fixture.outbox.backlog().await.unwrap()[..] else { panic!("not two") };
    assert_eq!((home.origin(), other.origin()), (fixture.server.url(), "https://other.example"));
    assert_eq!((home.rows(), home.due(), home.needs_attention()), (3, 2, 1));
    assert_near(home.lag(), HOUR);
    assert_near(home.oldest(), 2 * HOUR);
    assert_eq!((other.rows(), other.due(), other.lag()), (1, 0, Duration::ZERO));
}

async fn an_operator_cancels_or_hastens_a_row(fixture: Fixture) {
    let (client, admin) = (fixture.client(), fixture.admin());
    let later = |name| charge(&client, name).queue().delay(DAY).encode().unwrap();
    fixture.database.commit(["a", "b", "c"].map(later)).await;
    let rows = fixture.rows().await;
    assert_eq!(rows[0].cancel(&admin).await.unwrap(), Outcome::NotApplied);
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.only().error().unwrap().kind(), onceward::ErrorKind::Cancelled);
    rows[1].reschedule(&admin, Duration::ZERO).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);

    assert_eq!(rows[1].cancel(&admin).await.unwrap_err().kind(), JournalErrorKind::NotFound);
    assert_eq!((fixture.only_row().await.name(), fixture.requests()), ("c", 1));
}
