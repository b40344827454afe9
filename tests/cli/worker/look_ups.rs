//! Declared look-ups, at an API without keys.

use onceward::http;
use onceward::testing::ServerFault::{self, LoseAck, LoseRequest};
use serde_json::{Value, json};

use super::App;

const ORDER: [(&str, &str); 2] =
    [("body", r#"{"meta": {"ref": "a&b 7"}}"#), ("headers", r#"{"X-Tenant-Id": "t1"}"#)];
const SEARCH: &str = "get = '/shops/{shop}/orders?ref={reference}'\nlist = '/data'";

/// The first order meets `fault`, and each read gets `reply` to how many orders there are.
async fn app(look_up: &str, fault: ServerFault, reply: fn(usize) -> (u16, Value)) -> App {
    let route = "match = 'POST /shops/{shop}/orders'\nreference = '/meta/ref'\nfield = '/ref'";
    let app = App::new(&format!("quiet_period = '1ms'\n[[api.look_up]]\n{route}\n{look_up}")).await;
    app.server.ignore_keys().script([fault]).answer_reads_with(move |_, orders| {
        let (status, body) = reply(orders.len());
        http::Response::builder().status(status).body(body.to_string()).unwrap()
    });
    app
}

fn found(orders: usize) -> (u16, Value) {
    (200, json!({ "data": vec![json!({ "id": "o_1", "ref": "a&b 7" }); orders] }))
}

#[tokio::test]
async fn order_whose_reply_was_lost_is_found_in_its_own_account() {
    let form = [("body", "x=1&meta%5Bref%5D=a%26b+7"), ORDER[1]];
    for order in [ORDER, form] {
        let app = app(SEARCH, LoseAck, found).await;
        app.queue("a", "/shops/s1/orders", &order).await;

        app.drain_until("outcome = 'applied' AND body LIKE '%o_1%'").await;

        assert_eq!(app.seen("x-tenant-id"), ["/shops/s1/orders t1"; 2]);
        assert_eq!(app.server.requests()[1].query(), Some("ref=a%26b%207"));
        assert_eq!(app.server.effects(), 1);
    }
}

#[tokio::test]
async fn order_that_never_arrived_is_sent_anew() {
    let by_id = "get = '/orders/{reference}'\nabsent = 404";
    let missing: fn(usize) -> _ = |_| (404, json!({}));
    for (look_up, reply) in [(SEARCH, found as fn(usize) -> _), (by_id, missing)] {
        let app = app(look_up, LoseRequest, reply).await;
        app.queue("a", "/shops/s1/orders", &ORDER).await;

        app.drain_until("outcome = 'applied' AND status = 201").await;

        assert_eq!(app.server.effects(), 1);
    }
}

#[tokio::test]
async fn mistaken_look_up_settles_nothing_and_says_why() {
    type Reply = fn(usize) -> (u16, Value);
    let replies: [(Reply, _); 4] = [
        (|_| (200, json!({ "items": [] })), "no list at"),
        (|_| (200, json!({ "data": [{ "ref": "another" }] })), "another /ref"),
        (|_| (404, json!({ "data": [] })), "404"),
        (|_| (200, json!({ "data": null })), "no list at"),
    ];
    for (reply, why) in replies {
        let app = app(SEARCH, LoseAck, reply).await;
        app.queue("a", "/shops/s1/orders", &ORDER).await;

        let ran = app.drain_until("outcome = 'unknown'").await;

        assert!(ran.stderr.contains(why), "{ran:#?}");
        assert_eq!((app.outcomes("outcome <> 'unknown'").await, app.server.effects()), (0, 1));
    }
}
