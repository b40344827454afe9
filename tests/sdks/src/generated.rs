//! A client from openapi-generator, on the middleware.

use std::time::Duration;

use onceward::testing::{ServerFault, TestServer, check_at_most_once};
use onceward::{Client, Contract, Outcome, StatusCode, with_operation};
use payouts::apis::configuration::Configuration;
use payouts::apis::default_api::create_payout;
use payouts::models::NewPayout;

use crate::{DAY, NAME, TOKEN, client};

fn keyed(server: &TestServer) -> Client {
    client(server.url(), Contract::idempotency_key(DAY)).build().unwrap()
}

fn configuration(server: &TestServer, client: &Client) -> Configuration {
    Configuration {
        base_path: server.url().to_owned(),
        bearer_access_token: Some(TOKEN.to_owned()),
        client: client.with_middleware(vec![]),
        ..Configuration::default()
    }
}

#[tokio::test]
async fn redelivered_payout_passes_the_test_kit_and_gets_its_answer() {
    let checked = check_at_most_once(async |server| {
        let api = configuration(server, &keyed(server));
        for _ in 0..2 {
            let payout = with_operation(NAME, create_payout(&api, NewPayout::new(2000))).await;
            assert_eq!(payout.unwrap().id, "effect_1");
        }
    });
    checked.await.unwrap();
}

#[tokio::test]
async fn refusal_after_a_lost_reply_is_unknown_and_recovery_settles_it() {
    let server = TestServer::start().await;
    server.script([ServerFault::LoseAck, ServerFault::StatusBefore(StatusCode::FORBIDDEN)]);
    let client = keyed(&server);
    let api = configuration(&server, &client);

    let error = with_operation(NAME, create_payout(&api, NewPayout::new(2000))).await.unwrap_err();

    assert_eq!(Outcome::of(&error), Some(Outcome::Unknown), "{error:?}");
    assert_eq!(client.recover().older_than(Duration::ZERO).await.unwrap().applied(), 1);
    assert_eq!((server.requests().len(), server.effects()), (3, 1));
}
