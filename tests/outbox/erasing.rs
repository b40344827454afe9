//! Erasing reaches rows and outcomes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onceward::testing::ServerFault::LoseAck;
use onceward::{Admin, Client, Finding, Outcome, StatusCode};
use serde_json::json;

use crate::fixture::{Fixture, charge};
use crate::support::clients::DAY;
use crate::support::outbox::AppDatabase;

on_both_stores! {
    erasing_a_scope_reaches_rows_that_are_queued_stuck_or_delivered,
    erasing_a_row_cancels_it,
    without_the_outbox_a_worker_blanks_the_row,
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
    assert!(client.erase("a").await.unwrap());
    assert!(Admin::new(&fixture.journal).lacks_outbox().await.unwrap());
    assert!(holds_the_card(&fixture).await && !fixture.admin().lacks_outbox().await.unwrap());

    fixture.drain_later(&client).await;
    assert!(!holds_the_card(&fixture).await);
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Unknown], 1));
}
