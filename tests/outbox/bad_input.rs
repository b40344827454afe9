//! Bad rows, tables, handlers and settings: a clear error or a listed row, and nothing lost.

use std::future::{Ready, pending};
use std::time::Duration;

use onceward::{
    BoxError, Client, Credentials, Delivery, JournalErrorKind, MemoryJournal, OperationState,
    Outbox, Outcome, Worker,
};

use crate::fixture::{Fixture, HOUR, MOMENT, row};
use crate::support::clients;

on_both_stores! {
    a_damaged_row_is_listed_and_stops_no_other,
    a_row_that_is_mended_is_sent,
    a_row_with_senseless_columns_stops_no_other,
    a_newer_row_is_listed,
    a_row_that_is_too_large_is_listed,
    a_handler_that_fails_panics_or_hangs_is_told_again,
    a_callback_that_panics_stops_no_other_row,
    a_missing_table_is_a_clear_error,
    newer_tables_are_refused,
    a_worker_that_could_not_work_says_why,
}

async fn a_damaged_row_is_listed_and_stops_no_other(fixture: Fixture) {
    let client = fixture.client();
    let damage = [
        ("cut", "substr(request, 1, 100)", "not the text"),
        ("empty", "''", "not the text"),
        ("letter", "replace(request, '\"content\":\"eyJt', '\"content\":\"eyJu')", "checksum"),
        ("renamed", "replace(request, 'renamed', 'other')", "another origin, scope or name"),
        ("moved", "replace(request, '127.0.0.1', '127.0.0.2')", "not at its origin"),
        ("missing", "request", "missing"),
    ];
    for (name, text, _) in damage {
        fixture.queue(&client, name).await;
        fixture.database.rewrite(name, text).await;
    }
    let last = "(SELECT max(id) FROM onceward_outbox_jobs)";
    fixture.database.run(&format!("DELETE FROM onceward_outbox_requests WHERE id = {last}")).await;
    fixture.queue(&client, "sound").await;
    fixture.worker(&client).concurrency(1).drain().await.unwrap();

    assert_eq!((fixture.heard.only().name(), fixture.requests()), ("sound", 1));
    let rows = fixture.rows().await;
    assert_eq!(rows.len(), damage.len());
    for (row, (name, _, cause)) in rows.iter().zip(damage) {
        assert_eq!(
            (row.name(), row.state(), row.route()),
            (name, OperationState::Unreadable, None)
        );
        assert!(row.reason().unwrap().contains(cause), "{row:?}");
    }
    assert_eq!(fixture.outbox.backlog().await.unwrap()[0].needs_attention(), 6);
    let error = client.cancel(&fixture.outbox, "cut").await.unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::Unreadable);
    let error = client.deliver(&fixture.outbox, "cut").await.unwrap_err();
    assert!(
        error.outcome() == Outcome::Unknown && error.to_string().contains("damaged"),
        "{error}"
    );
}

async fn a_row_that_is_mended_is_sent(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    fixture.database.rewrite("a", "'x' || request").await;
    fixture.drain(&client).await;
    fixture.database.rewrite("a", "substr(request, 2)").await;
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn a_row_with_senseless_columns_stops_no_other(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 2).await;
    let senseless = match fixture.database.is_sqlite() {
        true => "queued = 'never', due = -9e18, attempts = 1e99, told = 'x', reason = x'ff00'",
        false => "queued = '-infinity', due = '-infinity', attempts = 2147483647, reason = '%ff'",
    };
    let edit = |set| format!("UPDATE onceward_outbox_jobs SET {set} WHERE name = 'order/0'");
    fixture.database.run(&edit(senseless)).await;
    for impossible in ["step = -5", "state = 'novel'", "stage = 'behind'"] {
        fixture.database.try_run(&edit(impossible)).await.unwrap_err();
    }
    assert_eq!(fixture.outbox.backlog().await.unwrap()[0].rows(), 2);
    fixture.worker(&client).concurrency(1).drain().await.unwrap();
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Applied; 2], 2));
}

async fn a_newer_row_is_listed(fixture: Fixture) {
    let client = fixture.client();
    let newer = row(&client, "newer").replace(r#""format":2"#, r#""format":3"#);
    fixture.database.commit([newer, row(&client, "a")]).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.only().name(), "a");
    let row = fixture.only_row().await;
    assert_eq!(row.state(), OperationState::Unreadable);
    assert!(row.reason().unwrap().contains("format 3, from a newer release"), "{row:?}");
    assert!(client.deliver(&fixture.outbox, "newer").await.is_err());
    assert_eq!(fixture.requests(), 1);
}

async fn a_row_that_is_too_large_is_listed(fixture: Fixture) {
    let client = fixture.client();
    let padded = row(&client, "large") + &" ".repeat(17 << 20);
    fixture.database.commit([padded, row(&client, "a")]).await;
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.only().name(), fixture.requests()), ("a", 1));
    assert!(fixture.only_row().await.reason().unwrap().contains("larger than 8 MiB"));
}

async fn a_handler_that_fails_panics_or_hangs_is_told_again(fixture: Fixture) {
    let client = fixture.client();
    for name in ["fails", "panics", "hangs", "works"] {
        fixture.queue(&client, name).await;
    }
    let handler = async |delivery: Delivery| match delivery.name() {
        "fails" => Err(format!("no\0 table é{}", "!".repeat(100_000)).into()),
        "panics" => panic!("on purpose"),
        "hangs" => pending().await,
        _ => Ok(()),
    };
    let worker = fixture.worker(&client).concurrency(1).handler_timeout(MOMENT);
    worker.on_outcome(handler).drain().await.unwrap();

    let rows = fixture.rows().await;
    assert_eq!(rows.len(), 3);
    for (row, cause) in rows.iter().zip(["no\0 table é", "panicked", "did not finish"]) {
        let reason = row.reason().unwrap();
        assert!(row.state() == OperationState::Unheard && reason.contains(cause), "{row:?}");
        assert!(reason.len() < 1000);
    }
    let panics_at_once = |_| -> Ready<Result<(), BoxError>> { panic!("on purpose") };
    fixture.database.age_rows(2 * HOUR).await;
    fixture.worker(&client).on_outcome(panics_at_once).drain().await.unwrap();

    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 3]);
    assert_eq!(fixture.requests(), 4);
    fixture.assert_empty().await;
}

async fn a_callback_that_panics_stops_no_other_row(fixture: Fixture) {
    let broken = fixture.builder().credentials(async |request| {
        assert_eq!(request.scope(), None, "on purpose");
        Ok(Credentials::bearer("token"))
    });
    let client = fixture.client();
    fixture.queue(&client.scoped("broken"), "a").await;
    fixture.queue(&client, "b").await;
    fixture.worker(&broken.build().unwrap()).all_scopes().concurrency(1).drain().await.unwrap();
    assert_eq!(fixture.heard.only().name(), "b");
    assert_eq!(fixture.only_row().await.state(), OperationState::Waiting);

    fixture.database.age_records(HOUR).await;
    fixture.drain_later(&client.scoped("broken")).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn reopen(fixture: &Fixture) -> String {
    let [place, _] = fixture.database.places();
    #[cfg(feature = "postgres")]
    if !fixture.database.is_sqlite() {
        return Outbox::postgres_existing(place).await.unwrap_err().to_string();
    }
    Outbox::sqlite_existing(place).await.unwrap_err().to_string()
}

async fn a_missing_table_is_a_clear_error(fixture: Fixture) {
    let client = fixture.client();
    let worker =
        tokio::spawn(fixture.worker(&client).poll_every(MOMENT).run_until(pending::<()>()));
    fixture.database.run("DROP TABLE onceward_outbox_jobs").await;
    let errors = [
        worker.await.unwrap().unwrap_err(),
        fixture.worker(&client).drain().await.unwrap_err(),
        fixture.outbox.push(row(&client, "a")).await.unwrap_err(),
        fixture.outbox.rows().next().await.unwrap().unwrap_err(),
        client.cancel(&fixture.outbox, "a").await.unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), JournalErrorKind::NotConfigured, "{error}");
        assert!(error.to_string().contains("onceward_outbox_jobs"), "{error}");
    }
    assert_eq!(client.deliver(&fixture.outbox, "a").await.unwrap_err().outcome(), Outcome::Unknown);
    assert!(reopen(&fixture).await.contains("onceward_outbox_jobs"));
    fixture.database.run("DROP TABLE onceward_outbox_format").await;
    assert!(reopen(&fixture).await.contains("there is no outbox there"));
}

async fn newer_tables_are_refused(fixture: Fixture) {
    fixture.database.run("INSERT INTO onceward_outbox_format VALUES (3)").await;
    assert!(reopen(&fixture).await.contains("format 3, from a newer release"));
}

async fn a_worker_that_could_not_work_says_why(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let in_memory = fixture.builder().journal(MemoryJournal::new()).build().unwrap();
    let workers: [(Worker, &str); 9] = [
        (client.worker(fixture.outbox.clone()), "without_handler"),
        (fixture.worker(&in_memory), "MemoryJournal"),
        (fixture.worker(&clients::builder(fixture.server.url()).build().unwrap()), "no journal"),
        (fixture.worker(&Client::new()), "no journal"),
        (fixture.worker(&client).concurrency(0), "concurrency"),
        (fixture.worker(&client).lease(Duration::ZERO), "lease"),
        (fixture.worker(&client).poll_every(Duration::ZERO), "poll_every"),
        (fixture.worker(&client).handler_timeout(Duration::ZERO), "handler_timeout"),
        (fixture.worker(&client).schedule([]), "schedule"),
    ];
    for (worker, cause) in workers {
        let error = worker.drain().await.unwrap_err();
        assert_eq!(error.kind(), JournalErrorKind::NotConfigured);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(in_memory.deliver(&fixture.outbox, "a").await.is_err());
    assert!(in_memory.cancel(&fixture.outbox, "a").await.is_err());
    assert_eq!(fixture.requests(), 0);

    let huge = fixture.worker(&client).concurrency(usize::MAX).lease(Duration::MAX);
    let huge = huge.poll_every(Duration::MAX).grace(Duration::MAX).handler_timeout(Duration::MAX);
    huge.schedule(std::iter::repeat(Duration::MAX)).drain().await.unwrap();
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}
