//! The test that both consumers pass: killed after a charge, they still charge each order once.

use std::collections::BTreeSet;
use std::env;
use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use serde_json::json;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const ORDERS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(300);

/// Each order, and then the first again, as a producer that retries would send it.
pub fn messages() -> impl Iterator<Item = String> {
    let message = |order| json!({ "order": order, "amount": 100 * order, "source": "tok_visa" });
    (1..=ORDERS).chain([1]).map(move |order| message(order).to_string())
}

/// `is_done` asks the broker whether every message has been committed or deleted.
pub async fn run(consumer: &mut Command, is_done: impl AsyncFn() -> bool) {
    let gateway = TestServer::start().await;
    let database = env::var("ONCEWARD_POSTGRES_URL").expect("scripts/brokers runs this test");
    consumer.env("GATEWAY_URL", gateway.url()).env("GATEWAY_TOKEN", "sk_test_1");
    consumer.env("DATABASE_URL", database).env("NO_PROXY", "*").kill_on_drop(true);

    let trial = async {
        // The gateway takes the third charge, and never says so before the consumer dies.
        gateway.script([None, None, Some(ServerFault::LoseAck)]);
        gateway.keep_failing(ServerFault::LoseRequest);
        let mut first = consumer.spawn().unwrap();
        gateway.wait_for_requests(3).await;
        first.kill().await.unwrap();
        assert_eq!((gateway.effects(), is_done().await), (3, false));

        gateway.heal();
        let before = gateway.requests().len();
        let mut second = consumer.spawn().unwrap();
        while !is_done().await {
            assert!(second.try_wait().unwrap().is_none(), "the consumer has ended");
            sleep(Duration::from_millis(200)).await;
        }
        gateway.requests().len() - before
    };
    let by_second = timeout(PATIENCE, trial).await.expect("every message is handled");

    let requests = gateway.requests();
    let charges: BTreeSet<_> = requests.iter().map(|request| request.body()).collect();
    println!("{} requests, {} charges, {ORDERS} orders", requests.len(), gateway.effects());
    assert_eq!((gateway.effects(), charges.len()), (ORDERS, ORDERS));
    assert_eq!(by_second, 3, "the order under way, and the two after it");
}
