//! A journal that is lost, restored or not shared, and the derived keys that stand in for it.

use onceward::testing::TestServer;
use onceward::{
    Admin, Client, ClientBuilder, Contract, ErrorKind, Finding, Obstacle, Operation, Outcome, http,
};

use crate::charges::*;
use crate::support::clients::*;

/// Each has a new journal. Its contract knows how the server marks a replay.
fn deployment(server: &TestServer) -> ClientBuilder {
    keyed(server.url()).contract(stripe_on_any_path()).bearer_auth("sk_live_1")
}

fn keys(server: &TestServer) -> Vec<String> {
    server.requests().iter().map(|request| request.key().unwrap().to_owned()).collect()
}

/// Releases must agree on them. These were computed apart from the crate.
#[tokio::test]
async fn derived_keys_never_change() {
    for (secret, scope, name, amount, key) in [
        ("sk_1", "", "charge/1", 2000, "c1bd1d75-9273-479a-9d33-8f89f249c48b"),
        ("sk_2", "", "charge/1", 2000, "4d928154-66d5-4b90-bc28-e6e6e5168666"),
        ("sk_1", "acme", "charge/1", 2000, "376cda03-c5fb-4f85-b81d-12c50c62b90d"),
        ("sk_1", "", "charge/2", 2000, "f466570b-2d47-4bb3-a185-33bd8127c639"),
        ("sk_1", "", "charge/1", 2001, "71ca101d-ecdb-493e-a5b3-38dca7d002bc"),
    ] {
        let server = TestServer::start().await;
        let client = keyed(server.url()).bearer_auth(secret).build().unwrap();
        let client = if scope.is_empty() { client } else { client.scoped(scope) };
        assert!(
            client
                .post("/charges")
                .operation(name)
                .form(&[("amount", amount)])
                .send()
                .await
                .unwrap()
                .is_success()
        );
        assert_eq!(keys(&server), [key]);
    }
}

#[tokio::test]
async fn a_call_after_the_journal_is_lost_has_no_second_effect() {
    let unmarked = Contract::idempotency_key(DAY).replay_header("Not-Sent").unwrap();
    let server = TestServer::start().await;
    for _ in 0..2 {
        let client = keyed(server.url()).contract(unmarked.clone()).bearer_auth("sk_1");
        assert_first_answer(&charge(&client.build().unwrap()).send().await.unwrap());
    }
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn a_replay_to_a_first_send_is_unknown_until_a_person_settles_it() {
    let server = TestServer::start().await;
    assert!(charge(&deployment(&server).build().unwrap()).send().await.unwrap().is_success());

    let client = deployment(&server).build().unwrap();
    for _ in 0..2 {
        let error =
            stopped(charge(&client).send().await, Outcome::Unknown, ErrorKind::SentElsewhere);
        assert_eq!(error.response().unwrap().text(), crate::support::raw::answer(1));
        assert!(
            error.to_string().contains("share one journal") && error.to_string().contains("scope")
        );
    }
    stopped(client.resume(NAME).await, Outcome::Unknown, ErrorKind::SentElsewhere);
    assert_eq!(client.recover().await.unwrap().needs_decision(), 1);
    assert_eq!(count(&server), REPEATED_ONCE);

    let stuck = client.status(NAME).await.unwrap().unwrap();
    assert_eq!(stuck.obstacle(), Some(Obstacle::SentElsewhere));
    client.resolve(NAME, stuck.revision(), Finding::applied("it is ours")).await.unwrap();
    failure(charge(&client).send().await, Outcome::Applied);
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn only_the_call_that_met_the_replay_has_its_attempt_and_its_cookie() {
    let server = TestServer::start().await;
    let answer = http::Response::builder().header("set-cookie", "id=1").body(Vec::new()).unwrap();
    server.answer_with(move |_| answer.clone());
    assert!(charge(&deployment(&server).build().unwrap()).send().await.unwrap().is_success());

    let client = deployment(&server).build().unwrap();
    for expected in [(1, true), (0, false)] {
        let error = charge(&client).send().await.unwrap_err();
        let has_cookie = error.response().unwrap().headers().contains_key("set-cookie");
        assert_eq!((error.attempts().len(), has_cookie), expected);
    }
}

#[tokio::test]
async fn a_look_up_settles_what_another_journal_has_sent() {
    let server = TestServer::start().await;
    assert!(charge(&deployment(&server).build().unwrap()).send().await.unwrap().is_success());
    let found = async |_: Client, _: Operation| {
        Ok(Some(Finding::applied_with("ours", http::Response::new("found"))))
    };
    let client = deployment(&server).look_up(found).build().unwrap();
    assert_eq!(charge(&client).send().await.unwrap().text(), "found");
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn a_replay_of_its_own_lost_reply_or_its_own_key_is_an_answer() {
    let server = server_with([onceward::testing::ServerFault::LoseAck]).await;
    assert_first_answer(&charge(&deployment(&server).build().unwrap()).send().await.unwrap());

    let server = TestServer::start().await;
    for _ in 0..2 {
        let client = deployment(&server).build().unwrap();
        assert_first_answer(&charge(&client).key("order-1").send().await.unwrap());
    }
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn keys_are_random_without_a_secret_or_a_name_or_on_request() {
    let server = TestServer::start().await;
    for _ in 0..2 {
        assert!(charge(&keyed(server.url()).build().unwrap()).send().await.unwrap().is_success());
        assert!(
            charge(&deployment(&server).random_keys().build().unwrap())
                .send()
                .await
                .unwrap()
                .is_success()
        );
        assert!(
            deployment(&server)
                .build()
                .unwrap()
                .post("/charges")
                .send()
                .await
                .unwrap()
                .is_success()
        );
    }
    assert_eq!(count(&server), Count { requests: 6, effects: 6 });
}

#[tokio::test]
async fn a_name_keeps_its_key_only_through_refusals_that_a_server_does_not_store() {
    for (status, keeps_it) in
        [(401, true), (403, true), (425, true), (429, true), (400, false), (404, false)]
    {
        let server = server_with([refuse(status)]).await;
        let client = deployment(&server).retry(fast().max_attempts(1)).build().unwrap();
        let _refused = charge(&client).send().await;
        assert!(client.status(NAME).await.unwrap().is_none());
        assert_first_answer(&charge(&client).send().await.unwrap());
        assert_eq!(keys(&server)[0] == keys(&server)[1], keeps_it, "{status}");
    }
}

#[tokio::test]
async fn a_stored_refusal_does_not_come_back_even_after_pruning() {
    for status in [402, 429] {
        let (server, journal) = (TestServer::start().await, JournalFile::new());
        let journal = journal.open().await;
        server.answer(status.try_into().unwrap(), serde_json::json!({}));
        let client = keyed(server.url()).journal(&journal).bearer_auth("sk_1");
        let client = client.contract(Contract::idempotency_key(DAY));
        let client = client.build().unwrap();
        assert_refusal(&charge(&client).send().await.unwrap(), status);
        Admin::new(&journal).prune_older_than(std::time::Duration::ZERO).await.unwrap();

        server.answer(onceward::StatusCode::OK, serde_json::json!({}));
        assert!(charge(&client).send().await.unwrap().is_success(), "{status}");
        assert_eq!(server.effects(), 1);
    }
}

#[tokio::test]
async fn a_pruned_name_is_not_applied_again() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let journal = file.open().await;
    let client = undeclared(server.url()).journal(&journal).build().unwrap();
    assert!(charge(&client).send().await.unwrap().is_success());
    assert_eq!(Admin::new(&journal).prune_older_than(std::time::Duration::ZERO).await.unwrap(), 1);

    stopped(charge(&client).send().await, Outcome::Applied, ErrorKind::AnswerNotStored);
    stopped(charge_of(&client, 1).send().await, Outcome::Unknown, ErrorKind::Mismatch);
    assert_eq!(count(&server), ONCE);
    assert!(!file.contents().contains("effect_1"));
}
