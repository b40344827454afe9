//! Secrets are known by their names, and are neither stored nor shown.

use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{Client, Contract, Credentials, Finding, Obstacle, Operation, Outcome, http};

use crate::charges::*;
use crate::support::clients::*;

const SECRET: &str = "hunter2hunter2";
const HEADERS: [&str; 10] = [
    "authkey",
    "Fastly-Key",
    "X-Metabase-Session",
    "X-Auth-Token",
    "X-Shopify-Access-Token",
    "Private-Token",
    "Ocp-Apim-Subscription-Key",
    "X-Client-Secret",
    "DD-API-KEY",
    "X-Hub-Signature",
];

#[tokio::test]
async fn a_header_whose_name_says_secret_is_sent_again_but_not_stored() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(file.open().await);
    let client = HEADERS.into_iter().fold(client, |it, name| it.default_header(name, SECRET));
    let client = client.build().unwrap();
    leave_in_doubt(&server, charge(&client).header("X-Partition-Key", "plain-and-kept")).await;
    assert!(!file.contents().contains(SECRET) && file.contents().contains("plain-and-kept"));

    assert_eq!(client.recover().await.unwrap().applied(), 1);
    for name in HEADERS {
        assert_eq!(header_values(&server, name), [SECRET; 2]);
    }
}

#[tokio::test]
async fn a_secret_in_the_query_keeps_its_place_and_is_not_stored() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(file.open().await).build().unwrap();
    let query = format!(
        "page_token=kept&api_key={SECRET}&token={SECRET}&key=AIza{SECRET}&X-Amz-Signature=abc"
    );
    let call = || client.post(format!("/charges?{query}")).operation(NAME);
    leave_in_doubt(&server, call()).await;
    assert!(!file.contents().contains(SECRET) && file.contents().contains("page_token=kept"));

    assert_eq!(
        client.status(NAME).await.unwrap().unwrap().obstacle(),
        Some(Obstacle::OwnCredentials)
    );
    assert_eq!(client.recover().await.unwrap().needs_decision(), 1);
    assert_first_answer(&call().send().await.unwrap());
    assert!(server.requests().iter().all(|request| request.query() == Some(&query)));
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn a_contract_overrules_a_name_either_way() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let contract =
        Contract::ietf(DAY).plain_header("X-Page-Token").unwrap().secret_query("sig").unwrap();
    let client = keyed(server.url()).contract(contract.plain_query("secret").unwrap());
    let client = client.journal(file.open().await).build().unwrap();
    let call = charge(&client)
        .header("X-Page-Token", "page-7")
        .query(&[("sig", SECRET), ("secret", "santa")]);
    leave_in_doubt(&server, call).await;
    assert_eq!(
        [SECRET, "page-7", "santa"].map(|text| file.contents().contains(text)),
        [false, true, true]
    );
}

#[tokio::test]
async fn the_path_of_a_base_url_is_neither_stored_nor_shown() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let journal = file.open().await;
    let at =
        |path| keyed(&format!("{}/hooks/{path}", server.url())).journal(&journal).build().unwrap();
    let client = at(SECRET);
    let shown = format!("{:?}", charge(&client));
    let error = leave_in_doubt(&server, charge(&client)).await;
    let operation = client.status(NAME).await.unwrap().unwrap();
    let shown = format!("{shown} {client:?} {error:?} {} {operation:?}", full_message(&error));
    assert!(!shown.contains(SECRET) && !file.contents().contains(SECRET), "{shown}");

    assert_eq!(at("other").recover().await.unwrap().elsewhere(), 1);
    failure(at("other").resume(NAME).await, Outcome::Unknown);
    assert_eq!(client.recover().await.unwrap().applied(), 1);
    assert_eq!(server.requests()[1].path(), format!("/hooks/{SECRET}/charges"));
    assert!(count(&server) == REPEATED_ONCE && !file.contents().contains(SECRET));
}

#[tokio::test]
async fn a_look_ups_answer_is_stored_without_its_secret_headers() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let found = async |_: Client, _: Operation| {
        let answer =
            http::Response::builder().header("X-Session", SECRET).header("X-Auth-Token", SECRET);
        Ok(Some(Finding::applied_with("found", answer.body("the-answer")?)))
    };
    let client =
        builder(server.url()).contract(Contract::http().secret_header("X-Session").unwrap());
    let client = client.journal(file.open().await).quiet_period(Duration::ZERO).look_up(found);
    server.script([onceward::testing::ServerFault::LoseAck]);
    assert!(charge(&client.build().unwrap()).send().await.unwrap().is_success());
    assert!(file.contents().contains("the-answer") && !file.contents().contains(SECRET));
}

#[tokio::test]
async fn a_redirect_to_another_origin_carries_only_standard_headers() {
    let (home, away) = (wiremock::MockServer::start().await, TestServer::start().await);
    let moved = wiremock::ResponseTemplate::new(302).insert_header("location", away.url());
    wiremock::Mock::given(wiremock::matchers::any()).respond_with(moved).mount(&home).await;
    let read = builder(&home.uri()).build().unwrap().get("/file").header("Range", "bytes=0-9");
    let names = || HEADERS.into_iter().chain(["X-Vendor-Pass"]);
    let read = names().fold(read, |read, name| read.header(name, SECRET));
    assert!(read.query(&[("access_token", SECRET)]).send().await.unwrap().is_success());
    assert!(names().all(|name| header_values(&away, name) == ["-"]));
    assert_eq!(
        (header_values(&away, "range"), away.requests()[0].query()),
        (vec!["bytes=0-9".into()], None)
    );
}

#[tokio::test]
async fn a_signer_sees_the_secrets_that_its_signature_must_cover() {
    let server = TestServer::start().await;
    let sign = |request: onceward::CredentialsRequest| async move {
        let token = request.headers()["x-amz-security-token"].to_str()?;
        Ok(Credentials::bearer(format!("{token}|{}", request.url().query().unwrap_or_default())))
    };
    let client = keyed(server.url()).default_header("X-Amz-Security-Token", "t").credentials(sign);
    assert!(
        charge(&client.build().unwrap())
            .query(&[("api_key", "k")])
            .send()
            .await
            .unwrap()
            .is_success()
    );
    assert_eq!(header_values(&server, "authorization"), ["Bearer t|api_key=k"]);
}
