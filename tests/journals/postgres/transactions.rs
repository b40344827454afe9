//! The transactions that whole calls make.

use futures_util::FutureExt;
use futures_util::future::join_all;
use onceward::testing::TestServer;
use onceward::{Client, PostgresJournal};

use super::client;
use super::proxy::Proxy;
use crate::fixture::charge;
use crate::support::child::{self, Child};
use crate::support::clients;
use crate::support::postgres::{self, Schema};

#[tokio::test]
async fn hosts_that_race_for_the_same_names_share_transactions_and_charge_once() {
    let Some(schema) = Schema::new().await else { return };
    let (server, proxy) = (TestServer::start().await, Proxy::to(&schema.url).await);
    let url = proxy.url.replace("options=", "options=-cdeadlock_timeout%3D1%20");
    let hosts = [client(&server, &url).await, client(&server, &url).await];
    proxy.take_transactions();

    let call = |host: &Client, n: usize| charge(host, &n.to_string()).send();
    let calls = (0..100).flat_map(|n| [call(&hosts[0], n), call(&hosts[1], 99 - n)]);
    for result in join_all(calls).await {
        assert!(result.unwrap().is_success());
    }

    assert_eq!((server.effects(), proxy.deadlocks()), (100, 0));
    // How far below depends on the machine's speed.
    assert!(proxy.take_transactions() < 200 * 3, "a claim, a read and a settle for each call");
}

#[tokio::test]
async fn a_call_dropped_as_the_program_ends_is_released() {
    let Some(schema) = Schema::new().await else { return };
    let server = TestServer::start().await;
    schema.open().await;
    let note = "CREATE TABLE released (name text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO released VALUES (OLD.name);
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON onceward_records FOR EACH ROW EXECUTE FUNCTION note()";
    schema.run(note).await;

    let job = (server.url(), &schema.url);
    Child::spawn("postgres::transactions::drop_a_call_and_end", &job).report::<()>().await;

    assert_eq!(schema.count("released WHERE name = 'a'").await, 1);
    assert_eq!(schema.count("onceward_records").await, 0);
    assert!(server.requests().is_empty());
}

#[tokio::test]
#[ignore = "a child process"]
async fn drop_a_call_and_end() {
    let Some((server, url)) = child::job::<(String, String)>() else { return };
    let journal = PostgresJournal::connect(&url).await.unwrap();
    // The call is polled once, and its claim cannot be answered meanwhile.
    let lock = postgres::connect(&url).await;
    lock.batch_execute("BEGIN; LOCK onceward_records").await.unwrap();
    let client = clients::keyed(&server).journal(journal).build().unwrap();
    let mut call = Box::pin(charge(&client, "a").send());
    assert!((&mut call).now_or_never().is_none());
    lock.batch_execute("COMMIT").await.unwrap();
    drop(call);
    child::report(&());
}
