//! An outbox knows its journal, and a row its own record.

use std::sync::Arc;
use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::{
    Action, Admin, Client, Contract, ErrorKind, Finding, Journal, JournalError, JournalErrorKind,
    KeyRule, Obstacle, OperationState, Outcome, StatusCode,
};

use crate::fixture::{Fixture, HOUR, charge, row};
use crate::support::clients::{DAY, JournalFile};

on_both_stores! {
    another_journal_is_refused_by_all_that_could_send_or_cancel,
    after_rebind_each_row_that_was_ever_due_needs_a_person,
    a_look_up_settles_rows_after_rebind,
    after_rebind_no_twin_closes_the_name_or_is_sent,
    a_finding_on_one_twin_speaks_for_all,
    erasing_an_unaccounted_row_does_not_cancel_it,
    a_rejection_in_a_restored_journal_does_not_let_a_row_be_cancelled,
    a_mismatch_that_has_since_got_its_name_is_not_discarded,
    a_leased_row_is_not_discarded,
    a_name_is_freed_only_with_the_outbox_and_when_no_row_waits,
    a_mismatch_stays_listed_until_it_is_discarded_and_is_never_the_others_ending,
    deliver_and_cancel_cannot_tell_which_of_two_requests_is_meant,
    only_a_row_that_nothing_else_can_end_is_discarded,
    a_row_in_doubt_ends_truly_after_the_contract_has_changed,
    a_row_that_cannot_be_sent_is_given_up_even_after_a_retry,
    a_row_whose_record_is_damaged_is_listed,
    a_row_with_no_record_can_be_paused,
    a_row_between_attempts_can_be_paused_by_its_name,
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, JournalError>,
    kind: JournalErrorKind,
    cause: &str,
) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}

async fn with_new_journal(fixture: &mut Fixture) -> JournalFile {
    let file = JournalFile::new();
    fixture.journal = Arc::new(file.open().await) as Arc<dyn Journal>;
    file
}

async fn another_journal_is_refused_by_all_that_could_send_or_cancel(mut fixture: Fixture) {
    let first = fixture.unkeyed().build().unwrap();
    fixture.queue(&first, "a").await;
    assert!(first.deliver(&fixture.outbox, "a").await.unwrap().is_success());

    let _file = with_new_journal(&mut fixture).await;
    let (other, admin, row) =
        (fixture.unkeyed().build().unwrap(), fixture.admin(), fixture.only_row().await);
    let refusals = [
        fixture.worker(&other).drain().await,
        other.cancel(&fixture.outbox, "a").await.map(drop),
        row.cancel(&admin).await.map(drop),
        row.resolve(&admin, None, Finding::not_applied("none")).await,
        row.reschedule(&admin, HOUR).await,
        row.operation(&admin).await.map(drop),
        admin.act(&row.clone().into(), Action::Pause).await,
    ];
    for refusal in refusals {
        assert_refused(refusal, JournalErrorKind::NotConfigured, "onceward outbox rebind");
    }
    let error = other.deliver(&fixture.outbox, "a").await.unwrap_err();
    assert!(
        error.outcome() == Outcome::Unknown && error.to_string().contains("journal"),
        "{error}"
    );

    fixture.drain(&first).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Applied], 1));
}

/// One row was applied, one was never sent, and one is not due. Then the journal is lost.
async fn lose_the_journal(fixture: &mut Fixture) -> JournalFile {
    let client = fixture.unkeyed().build().unwrap();
    fixture.queue(&client, "applied").await;
    fixture.queue(&client, "unsent").await;
    fixture.database.commit([charge(&client, "later").queue().delay(DAY).encode().unwrap()]).await;
    assert!(client.deliver(&fixture.outbox, "applied").await.unwrap().is_success());
    let file = with_new_journal(fixture).await;
    assert_refused(
        fixture.admin().rebind("http://typo.example").await,
        JournalErrorKind::NotFound,
        "typo",
    );
    assert_eq!(fixture.admin().rebind(fixture.server.url()).await.unwrap(), 2);
    file
}

async fn after_rebind_each_row_that_was_ever_due_needs_a_person(mut fixture: Fixture) {
    let _file = lose_the_journal(&mut fixture).await;
    let (client, admin) =
        (fixture.unkeyed().quiet_period(Default::default()).build().unwrap(), fixture.admin());
    assert_eq!(fixture.row_named("applied").await.obstacle(), Some(Obstacle::Unaccounted));
    assert_eq!(client.cancel(&fixture.outbox, "applied").await.unwrap(), Outcome::Unknown);
    assert_eq!(fixture.row_named("applied").await.cancel(&admin).await.unwrap(), Outcome::Unknown);
    assert_eq!(
        client.deliver(&fixture.outbox, "unsent").await.unwrap_err().outcome(),
        Outcome::Unknown
    );
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Unknown; 2], 1));

    for (name, finding) in
        [("applied", Finding::applied("seen")), ("unsent", Finding::not_applied("none"))]
    {
        let row = fixture.row_named(name).await;
        let revision = row.operation(&admin).await.unwrap().map(|it| it.revision());
        row.resolve(&admin, revision, finding).await.unwrap();
    }
    fixture.drain(&client).await;
    fixture.database.age_rows(DAY).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.sent(), ["applied", "unsent", "later"]);
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 3]);
}

async fn a_look_up_settles_rows_after_rebind(mut fixture: Fixture) {
    let _file = lose_the_journal(&mut fixture).await;
    let client = fixture.unkeyed().quiet_period(Default::default()).look_up(
        async |_, it: onceward::Operation| {
            Ok(Some(if it.name() == "applied" {
                Finding::applied("seen")
            } else {
                Finding::not_applied("none")
            }))
        },
    );
    let client = client.build().unwrap();
    for _ in 0..3 {
        fixture.drain_later(&client).await;
    }
    assert_eq!(fixture.sent(), ["applied", "unsent"]);
    assert_eq!(fixture.only_row().await.name(), "later");
}

async fn after_rebind_no_twin_closes_the_name_or_is_sent(mut fixture: Fixture) {
    let _file = lose_the_journal(&mut fixture).await;
    let (client, admin) = (fixture.unkeyed().build().unwrap(), fixture.admin());
    fixture.queue(&client, "applied").await;
    let twin = fixture.rows().await.pop().unwrap();
    assert_eq!(twin.cancel(&admin).await.unwrap(), Outcome::Unknown);
    assert_refused(twin.reschedule(&admin, HOUR).await, JournalErrorKind::WrongState, "applied");

    // So that the twin is stepped first.
    let others = format!(
        "UPDATE onceward_outbox_jobs SET stage = 'scheduled', due = (
        SELECT max(due) FROM onceward_outbox_jobs) WHERE id <> {}",
        twin.id()
    );
    fixture.database.run(&others).await;
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Unknown], 1));
    assert_eq!(fixture.database.texts(UNACCOUNTED).await, ["unsent"]);
}

const UNACCOUNTED: &str = "SELECT name FROM onceward_outbox_jobs WHERE unaccounted";

async fn a_finding_on_one_twin_speaks_for_all(mut fixture: Fixture) {
    let _file = lose_the_journal(&mut fixture).await;
    let client = fixture.unkeyed().build().unwrap();
    fixture.queue(&client, "unsent").await;
    let twin = fixture.rows().await.pop().unwrap();
    twin.resolve(&fixture.admin(), None, Finding::not_applied("none")).await.unwrap();
    assert_eq!(fixture.database.texts(UNACCOUNTED).await, ["applied"]);
    fixture.drain(&client).await;
    assert_eq!(fixture.sent(), ["applied", "unsent"]);
}

async fn erasing_an_unaccounted_row_does_not_cancel_it(fixture: Fixture) {
    let (client, admin) = (fixture.unkeyed().build().unwrap(), fixture.admin());
    // The journal is as a backup would have it: the name is free, and tied to its row.
    fixture.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    fixture.queue(&client, "restored").await;
    fixture.drain(&client).await;
    fixture.database.commit(["paused", "paused alone", "twin"].map(|it| row(&client, it))).await;
    admin.rebind(fixture.server.url()).await.unwrap();
    fixture.queue(&client, "twin").await;
    for name in ["paused", "paused alone"] {
        admin.act(&fixture.row_named(name).await.into(), Action::Pause).await.unwrap();
    }

    assert_refused(client.erase("paused alone").await, JournalErrorKind::NotConfigured, "outbox");
    for name in ["restored", "paused", "twin"] {
        admin.erase(&fixture.row_named(name).await.into()).await.unwrap();
    }
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Unknown; 4], 1));
}

async fn a_rejection_in_a_restored_journal_does_not_let_a_row_be_cancelled(fixture: Fixture) {
    let (client, admin) = (fixture.client(), fixture.admin());
    fixture.server.script([StatusBefore(StatusCode::BAD_REQUEST)]);
    assert_eq!(charge(&client, "a").send().await.unwrap().status(), StatusCode::BAD_REQUEST);
    fixture.queue(&client, "a").await;
    admin.rebind(fixture.server.url()).await.unwrap();
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
    assert_eq!(fixture.only_row().await.cancel(&admin).await.unwrap(), Outcome::Unknown);
}

/// As an attempt would have left it while another request had its name.
const AS_MISMATCH: &str = "UPDATE onceward_outbox_jobs SET state = 'stuck', obstacle = 'mismatch'";

async fn a_mismatch_that_has_since_got_its_name_is_not_discarded(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    fixture.database.run(AS_MISMATCH).await;
    let discarded = fixture.admin().act(&fixture.only_row().await.into(), Action::Discard).await;
    assert_refused(discarded, JournalErrorKind::WrongState, "sent since");
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn a_leased_row_is_not_discarded(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(HOUR).encode().unwrap()]).await;
    fixture.database.run(&format!("{AS_MISMATCH}, lease = 1, leased_until = due")).await;
    let (admin, row) = (fixture.admin(), fixture.only_row().await.into());
    assert_refused(admin.act(&row, Action::Discard).await, JournalErrorKind::Changed, "worker");
    fixture.database.run("UPDATE onceward_outbox_jobs SET leased_until = queued").await;
    admin.act(&row, Action::Discard).await.unwrap();
    fixture.assert_empty().await;
}

async fn a_name_is_freed_only_with_the_outbox_and_when_no_row_waits(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    assert!(client.deliver(&fixture.outbox, "a").await.unwrap().is_success());
    let (operation, alone) =
        (fixture.admin().find("a").await.unwrap().remove(0), Admin::new(&fixture.journal));
    assert_refused(
        fixture.admin().free(&operation).await,
        JournalErrorKind::WrongState,
        "a row waits",
    );
    fixture.drain(&client).await;
    assert_refused(alone.free(&operation).await, JournalErrorKind::NotConfigured, "outbox");
    assert!(fixture.admin().free(&operation).await.unwrap());
    assert_eq!(fixture.requests(), 1);
}

async fn assert_cannot_tell(fixture: &Fixture, client: &Client) {
    let error = client.deliver(&fixture.outbox, "a").await.unwrap_err();
    assert_eq!((error.outcome(), error.kind()), (Outcome::Unknown, ErrorKind::Mismatch), "{error}");
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
}

async fn a_mismatch_stays_listed_until_it_is_discarded_and_is_never_the_others_ending(
    fixture: Fixture,
) {
    let client = fixture.client();
    for amount in ["2000", "5000"] {
        fixture
            .database
            .commit([charge(&client, "a").body(amount).queue().encode().unwrap()])
            .await;
        fixture.drain(&client).await;
    }
    fixture.drain_later(&client).await;
    assert_eq!(fixture.outcomes().await, ["a applied"]);
    assert_eq!(fixture.heard.take()[1].error().unwrap().kind(), ErrorKind::Mismatch);
    let row = fixture.only_row().await;
    assert_eq!((row.state(), row.obstacle()), (OperationState::Stuck, Some(Obstacle::Mismatch)));
    assert_cannot_tell(&fixture, &client).await;
    assert_eq!(row.cancel(&fixture.admin()).await.unwrap(), Outcome::Unknown);

    fixture.drain(&client).await;
    fixture.admin().act(&row.clone().into(), Action::Discard).await.unwrap();
    fixture.assert_empty().await;
    assert_cannot_tell(&fixture, &client).await;
    assert_eq!(fixture.sent(), ["2000"]);
}

async fn deliver_and_cancel_cannot_tell_which_of_two_requests_is_meant(fixture: Fixture) {
    let client = fixture.client();
    let queued = |amount| charge(&client, "a").body(amount).queue().encode().unwrap();
    fixture.database.commit(["2000", "2000"].map(queued)).await;
    assert!(client.deliver(&fixture.outbox, "a").await.unwrap().is_success());
    fixture.database.commit([queued("5000")]).await;
    assert_cannot_tell(&fixture, &client).await;
    assert_eq!(fixture.sent(), ["2000"]);
}

async fn only_a_row_that_nothing_else_can_end_is_discarded(fixture: Fixture) {
    let (client, admin) = (fixture.unkeyed().build().unwrap(), fixture.admin());
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "in doubt").await;
    fixture.drain(&client).await;
    for name in ["unsent", "damaged"] {
        fixture.queue(&client, name).await;
    }
    fixture.database.rewrite("damaged", "''").await;
    let [in_doubt, unsent, damaged] = fixture.rows().await.try_into().unwrap();
    assert_refused(
        admin.act(&in_doubt.clone().into(), Action::Discard).await,
        JournalErrorKind::WrongState,
        "resolve",
    );
    assert_refused(
        admin.act(&unsent.clone().into(), Action::Discard).await,
        JournalErrorKind::WrongState,
        "cancel",
    );
    admin.act(&damaged.clone().into(), Action::Discard).await.unwrap();
    assert_refused(
        admin.act(&damaged.clone().into(), Action::Discard).await,
        JournalErrorKind::NotFound,
        "gone",
    );
    assert_eq!(fixture.rows().await.len(), 2);
}

/// Leaves a row in doubt, and resolves it under a contract that wants a key in a JSON body.
async fn resolve_under_another_contract(
    fixture: &Fixture,
    body: &'static str,
    finding: Finding,
) -> Client {
    let before = fixture.unkeyed().quiet_period(Duration::ZERO).build().unwrap();
    let request = charge(&before, "a").header("x-shop", "1");
    let request = request.header("content-type", "application/json").body(body);
    fixture.database.commit([request.queue().encode().unwrap()]).await;
    fixture.server.script([LoseAck]);
    fixture.drain(&before).await;

    let changed =
        Contract::http().keyed_route("POST /charges", KeyRule::body("/key").retention(DAY));
    let changed = changed.and_then(|it| it.account_header("x-shop")).unwrap();
    let after = fixture.builder().contract(changed).build().unwrap();
    fixture.drain_later(&after).await;
    let (row, revision) =
        (fixture.only_row().await, after.status("a").await.unwrap().unwrap().revision());
    assert_ne!(row.obstacle(), Some(Obstacle::Mismatch));
    row.resolve(&fixture.admin(), Some(revision), finding).await.unwrap();
    after
}

async fn a_row_in_doubt_ends_truly_after_the_contract_has_changed(fixture: Fixture) {
    let after =
        resolve_under_another_contract(&fixture, r#"{"key":"k"}"#, Finding::applied("seen")).await;
    fixture.drain(&after).await;
    assert_eq!(
        (fixture.heard.outcomes(), fixture.requests()),
        (vec![Outcome::Unknown, Outcome::Applied], 1)
    );
    fixture.assert_empty().await;
}

async fn a_row_that_cannot_be_sent_is_given_up_even_after_a_retry(fixture: Fixture) {
    let after =
        resolve_under_another_contract(&fixture, "not JSON", Finding::not_applied("none")).await;
    fixture.only_row().await.retry(&fixture.admin()).await.unwrap();
    fixture.drain(&after).await;
    assert_eq!(
        (fixture.heard.outcomes(), fixture.requests()),
        (vec![Outcome::Unknown, Outcome::NotApplied], 1)
    );
}

async fn a_row_whose_record_is_damaged_is_listed(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    fixture.database.tamper(crate::support::tampering::Tampering::Damage("a")).await;
    fixture.drain_later(&client).await;
    let row = fixture.outbox.rows().needing_attention().next().await.unwrap().unwrap();
    assert!(row.reason().unwrap().contains("record"), "{row:?}");
    assert_eq!(fixture.requests(), 1);
}

async fn a_row_with_no_record_can_be_paused(fixture: Fixture) {
    let (client, admin) = (fixture.client(), fixture.admin());
    fixture.queue(&client, "a").await;
    admin.act(&fixture.only_row().await.into(), Action::Pause).await.unwrap();
    assert_eq!(client.deliver(&fixture.outbox, "a").await.unwrap_err().outcome(), Outcome::Unknown);
    fixture.drain_later(&client).await;
    let row = fixture.only_row().await;
    assert_eq!((row.obstacle(), fixture.requests()), (Some(Obstacle::Paused), 0));

    admin.act(&row.clone().into(), Action::Unpause).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.outcomes().pop(), fixture.requests()), (Some(Outcome::Applied), 1));
}

async fn a_row_between_attempts_can_be_paused_by_its_name(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    client.pause("a").await.unwrap();
    fixture.drain_later(&client).await;
    assert_eq!(fixture.requests(), 1);
    client.unpause("a").await.unwrap();
    fixture.drain_later(&client).await;
    assert_eq!(fixture.server.effects(), 1);
}
