//! Doing without stored bodies and answers, and erasing them.

use onceward::testing::ServerFault::{LoseAck, LoseRequest};
use onceward::testing::TestServer;
use onceward::{Client, ErrorKind, JournalErrorKind, Obstacle, Outcome};

use crate::fixture::{Fixture, MANY, assert_ends, charge, leave_open, send_all, status};
use crate::support::clients;
use crate::support::tampering::Tampering;

on_every_journal!(
    without_a_stored_body_only_the_same_bytes_are_sent_again,
    without_a_stored_answer_a_repeat_gives_the_outcome,
    an_erased_operation_still_cannot_be_applied_twice,
    erasing_a_scope_reaches_all_of_it_and_nothing_else,
);
on_sql_journals!(a_damaged_record_stops_no_other_from_being_erased);

async fn without_a_stored_body_only_the_same_bytes_are_sent_again(f: Fixture) {
    let client = f.builder().store_request_bodies(false).build().unwrap();
    let call = |json| charge(&client, "a").header("content-type", "application/json").body(json);
    leave_open(&f.server, LoseAck, [call(r#"{"a":1,"b":2}"#)]).await;

    assert_ends(client.resume("a").await, ErrorKind::RequestNotStored, Outcome::Unknown);
    let reordered = call(r#"{"b":2,"a":1}"#).send().await;
    assert_ends(reordered, ErrorKind::RequestNotStored, Outcome::Unknown);
    assert_eq!(f.requests(), 1);

    assert!(call(r#"{"a":1,"b":2}"#).send().await.unwrap().is_success());
    assert_eq!(f.server.effects(), 1);
}

async fn without_a_stored_answer_a_repeat_gives_the_outcome(f: Fixture) {
    let (client, discreet) = (f.client(), f.builder().store_answers(false).build().unwrap());
    assert!(charge(&discreet, "by client").send().await.unwrap().is_success());
    assert!(charge(&client, "by request").store_answer(false).send().await.unwrap().is_success());
    leave_open(&f.server, LoseAck, [charge(&discreet, "recovered")]).await;
    assert_eq!(client.recover().await.unwrap().applied(), 1);
    f.reject(&discreet, "rejected").await;
    let requests = f.requests();

    for name in ["by client", "by request", "recovered"] {
        let result = charge(&client, name).send().await;
        assert_ends(result, ErrorKind::AnswerNotStored, Outcome::Applied);
    }
    let result = charge(&client, "rejected").send().await;
    assert_ends(result, ErrorKind::AnswerNotStored, Outcome::NotApplied);
    assert_eq!(f.requests(), requests);
}

async fn an_erased_operation_still_cannot_be_applied_twice(f: Fixture) {
    let client = f.client();
    assert!(charge(&client, "applied").send().await.unwrap().is_success());
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;
    let before = status(&client, "applied").await;

    for name in ["applied", "open", "applied"] {
        assert!(client.erase(name).await.unwrap());
    }

    assert!(!client.erase("never ran").await.unwrap());
    let after = status(&client, "applied").await;
    assert!(after.response().is_none() && after.route().is_none());
    assert_eq!((after.key(), after.updated_at()), (before.key(), before.updated_at()));
    assert_eq!(status(&client, "open").await.obstacle(), Some(Obstacle::RequestNotStored));
    let again = async |name| charge(&client, name).send().await;
    assert_ends(again("applied").await, ErrorKind::AnswerNotStored, Outcome::Applied);
    assert_ends(again("open").await, ErrorKind::RequestNotStored, Outcome::Unknown);
    assert_eq!(f.requests(), 2);
}

async fn is_erased(client: &Client, name: &str) -> bool {
    status(client, name).await.route().is_none()
}

async fn erasing_a_scope_reaches_all_of_it_and_nothing_else(f: Fixture) {
    let elsewhere = TestServer::start().await;
    let foreign = clients::keyed(elsewhere.url()).journal(&f.journal).build().unwrap();
    let (leaving, staying) = (f.client().scoped("leaving"), f.client().scoped("staying"));
    let foreign = foreign.scoped("leaving");
    send_all([&staying, &foreign].map(|client| charge(client, "0"))).await;
    send_all((0..MANY).map(|n| charge(&leaving, &n.to_string()))).await;
    leave_open(&f.server, LoseRequest, [charge(&leaving, "open")]).await;

    assert_eq!(leaving.erase_scope().await.unwrap(), MANY as u64 + 1);

    for name in (0..MANY).map(|n| n.to_string()).chain(["open".into()]) {
        assert!(is_erased(&leaving, &name).await, "{name}");
    }
    assert!(!is_erased(&foreign, "0").await);
    assert_eq!(f.admin().erase_scope("leaving").await.unwrap(), MANY as u64 + 2);
    assert!(is_erased(&foreign, "0").await && !is_erased(&staying, "0").await);
}

async fn a_damaged_record_stops_no_other_from_being_erased(f: Fixture) {
    let client = f.client().scoped("leaving");
    send_all(["a", "b", "c"].map(|name| charge(&client, name))).await;
    f.tamper(Tampering::Damage("b")).await;

    assert_eq!(client.erase_scope().await.unwrap_err().kind(), JournalErrorKind::Unreadable);

    assert!(is_erased(&client, "a").await && is_erased(&client, "c").await);
}
