//! Credentials are asked for before each attempt, and stay at their own origin.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{ClientBuilder, Contract, Credentials, ErrorKind, Fault, KeyRule, Outcome};

use crate::charges::*;
use crate::support::clients::{DAY, JournalFile, builder, keyed, stripe_on_any_path, undeclared};

/// Sends `token-1`, and the next number each time that the server has rejected one.
fn refreshing(client: ClientBuilder) -> ClientBuilder {
    let number = AtomicU32::new(1);
    client.credentials(move |request| {
        number.fetch_add(request.was_rejected().into(), Ordering::SeqCst);
        let token = format!("token-{}", number.load(Ordering::SeqCst));
        async move { Ok(Credentials::bearer(token)) }
    })
}

/// The callback fails when `fails` holds for the number of the attempt.
fn failing(client: ClientBuilder, fails: fn(u32) -> bool) -> ClientBuilder {
    let attempts = AtomicU32::new(1);
    client.credentials(move |_| {
        let fails = fails(attempts.fetch_add(1, Ordering::SeqCst));
        async move { if fails { Err("the vault is sealed".into()) } else { Ok(Credentials::new()) } }
    })
}

#[tokio::test]
async fn token_that_expires_after_a_lost_reply_is_refreshed_under_the_same_key() {
    let server = server_with([LoseAck, refuse(401)]).await;

    let response = charge(&refreshing(keyed(server.url())).build().unwrap()).send().await;

    assert_first_answer(&response.unwrap());
    let tokens = header_values(&server, "authorization");
    assert_eq!(tokens, ["Bearer token-1", "Bearer token-1", "Bearer token-2"]);
    assert_one_key_and_body(&server);
}

#[tokio::test]
async fn rejection_is_retried_once_and_only_where_the_class_allows() {
    let clients = [
        (refreshing as fn(_) -> _, keyed as fn(&str) -> _, 2),
        (refreshing, undeclared, 1),
        (|client: ClientBuilder| client.bearer_auth("fixed"), keyed, 1),
    ];
    for (authenticate, client, requests) in clients {
        let server = TestServer::start().await;
        server.keep_failing(refuse(401));

        let response = charge(&authenticate(client(server.url())).build().unwrap()).send().await;

        assert_refusal(&response.unwrap(), 401);
        assert_eq!(count(&server), Count { requests, effects: 0 });
    }
}

#[tokio::test]
async fn callback_sees_the_request_as_it_will_be_sent_and_can_sign_it() {
    let server = server_with([LoseAck]).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let client = keyed(server.url()).contract(stripe_on_any_path()).credentials(move |request| {
        let mut log = log.lock().unwrap();
        log.push(request);
        let signature = format!("signature-{}", log.len());
        async move { Ok(Credentials::new().header("x-signature", signature)) }
    });

    let client = client.build().unwrap().scoped("tenant-7");
    assert_first_answer(&charge(&client).query(&[("a", 1)]).send().await.unwrap());

    assert_eq!(header_values(&server, "x-signature"), ["signature-1", "signature-2"]);
    for (asked, sent) in seen.lock().unwrap().iter().zip(server.requests()) {
        assert_eq!((asked.scope(), asked.method()), (Some("tenant-7"), sent.method()));
        assert_eq!(asked.url().as_str(), format!("{}/charges?a=1", server.url()));
        assert_eq!(asked.headers()["idempotency-key"], sent.key().unwrap());
        assert_eq!(asked.body(), Some(&**sent.body()));
    }
}

#[tokio::test]
async fn signature_in_the_query_is_fresh_for_each_attempt() {
    let server = server_with([refuse(503)]).await;
    let attempts = AtomicU32::new(1);
    let client = builder(server.url()).credentials(move |_| {
        let signature = format!("s&{}", attempts.fetch_add(1, Ordering::SeqCst));
        async move { Ok(Credentials::new().query("sig", signature)) }
    });

    assert!(client.build().unwrap().get("/charges?a=1").send().await.unwrap().is_success());

    let requests = server.requests();
    let queries: Vec<_> = requests.iter().map(|request| request.query().unwrap()).collect();
    assert_eq!(queries, ["a=1&sig=s%261", "a=1&sig=s%262"]);
}

#[tokio::test]
async fn failed_callback_sends_nothing_so_even_an_undeclared_write_is_retried() {
    let server = TestServer::start().await;
    let client = failing(undeclared(server.url()), |attempt| attempt == 1).build().unwrap();

    let response = charge(&client).send().await.unwrap();

    assert_eq!(response.attempts()[0].fault(), Some(Fault::Credentials));
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn callback_that_keeps_failing_leaves_the_outcome_true() {
    let server = server_with([LoseAck]).await;

    let client = failing(keyed(server.url()), |_| true).build().unwrap();
    let error = failure(charge(&client).send().await, Outcome::NotApplied);
    assert!(full_message(&error).contains("the vault is sealed"), "{error}");
    assert_eq!(count(&server), NOTHING);

    let client = failing(keyed(server.url()), |attempt| attempt > 1).build().unwrap();
    failure(charge(&client).send().await, Outcome::Unknown);
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn unnamed_call_in_doubt_is_never_told_to_call_again() {
    let server = server_with([LoseAck]).await;
    let tokens = Mutex::new(["valid", "", "valid"].into_iter());
    let client = keyed(server.url()).credentials(move |_| {
        let token = tokens.lock().unwrap().next().unwrap();
        async move { Ok(Credentials::bearer(token)) }
    });
    let client = client.build().unwrap();

    let result = client.post("/charges").body("amount=1").send().await;

    let error = stopped(result, Outcome::Unknown, ErrorKind::Credentials);
    let message = error.to_string();
    assert!(
        message.contains("resume it by its key") && !message.contains("same call"),
        "{message}"
    );
    assert_first_answer(&client.resume(error.key().unwrap()).await.unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn callback_may_not_choose_the_account_or_the_key_or_give_a_bad_header() {
    let server = TestServer::start().await;
    for (name, value) in [("Stripe-Account", "acct_2"), ("Idempotency-Key", "k2"), ("x-a", "\n")] {
        let client = keyed(server.url()).contract(stripe_on_any_path());
        let client =
            client.credentials(move |_| async move { Ok(Credentials::new().header(name, value)) });

        let result = charge(&client.build().unwrap()).send().await;

        stopped(result, Outcome::NotApplied, ErrorKind::Credentials);
    }
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn resumed_call_takes_its_secrets_from_the_live_client() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let with_token = async |token| {
        let client = keyed(server.url()).journal(journal.open().await).bearer_auth(token);
        client.account("shop").default_header("x-api-key", token).build().unwrap()
    };
    leave_in_doubt(&server, charge(&with_token("old").await)).await;

    assert_first_answer(&with_token("new").await.resume(NAME).await.unwrap());

    assert_eq!(header_values(&server, "authorization"), ["Bearer old", "Bearer new"]);
    assert_eq!(header_values(&server, "x-api-key"), ["old", "new"]);
}

#[tokio::test]
async fn key_bound_to_a_credential_is_never_repeated_under_another() {
    let contract = Contract::ietf(DAY).key(KeyRule::default().bound_to_credential()).unwrap();
    let server = server_with([LoseAck, refuse(401)]).await;
    let client = refreshing(keyed(server.url()).contract(contract.clone())).build().unwrap();
    stopped(charge(&client).send().await, Outcome::Unknown, ErrorKind::CredentialChanged);
    assert_eq!(header_values(&server, "authorization"), ["Bearer token-1"; 2]);

    let server = TestServer::start().await;
    let client = keyed(server.url()).contract(contract).build().unwrap();
    leave_in_doubt(&server, charge(&client).bearer_auth("old")).await;
    let result = charge(&client).bearer_auth("new").send().await;
    stopped(result, Outcome::Unknown, ErrorKind::CredentialChanged);
    assert_first_answer(&charge(&client).bearer_auth("old").send().await.unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn credentials_and_contract_do_not_reach_another_origin() {
    let (home, abroad) = (TestServer::start().await, server_with([LoseAck, LoseAck]).await);
    for client in [refreshing(keyed(home.url())), keyed(home.url()).bearer_auth("token")] {
        let result = client.build().unwrap().post(format!("{}/charges", abroad.url())).send().await;

        stopped(result, Outcome::Unknown, ErrorKind::NotRepeatable);
    }

    assert_eq!(header_values(&abroad, "authorization"), ["-"; 2]);
    assert_eq!(header_values(&abroad, "idempotency-key"), ["-"; 2]);
    assert_eq!(count(&home), NOTHING);
}
