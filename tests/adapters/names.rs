//! Which write takes a name, and what the name then prevents.

use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{
    Class, Contract, Credentials, ErrorKind, Method, OperationName, Outcome, StatusCode,
    with_operation,
};
use serde_json::json;

use crate::charges::{Count, NAME, ONCE, REPEATED_ONCE, count, header_values, refuse, server_with};
use crate::stack::{ADAPTERS, failed, post, request};
use crate::support::clients::{builder, fast, keyed};
use crate::support::raw::answer;

#[tokio::test]
async fn sdks_own_retry_under_a_fresh_key_is_the_same_operation() {
    for adapter in ADAPTERS {
        let server = server_with([ServerFault::LoseAck]).await;
        let client = keyed(server.url()).retry(fast().max_attempts(1)).build().unwrap();
        let under_key = |key: &str| {
            let mut request = post(server.url(), "amount=2000");
            request.headers_mut().insert("idempotency-key", key.parse().unwrap());
            adapter.send(&client, request)
        };

        with_operation(NAME, async {
            failed(&under_key("random-1").await, Outcome::Unknown);
            assert_eq!(under_key("random-2").await.unwrap().body(), &answer(1));
        })
        .await;
        let rerun = with_operation(NAME, under_key("random-3")).await;

        assert_eq!(rerun.unwrap().body(), &answer(1));
        assert_eq!(count(&server), REPEATED_ONCE);
    }
}

#[tokio::test]
async fn reads_neither_take_the_name_nor_need_a_journal() {
    for adapter in ADAPTERS {
        let (server, other) = (TestServer::start().await, TestServer::start().await);
        let client = keyed(server.url()).build().unwrap();
        let search = Contract::http().route("POST /charges", Class::Safe).unwrap();
        let no_journal = builder(other.url()).contract(search).build().unwrap();

        with_operation(NAME, async {
            for _ in 0..2 {
                adapter.send(&client, request(Method::GET, server.url(), "")).await.unwrap();
                adapter.send(&no_journal, post(other.url(), "query")).await.unwrap();
                adapter.send(&client, post(server.url(), "amount=2000")).await.unwrap();
            }
        })
        .await;

        assert_eq!(count(&server), Count { requests: 3, effects: 1 });
        assert_eq!(other.requests().len(), 2);
    }
}

#[tokio::test]
async fn second_different_write_is_a_mismatch_and_is_not_sent() {
    for adapter in ADAPTERS {
        let server = TestServer::start().await;
        let client = keyed(server.url()).build().unwrap();

        let second = with_operation(NAME, async {
            adapter.send(&client, post(server.url(), "amount=2000")).await.unwrap();
            adapter.send(&client, post(server.url(), "amount=1")).await
        });

        assert_eq!(failed(&second.await, Outcome::Unknown).kind(), ErrorKind::Mismatch);
        assert_eq!(count(&server), ONCE);
    }
}

#[tokio::test]
async fn different_write_follows_one_that_was_refused_or_rejected() {
    for adapter in ADAPTERS {
        for status in [StatusCode::BAD_REQUEST, StatusCode::PAYMENT_REQUIRED] {
            let server = server_with([refuse(status.as_u16())]).await;
            let client = keyed(server.url()).contract(Contract::stripe()).build().unwrap();
            let url = format!("{}/v1", server.url());

            with_operation(NAME, async {
                assert_eq!(
                    adapter.send(&client, post(&url, "card=1")).await.unwrap().status(),
                    status
                );
                assert_eq!(
                    adapter.send(&client, post(&url, "card=2")).await.unwrap().status(),
                    201
                );
            })
            .await;

            assert_eq!(count(&server), REPEATED_ONCE);
        }
    }
}

#[tokio::test]
async fn extension_outranks_the_name_around_it_and_that_name_ends_with_its_future() {
    for adapter in ADAPTERS {
        let server = TestServer::start().await;
        let client = keyed(server.url()).build().unwrap();
        let mut named = post(server.url(), "a=1");
        named.extensions_mut().insert(OperationName::new("own"));

        with_operation(NAME, adapter.send(&client, named)).await.unwrap();
        adapter.send(&client, post(server.url(), "a=1")).await.unwrap();

        assert!(client.status("own").await.unwrap().is_some());
        assert!(client.status(NAME).await.unwrap().is_none());
        assert_eq!(server.effects(), 2);
    }
}

#[tokio::test]
async fn token_that_the_credentials_callback_fetches_does_not_take_the_name() {
    for adapter in ADAPTERS {
        let (server, issuer) = (TestServer::start().await, TestServer::start().await);
        issuer.answer(StatusCode::OK, json!("token"));
        let (tokens, url) = (builder(issuer.url()).build().unwrap(), issuer.url().to_owned());
        let client = keyed(server.url()).credentials(move |_| {
            let (tokens, request) = (tokens.clone(), post(&url, "grant"));
            async move {
                Ok(Credentials::bearer(adapter.send(&tokens, request).await?.status().as_u16()))
            }
        });

        let client = client.build().unwrap();
        with_operation(NAME, adapter.send(&client, post(server.url(), "a=1"))).await.unwrap();

        assert_eq!((count(&server), count(&issuer)), (ONCE, ONCE));
    }
}

#[tokio::test]
async fn recovery_resumes_a_write_whose_token_the_sdk_set_only_if_it_is_the_clients() {
    for adapter in ADAPTERS {
        for (by_callback, token) in
            [(false, "ours"), (true, "ours"), (false, "other"), (true, "other")]
        {
            let server = server_with([ServerFault::LoseAck]).await;
            let client = keyed(server.url()).retry(fast().max_attempts(1));
            let client = match by_callback {
                true => client.credentials(|_| async { Ok(Credentials::bearer("ours")) }),
                false => client.bearer_auth("ours"),
            };
            let client = client.build().unwrap();
            let mut request = post(server.url(), "amount=2000");
            request
                .headers_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
            failed(&with_operation(NAME, adapter.send(&client, request)).await, Outcome::Unknown);

            let recovered = client.recover().older_than(Duration::ZERO).await.unwrap();

            let case = format!("{adapter:?}, {token}, callback: {by_callback}");
            if token == "ours" {
                assert_eq!(recovered.applied(), 1, "{case}");
                assert_eq!(header_values(&server, "authorization"), ["Bearer ours"; 2]);
            } else {
                assert_eq!((recovered.applied(), count(&server)), (0, ONCE), "{case}");
            }
            assert_eq!(server.effects(), 1);
        }
    }
}

#[tokio::test]
async fn clients_own_write_takes_the_name_unless_it_has_one() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();

    for _ in 0..2 {
        let sent = with_operation(NAME, client.post("/charges").send()).await;
        assert_eq!(sent.unwrap().text(), answer(1));
    }
    let other = with_operation(NAME, client.post("/charges").operation("other").send()).await;

    assert_eq!((other.unwrap().text(), server.effects()), (answer(2), 2));
}

#[tokio::test]
async fn key_that_an_sdk_made_up_is_no_name_so_recovery_leaves_it() {
    for adapter in ADAPTERS {
        let server = server_with([ServerFault::LoseRequest]).await;
        let client = keyed(server.url()).retry(fast().max_attempts(1)).build().unwrap();
        let under_key = |key: &str| {
            let mut request = post(server.url(), "amount=2000");
            request.headers_mut().insert("idempotency-key", key.parse().unwrap());
            adapter.send(&client, request)
        };
        failed(&under_key("sdk-retry-f81d4fae").await, Outcome::Unknown);
        under_key("sdk-retry-7dec11d0").await.unwrap();

        let recovered = client.recover().older_than(Duration::ZERO).await.unwrap();

        assert_eq!((recovered.applied(), recovered.needs_decision()), (0, 1), "{adapter:?}");
        assert_eq!(count(&server), REPEATED_ONCE);
    }
}
