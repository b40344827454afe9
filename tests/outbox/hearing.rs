//! Each outcome is heard once: the acknowledging statement, and `onceward_outcomes`.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::{Client, Delivery, Finding, OperationState, Outcome, StatusCode, Worker};
use tokio::sync::Notify;

use crate::fixture::{Fixture, HOUR, charge, row, while_running};
use crate::support::child::{self, Child};
use crate::support::clients::keyed;
use crate::support::outbox::{acknowledge, open_journal, open_outbox};
use crate::support::raw::{RawServer, Step};

on_both_stores! {
    a_handler_that_dies_after_its_commit_credits_once,
    a_handler_that_fails_after_its_commit_is_not_told_again,
    a_handler_that_rolls_back_is_told_again,
    of_handlers_that_race_one_commits,
    a_name_queued_twice_is_heard_once_for_each_context_even_after_pruning,
    a_name_that_was_freed_is_heard_again,
    a_row_that_is_pruned_before_it_is_heard_is_applied_once,
    each_of_many_rows_with_an_endless_reply_ends,
    unknown_is_acknowledged_once_and_never_after_the_ending,
    a_mismatch_overwrites_no_ending_and_is_news_under_another_context,
    a_worker_that_stalls_while_telling_unknown_tells_the_ending_last,
    the_table_has_each_ending_and_each_unknown,
    the_table_obeys_store_answer_and_keep_settled,
    a_trigger_commits_once_for_each_ending_and_one_that_fails_holds_back_its_own_row,
}

const CREDIT: &str = "INSERT INTO credits VALUES (500)";

async fn open_wallet(fixture: &Fixture) -> String {
    fixture.database.run("CREATE TABLE credits (amount integer)").await;
    fixture.database.places()[0].clone()
}

/// Its handler has no guard but the statement.
fn crediting(fixture: &Fixture, client: &Client) -> Worker {
    let [place, _] = fixture.database.places();
    let credit = async move |it: Delivery| acknowledge(&place, it.receipt(), CREDIT).await;
    fixture.worker(client).on_outcome(credit)
}

/// Takes the rows as far as their handler, which fails, and gives what it was told.
async fn overhear(fixture: &Fixture, client: &Client) -> Delivery {
    let heard = fixture.heard.clone();
    let worker = fixture.worker(client).on_outcome(async move |delivery| {
        heard.note(delivery);
        Err("not now".into())
    });
    worker.drain().await.unwrap();
    fixture.heard.only()
}

async fn find_applied(fixture: &Fixture, client: &Client) {
    let revision = client.status("a").await.unwrap().map(|it| it.revision());
    let row = fixture.only_row().await;
    row.resolve(&fixture.admin(), revision, Finding::applied("seen")).await.unwrap();
}

async fn a_handler_that_dies_after_its_commit_credits_once(fixture: Fixture) {
    let (client, place, heard) =
        (fixture.client(), open_wallet(&fixture).await, fixture.heard.clone());
    fixture.queue(&client, "a").await;
    let doomed = fixture.worker(&client).on_outcome(async move |delivery: Delivery| {
        acknowledge(&place, delivery.receipt(), CREDIT).await?;
        heard.note(delivery);
        pending().await
    });
    tokio::select! {
        ended = doomed.drain() => panic!("{ended:?}"),
        () = fixture.heard.at_least(1) => {}
    }
    assert!(fixture.only_row().await.is_leased());

    fixture.database.age_rows(2 * HOUR).await;
    crediting(&fixture, &client).drain().await.unwrap();
    assert_eq!((fixture.database.count("credits").await, fixture.server.effects()), (1, 1));
    assert_eq!(fixture.outcomes().await, ["a applied"]);
    fixture.assert_empty().await;
}

async fn a_handler_that_fails_after_its_commit_is_not_told_again(fixture: Fixture) {
    let (client, place) = (fixture.client(), open_wallet(&fixture).await);
    fixture.queue(&client, "a").await;
    let worker = fixture.worker(&client).on_outcome(async move |delivery: Delivery| {
        acknowledge(&place, delivery.receipt(), CREDIT).await?;
        Err("the reply to COMMIT was lost".into())
    });
    worker.drain().await.unwrap();
    assert_eq!(fixture.database.count("credits").await, 1);
    fixture.assert_empty().await;
}

async fn a_handler_that_rolls_back_is_told_again(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    crediting(&fixture, &client).drain().await.unwrap();
    assert_eq!(
        (fixture.only_row().await.state(), fixture.outcomes().await),
        (OperationState::Unheard, vec![])
    );

    open_wallet(&fixture).await;
    fixture.database.age_rows(2 * HOUR).await;
    crediting(&fixture, &client).drain().await.unwrap();
    assert_eq!((fixture.database.count("credits").await, fixture.requests()), (1, 1));
}

async fn of_handlers_that_race_one_commits(fixture: Fixture) {
    let (client, place) = (fixture.client(), open_wallet(&fixture).await);
    fixture.queue(&client, "a").await;
    let delivery = overhear(&fixture, &client).await;
    let tries = (0..8).map(|_| acknowledge(&place, delivery.receipt(), CREDIT));
    let ended = futures_util::future::join_all(tries).await;

    let errors: Vec<_> =
        ended.into_iter().filter_map(Result::err).map(|it| format!("{it:?}")).collect();
    assert!(
        errors.len() == 7 && errors.iter().all(|it| it.contains("heard already")),
        "{errors:?}"
    );
    assert_eq!(fixture.database.count("credits").await, 1);
}

async fn a_name_queued_twice_is_heard_once_for_each_context_even_after_pruning(fixture: Fixture) {
    let client = fixture.client();
    open_wallet(&fixture).await;
    let queued = |context| charge(&client, "a").queue().context(context).encode().unwrap();
    fixture.database.commit(["x", "x", "y", "x"].map(queued)).await;
    crediting(&fixture, &client).drain().await.unwrap();
    assert_eq!(fixture.database.count("credits").await, 2);

    fixture.database.age_records(HOUR).await;
    assert_eq!(fixture.admin().prune_older_than(Duration::ZERO).await.unwrap(), 1);
    fixture.database.run("DELETE FROM onceward_outcomes").await;
    fixture.database.commit([queued("x")]).await;
    crediting(&fixture, &client).drain().await.unwrap();
    assert_eq!((fixture.database.count("credits").await, fixture.requests()), (2, 1));
    fixture.assert_empty().await;
}

async fn a_row_that_is_pruned_before_it_is_heard_is_applied_once(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.queue(&client, "a").await;
    assert!(client.deliver(&fixture.outbox, "a").await.unwrap().is_success());
    fixture.database.age_records(HOUR).await;
    assert_eq!(fixture.admin().prune_older_than(Duration::ZERO).await.unwrap(), 1);
    // Past its time as well, which must not make it `NotApplied`.
    fixture.database.age_rows(100 * HOUR).await;
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Applied], 1));
    fixture.assert_empty().await;
}

const LARGEST_REPLY: usize = 16 << 20;

#[tokio::test]
#[ignore = "a child process"]
async fn worker_that_reports_its_memory() {
    let Some(([outbox, journal], url)) = child::job::<([String; 2], String)>() else { return };
    let client = keyed(&url).journal(open_journal(&journal).await);
    let client = client.max_response_size(LARGEST_REPLY).build().unwrap();
    let worker = client.worker(open_outbox(&outbox).await).concurrency(64).without_handler();
    worker.drain().await.unwrap();
    child::report(&child::peak_memory());
}

async fn each_of_many_rows_with_an_endless_reply_ends(fixture: Fixture) {
    let server = RawServer::http1([Step::EndlessBody(StatusCode::OK); 64]);
    fixture.queue_many(&keyed(server.url()).build().unwrap(), 64).await;
    let job = (fixture.database.places(), server.url());
    let peak: Option<usize> =
        Child::spawn("hearing::worker_that_reports_its_memory", &job).report().await;

    let applied = fixture.database.count("onceward_outcomes WHERE outcome = 'applied'").await;
    assert_eq!((applied, server.arrivals().len()), (64, 64));
    fixture.assert_empty().await;
    // With no bound that they share, the replies alone would take twice this.
    assert!(peak.is_none_or(|bytes| bytes < 32 * LARGEST_REPLY), "{peak:?}");
}

async fn a_name_that_was_freed_is_heard_again(fixture: Fixture) {
    let client = fixture.client();
    open_wallet(&fixture).await;
    for round in 1..=2 {
        fixture.queue(&client, "a").await;
        crediting(&fixture, &client).drain().await.unwrap();
        assert_eq!(fixture.database.count("credits").await, round);
        let operation = fixture.admin().find("a").await.unwrap().remove(0);
        assert!(fixture.admin().free(&operation).await.unwrap());
    }
    assert_eq!(fixture.server.effects(), 2);
}

async fn unknown_is_acknowledged_once_and_never_after_the_ending(fixture: Fixture) {
    let (client, place) = (fixture.unkeyed().build().unwrap(), open_wallet(&fixture).await);
    let hear = async |it: &Delivery| acknowledge(&place, it.receipt(), CREDIT).await.is_ok();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    let unknown = overhear(&fixture, &client).await;
    find_applied(&fixture, &client).await;
    let ending = overhear(&fixture, &client).await;

    assert_eq!(
        [hear(&unknown).await, hear(&unknown).await, hear(&ending).await],
        [true, false, true]
    );
    assert_eq!(fixture.outcomes().await, ["a unknown", "a applied"]);
    fixture.database.run("DELETE FROM onceward_outbox_marks").await;
    assert_eq!([hear(&ending).await, hear(&unknown).await], [true, false]);
}

async fn a_mismatch_overwrites_no_ending_and_is_news_under_another_context(fixture: Fixture) {
    let client = fixture.client();
    open_wallet(&fixture).await;
    for (amount, context, commits) in [("2000", "x", 1), ("5000", "x", 1), ("5000", "y", 2)] {
        let queued = charge(&client, "a").body(amount).queue().context(context);
        fixture.database.commit([queued.encode().unwrap()]).await;
        crediting(&fixture, &client).drain().await.unwrap();
        assert_eq!(fixture.database.count("credits").await, commits);
    }
    assert_eq!(fixture.outcomes().await, ["a applied", "a unknown"]);
    assert_eq!(fixture.outbox.backlog().await.unwrap()[0].needs_attention(), 2);
}

async fn a_worker_that_stalls_while_telling_unknown_tells_the_ending_last(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    let (stalls, wakes) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (stalled, woken, heard) = (stalls.clone(), wakes.clone(), fixture.heard.clone());
    let worker = fixture.worker(&client).on_outcome(async move |delivery: Delivery| {
        if delivery.outcome() == Outcome::Unknown {
            stalls.notify_one();
            woken.notified().await;
        }
        heard.note(delivery);
        Ok(())
    });
    while_running(worker, async {
        stalled.notified().await;
        let revision = client.status("a").await.unwrap().unwrap().revision();
        client.resolve("a", revision, Finding::applied("seen")).await.unwrap();
        fixture.database.age_rows(2 * HOUR).await;
        fixture.drain(&client).await;
        wakes.notify_one();
    })
    .await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied, Outcome::Unknown, Outcome::Applied]);
    assert_eq!(fixture.outcomes().await, ["a applied"]);
}

async fn the_table_has_each_ending_and_each_unknown(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap().scoped("é");
    fixture.server.script([None, Some(StatusBefore(StatusCode::BAD_REQUEST)), Some(LoseAck)]);
    let queued = |name| charge(&client, name).queue().context("order 7").encode().unwrap();
    fixture.database.commit(["paid", "refused", "a"].map(queued)).await;
    let drain =
        async || fixture.worker(&client).without_handler().concurrency(1).drain().await.unwrap();
    drain().await;
    find_applied(&fixture, &client).await;
    drain().await;

    let expected = ["paid applied", "refused not_applied", "a unknown", "a applied"];
    assert_eq!(fixture.outcomes().await, expected);
    let origin = fixture.server.url();
    let all = format!(
        "origin = '{origin}' AND scope = 'é' AND context = 'order 7' AND ended_at IS NOT NULL"
    );
    for (condition, rows) in [
        (&*all, 4),
        (r#"name = 'paid' AND status = 201 AND body = '{"id":"effect_1"}' AND error IS NULL"#, 1),
        ("name = 'refused' AND status = 400", 1),
        ("outcome = 'unknown' AND status IS NULL AND error LIKE '%repeat%'", 1),
    ] {
        let found = fixture.database.count(&format!("onceward_outcomes WHERE {condition}")).await;
        assert_eq!(found, rows, "{condition}");
    }
}

async fn the_table_obeys_store_answer_and_keep_settled(fixture: Fixture) {
    let client = fixture.client();
    let private = charge(&client, "private").store_answer(false).queue().encode().unwrap();
    fixture.database.commit([private, row(&client, "kept")]).await;
    fixture.drain(&client).await;
    let with_body = "SELECT name FROM onceward_outcomes WHERE body IS NOT NULL";
    assert_eq!(fixture.database.texts(with_body).await, ["kept"]);

    fixture.database.run("UPDATE onceward_outcomes SET keep_until = '2001-01-01 00:00:00'").await;
    fixture.drain(&client).await;
    assert_eq!(
        (fixture.database.texts(with_body).await.len(), fixture.outcomes().await.len()),
        (0, 2)
    );
}

async fn a_trigger_commits_once_for_each_ending_and_one_that_fails_holds_back_its_own_row(
    fixture: Fixture,
) {
    let pay = "INSERT INTO paid VALUES (NEW.name);";
    let trigger = match fixture.database.is_sqlite() {
        true => format!("CREATE TRIGGER pay AFTER INSERT ON onceward_outcomes BEGIN {pay} END"),
        false => format!(
            "CREATE FUNCTION pay() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {pay} RETURN NULL; END $$;
             CREATE TRIGGER pay AFTER INSERT ON onceward_outcomes FOR EACH ROW EXECUTE FUNCTION pay()"
        ),
    };
    let table = "CREATE TABLE paid (name text UNIQUE); INSERT INTO paid VALUES ('order/7')";
    fixture.database.run(&format!("{table}; {trigger}")).await;
    let client = fixture.client();
    fixture.queue_many(&client, 20).await;
    fixture.queue_many(&client, 5).await;
    fixture.worker(&client).without_handler().drain().await.unwrap();

    let left = fixture.only_row().await;
    assert_eq!(
        (left.name(), left.state(), fixture.outcomes().await.len()),
        ("order/7", OperationState::Unheard, 19)
    );
    assert!(left.reason().unwrap().to_lowercase().contains("unique"), "{left:?}");
    fixture.database.run("DELETE FROM paid WHERE name = 'order/7'").await;
    fixture.database.age_rows(2 * HOUR).await;
    fixture.worker(&client).without_handler().drain().await.unwrap();
    assert_eq!((fixture.database.count("paid").await, fixture.requests()), (20, 20));
    fixture.assert_empty().await;
}
