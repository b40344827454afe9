//! Erasing reaches rows and outcomes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::{
    Admin, Client, ErrorKind, Finding, JournalError, JournalErrorKind, Obstacle, Outcome,
    StatusCode,
};
use serde_json::json;

use crate::fixture::{Fixture, HOUR, charge};
use crate::support::clients::{DAY, builder};
use crate::support::outbox::AppDatabase;

on_both_stores! {
    erasing_a_scope_reaches_rows_that_are_queued_stuck_or_delivered,
    erasing_a_row_cancels_it,
    without_the_outbox_a_worker_blanks_the_row,
    without_the_outbox_it_fails_unless_the_name_is_a_plain_calls,
    without_the_outbox_a_row_between_attempts_is_cancelled_by_its_worker,
    without_the_outbox_a_row_that_a_restored_journal_forgot_stays_unknown,
}

const CARD: &str = "4242-4242-4242-4242";

async fn queue(fixture: &Fixture, client: &Client, name: &str) {
    fixture.server.answer(StatusCode::OK, json!({ "card": CARD }));
    let request = charge(client, name).query(&[("card", CARD)]).header("x-card", CARD).body(CARD);
    fixture.outbox.push(request.queue().encode().unwrap()).await.unwrap();
}

/// In the tables, or on SQLite anywhere in the app's files.
async fn holds_the_card(fixture: &Fixture) -> bool {
    let stored = match &fixture.database {
        AppDatabase::Sqlite(_) => {
            let read = |end| std::fs::read(format!("{}{end}", fixture.database.places()[0]));
            String::from_utf8_lossy(&["", "-wal"].map(|end| read(end).unwrap_or_default()).concat())
                .into()
        }
        #[cfg(feature = "postgres")]
        AppDatabase::Postgres(_) => {
            let all = "SELECT request FROM onceward_outbox_requests UNION ALL SELECT t::text FROM onceward_outcomes t";
            fixture.database.texts(all).await.concat()
        }
    };
    let mut forms =
        (0..3).map(|skip| BASE64_STANDARD.encode(&CARD[skip..skip + 15])).chain([CARD.into()]);
    forms.any(|form| stored.contains(&form))
}

async fn erasing_a_scope_reaches_rows_that_are_queued_stuck_or_delivered(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap().scoped("ada");
    fixture.server.script([None, Some(LoseAck)]);
    for name in ["delivered", "stuck"] {
        queue(&fixture, &client, name).await;
        fixture.drain(&client).await;
    }
    queue(&fixture, &client, "queued").await;
    fixture.queue(&client.scoped("grace"), "kept").await;
    assert!(holds_the_card(&fixture).await);

    assert_eq!(fixture.admin().erase_scope("ada").await.unwrap(), 3);
    assert!(!holds_the_card(&fixture).await);
    let stuck = fixture.row_named("stuck").await;
    assert_eq!((stuck.route(), stuck.request().is_none()), (None, true));
    let revision = client.status("stuck").await.unwrap().map(|it| it.revision());
    stuck.resolve(&fixture.admin(), revision, Finding::applied("seen")).await.unwrap();
    fixture.worker(&client).all_scopes().drain().await.unwrap();

    let mut outcomes = fixture.outcomes().await;
    outcomes.sort();
    let expected = [
        "delivered applied",
        "kept applied",
        "queued not_applied",
        "stuck applied",
        "stuck unknown",
    ];
    assert_eq!((outcomes, fixture.requests()), (expected.map(String::from).into(), 3));
    fixture.assert_empty().await;
}

async fn erasing_a_row_cancels_it(fixture: Fixture) {
    let client = fixture.client();
    let row = charge(&client, "a").body(CARD).queue().delay(DAY).context("order 7");
    fixture.outbox.push(row.encode().unwrap()).await.unwrap();
    fixture.admin().erase(&fixture.only_row().await.into()).await.unwrap();
    assert!(!holds_the_card(&fixture).await);
    fixture.drain(&client).await;

    let heard = fixture.heard.only();
    assert_eq!(
        (heard.outcome(), heard.context(), fixture.requests()),
        (Outcome::NotApplied, Some("order 7"), 0)
    );
    assert_eq!(fixture.database.count("onceward_outcomes WHERE context IS NULL").await, 1);
}

async fn without_the_outbox_a_worker_blanks_the_row(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([LoseAck]);
    queue(&fixture, &client, "a").await;
    fixture.drain(&client).await;
    assert_incomplete(client.erase("a").await);
    assert!(Admin::new(&fixture.journal).lacks_outbox().await.unwrap());
    assert!(holds_the_card(&fixture).await && !fixture.admin().lacks_outbox().await.unwrap());

    fixture.drain_later(&client).await;
    assert!(!holds_the_card(&fixture).await);
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Unknown], 1));
}

#[track_caller]
fn assert_incomplete<T: std::fmt::Debug>(erased: Result<T, JournalError>) {
    let error = erased.unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::NotConfigured);
    assert!(error.to_string().contains("may still be sent"), "{error}");
}

async fn without_the_outbox_it_fails_unless_the_name_is_a_plain_calls(fixture: Fixture) {
    let client = fixture.client().scoped("ada");
    queue(&fixture, &client, "delivered").await;
    fixture.drain(&client).await;
    assert!(charge(&client, "called").send().await.unwrap().is_success());
    fixture.server.script([StatusBefore(StatusCode::BAD_REQUEST)]);
    assert!(!charge(&client, "corrected").send().await.unwrap().is_success());
    for name in ["unsent", "corrected"] {
        queue(&fixture, &client, name).await;
    }

    assert!(client.erase("called").await.unwrap());
    for name in ["delivered", "unsent", "corrected"] {
        assert_incomplete(client.erase(name).await);
    }
    assert_eq!(client.status("delivered").await.unwrap().unwrap().route(), None);
    assert_incomplete(client.erase_scope().await);
    assert_incomplete(Admin::new(&fixture.journal).erase_scope("ada").await);

    assert_eq!(fixture.admin().erase_scope("ada").await.unwrap(), 4);
    fixture.drain(&client).await;
    assert_eq!((holds_the_card(&fixture).await, fixture.requests()), (false, 3));
}

/// Leaves the name `a` free, and tied to its row.
async fn refuse_once(fixture: &Fixture) -> Client {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    queue(fixture, &client, "a").await;
    fixture.drain(&client).await;
    client
}

async fn without_the_outbox_a_row_between_attempts_is_cancelled_by_its_worker(fixture: Fixture) {
    let client = refuse_once(&fixture).await;
    assert_incomplete(client.erase("a").await);
    fixture.database.age_records(DAY).await;
    assert_eq!(fixture.admin().prune_older_than(HOUR).await.unwrap(), 0);
    fixture.drain_later(&client).await;

    let error = fixture.heard.only().error().map(|it| (it.outcome(), it.kind()));
    assert_eq!(error, Some((Outcome::NotApplied, ErrorKind::Cancelled)));
    assert_eq!(client.status("a").await.unwrap().unwrap().route(), None);
    assert_eq!((holds_the_card(&fixture).await, fixture.requests()), (false, 1));
}

async fn without_the_outbox_a_row_that_a_restored_journal_forgot_stays_unknown(fixture: Fixture) {
    let client = refuse_once(&fixture).await;
    // The row is then applied, which the journal does not know, as if it were a backup.
    let forgetful = builder(fixture.server.url()).build().unwrap();
    assert!(forgetful.post("/charges").send().await.unwrap().is_success());
    fixture.admin().rebind(fixture.server.url()).await.unwrap();

    assert_incomplete(client.erase("a").await);
    assert!(client.status("a").await.unwrap().is_none());
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.server.effects()), (vec![Outcome::Unknown], 1));
    let (row, record) = (fixture.only_row().await, client.status("a").await.unwrap().unwrap());
    assert_eq!((row.obstacle(), record.route()), (Some(Obstacle::Unaccounted), None));
    assert!(!holds_the_card(&fixture).await && record.request().is_none());

    row.resolve(&fixture.admin(), Some(record.revision()), Finding::applied("seen")).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Applied], 2));
}
