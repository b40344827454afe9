//! `examples/python`, as `docs/any-language.md` runs it, with lost replies and killed workers.

use std::collections::BTreeSet;
use std::time::Duration;

use onceward::StatusCode;
use onceward::testing::ServerFault::{Delay, LoseAck};
use onceward::testing::TestServer;
use serde_json::json;
use tokio::process::Command;

use super::{App, BRISK};
use crate::command::Scratch;
use crate::support::child::Child;
use crate::support::example::output_of;
use crate::support::outbox::AppDatabase;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ORDERS: usize = 30;

const COUNT_MARKS: &str = "
    CREATE TABLE marks (id bigint);
    CREATE FUNCTION count_mark() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO marks VALUES (NEW.id); RETURN NULL; END';
    CREATE TRIGGER count_mark AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION count_mark()";

fn example(file: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/examples/python/{file}")).unwrap()
}

#[tokio::test]
async fn each_order_is_charged_once_and_marked_once() {
    let Some(database) = AppDatabase::postgres().await else { return };
    let server = TestServer::start().await;
    server.answer(StatusCode::OK, json!({ "id": "ch_1", "status": "succeeded" }));
    let config = example("worker.toml").replace("https://api.stripe.com", server.url());
    let config = config.replace("STRIPE_SECRET_KEY", "TOKEN") + BRISK;
    let app = App { server, database, config: Scratch::new("worker.toml", config) };
    let python = Command::new(format!("{ROOT}/scripts/python-env")).output().await.unwrap();
    assert!(python.status.success(), "{python:?}");
    let check_out = async |orders: Vec<String>, exit_code| {
        let mut shop = Command::new(str::from_utf8(&python.stdout).unwrap().trim());
        shop.arg(format!("{ROOT}/examples/python/app.py")).args(orders);
        shop.env("API_URL", app.server.url()).env("DATABASE_URL", &app.database.places()[0]);
        output_of(&mut shop, exit_code).await;
    };
    let order = |id| format!("{id}:{}", 100 * id);

    app.drain().await;
    app.database.run(&(example("schema.sql") + COUNT_MARKS)).await;
    // The first is a double click.
    check_out([1].into_iter().chain(1..=ORDERS).map(order).collect(), 0).await;
    // A commit that fails takes its charge with it.
    app.database.run("ALTER TABLE orders ADD UNIQUE (cents) DEFERRABLE INITIALLY DEFERRED").await;
    check_out(vec!["99:100".into()], 1).await;

    let faults = [Some(LoseAck), Some(Delay(Duration::from_secs(1))), None];
    app.server.script(faults.into_iter().cycle().take(2 * ORDERS));
    for requests in [ORDERS / 3, ORDERS + 5] {
        Child::of(&mut app.worker()).kill_when(app.server.wait_for_requests(requests)).await;
    }
    let all_ended = async {
        let outbox = app.database.outbox().await;
        while !outbox.backlog().await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    Child::of(&mut app.worker()).kill_when(all_ended).await;

    let requests = app.server.requests();
    let charges: BTreeSet<_> = requests.iter().map(|request| request.body()).collect();
    assert_eq!((app.server.effects(), charges.len()), (ORDERS, ORDERS));
    for rows in [
        "orders",
        "orders WHERE state = 'paid'",
        "marks",
        "onceward_outcomes",
        "(SELECT DISTINCT id FROM marks) AS ids",
    ] {
        assert_eq!(app.database.count(rows).await, ORDERS as i64, "{rows}");
    }
}

#[test]
fn guide_shows_the_files_that_are_tested() {
    let guide = include_str!("../../../docs/any-language.md");
    for file in ["worker.toml", "schema.sql", "onceward.service"] {
        assert!(guide.contains(&example(file)), "{file}");
    }
    let sample = guide.split_once("```python\n").unwrap().1.split_once("```").unwrap().0;
    assert!(example("app.py").contains(sample));
}
