//! A worker leaves the rows of another mode, account or API, and the listing says why.

use onceward::header::{AUTHORIZATION, HeaderMap};
use onceward::{Client, Contract, MemoryJournal, Outcome};

use crate::fixture::{Fixture, charge, row};
use crate::from_sql::queue;
use crate::support::clients;

on_both_stores! {
    test_and_live_rows_go_to_their_own_workers,
    a_row_of_a_declared_account_goes_to_that_account_whatever_its_secret,
    a_row_keeps_its_producers_headers_and_gets_no_tenant_from_the_worker,
    two_apis_on_one_host_each_take_their_own,
    a_base_url_that_may_be_a_secret_is_not_in_the_row,
    an_erased_row_is_not_heard_by_an_api_that_had_declined_it,
    a_client_whose_account_is_hidden_in_configure_http_cannot_queue,
}

async fn assert_left(fixture: &Fixture, stranger: &Client, cause: &str) {
    fixture.drain(stranger).await;
    assert_eq!(
        stranger.deliver(&fixture.outbox, "a").await.unwrap_err().outcome(),
        Outcome::Unknown
    );
    assert_eq!(stranger.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
    let row = fixture.only_row().await;
    assert!(row.attempts() == 0 && row.reason().unwrap().contains(cause), "{row:?}");
    assert_eq!((fixture.requests(), fixture.heard.len()), (0, 0));
}

async fn assert_sent(fixture: &Fixture, client: &Client) {
    fixture.drain(client).await;
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::Applied], 1));
}

async fn test_and_live_rows_go_to_their_own_workers(fixture: Fixture) {
    let with = |secret| {
        fixture.builder().contract(Contract::stripe()).bearer_auth(secret).build().unwrap()
    };
    fixture.queue(&with("sk_live_1"), "a").await;
    assert_left(&fixture, &with("sk_test_1"), "test mode").await;
    assert_sent(&fixture, &with("sk_live_2")).await;
}

async fn a_row_of_a_declared_account_goes_to_that_account_whatever_its_secret(fixture: Fixture) {
    let with =
        |account, secret| fixture.builder().account(account).bearer_auth(secret).build().unwrap();
    fixture.queue(&with("shop", "old"), "a").await;
    assert_left(&fixture, &with("café", "other"), "another account").await;
    assert_sent(&fixture, &with("shop", "new")).await;
}

async fn a_row_keeps_its_producers_headers_and_gets_no_tenant_from_the_worker(fixture: Fixture) {
    let of = |tenant| fixture.builder().default_header("x-tenant-id", tenant);
    fixture.queue(&of("a").default_header("x-version", "7").build().unwrap(), "a").await;
    fixture.queue(&fixture.client(), "nobody").await;
    fixture.worker(&of("b").build().unwrap()).concurrency(1).drain().await.unwrap();

    let [first, second] = &fixture.server.requests()[..] else { panic!("not two requests") };
    assert_eq!([&first.headers()["x-tenant-id"], &first.headers()["x-version"]], ["a", "7"]);
    assert_eq!(second.headers().get("x-tenant-id"), None);
}

fn under(fixture: &Fixture, path: &str) -> Client {
    let client = clients::keyed(&format!("{}{path}", fixture.server.url()));
    client.journal(&fixture.journal).build().unwrap()
}

async fn two_apis_on_one_host_each_take_their_own(fixture: Fixture) {
    let (billing, mail) = (under(&fixture, "/billing"), under(&fixture, "/mail"));
    fixture.queue(&billing, "a").await;
    assert_left(&fixture, &mail, "another base URL").await;
    assert_sent(&fixture, &billing).await;
    assert_eq!(fixture.server.requests()[0].path(), "/billing/charges");
}

async fn a_base_url_that_may_be_a_secret_is_not_in_the_row(fixture: Fixture) {
    let hook = under(&fixture, "/hooks/T0K3N");
    fixture.database.commit([row(&hook, "a")]).await;
    let listed = fixture.only_row().await;
    assert!(!format!("{:?} {:?}", listed.route(), listed.request().unwrap()).contains("T0K3N"));
    assert_sent(&fixture, &hook).await;
    assert_eq!(fixture.server.requests()[0].path(), "/hooks/T0K3N/charges");
}

async fn an_erased_row_is_not_heard_by_an_api_that_had_declined_it(fixture: Fixture) {
    let (billing, mail) = (under(&fixture, "/billing"), under(&fixture, "/mail"));
    let url = format!("'{}/billing/charges'", fixture.server.url());
    queue(&fixture, &[("name", "'a'"), ("url", &url)]).await.unwrap();
    fixture.drain(&mail).await;
    fixture.admin().erase(&fixture.only_row().await.into()).await.unwrap();
    fixture.drain(&mail).await;
    assert_eq!(fixture.heard.len(), 0);
    fixture.drain(&billing).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::NotApplied]);
}

async fn a_client_whose_account_is_hidden_in_configure_http_cannot_queue(fixture: Fixture) {
    for client in [fixture.builder(), fixture.builder().journal(MemoryJournal::new())] {
        let headers = HeaderMap::from_iter([(AUTHORIZATION, "Bearer a".parse().unwrap())]);
        let client = client.configure_http(|http| http.default_headers(headers)).build().unwrap();
        let error = charge(&client, "a").queue().encode().unwrap_err();
        assert!(error.to_string().contains("configure_http"), "{error}");
    }
}
