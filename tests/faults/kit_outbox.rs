//! The test kit's check of an outbox passes sound apps, and names the flaw in each of the others.

use std::sync::{Arc, Mutex};

use onceward::Outcome::{Applied, NotApplied, Unknown};
use onceward::testing::{OutboxApp, TestServer, check_outbox};
use onceward::{
    BoxError, Client, ClientBuilder, Contract, Delivery, Finding, Operation, Outbox, Outcome, http,
};

use crate::support::clients::{DAY, builder};

/// The order's state, and how many emails its customer got.
type Order = (&'static str, usize);
/// What a search gave: how many shipments there are, or `None` if it failed.
type Conclude = fn(Option<usize>) -> Result<Option<Finding>, BoxError>;

fn sound_handler(order: Order, outcome: Outcome) -> Order {
    match (order, outcome) {
        (("shipped" | "refused", _), _) => order,
        ((_, emails), Applied) => ("shipped", emails + 1),
        ((_, emails), NotApplied) => ("refused", emails + 1),
        ((_, emails), Unknown) => ("on hold", emails),
    }
}

fn sound_look_up(found: Option<usize>) -> Result<Option<Finding>, BoxError> {
    let exists = found.ok_or("the search failed")? > 0;
    Ok(Some(if exists { Finding::applied("found") } else { Finding::not_applied("none") }))
}

fn keyed(server: &TestServer) -> ClientBuilder {
    builder(server.url()).contract(Contract::ietf(DAY))
}

fn searching(conclude: Conclude) -> impl Fn(&TestServer) -> ClientBuilder {
    move |server| {
        let count = |_: &_, effects: &[_]| http::Response::new(effects.len().to_string());
        server.ignore_keys().answer_reads_with(count);
        builder(server.url()).look_up(async move |client: Client, _: Operation| {
            conclude(client.get("/shipments").send().await.ok().and_then(|it| it.json().ok()))
        })
    }
}

fn ship(client: &Client) -> Result<String, onceward::ConfigError> {
    client.scoped("eu").post("/shipments").operation("ship-1").queue().encode()
}

async fn check(
    client: impl Fn(&TestServer) -> ClientBuilder,
    advance: fn(Order, Outcome) -> Order,
) -> Result<(), String> {
    let checked = check_outbox(async |server| {
        let order = Arc::new(Mutex::new(("shipping", 0)));
        let seen = Arc::clone(&order);
        let handler = async move |delivery: Delivery| {
            let mut order = order.lock().unwrap();
            *order = advance(*order, delivery.outcome());
            Ok(())
        };
        Ok(OutboxApp::new(client(server), ship, handler, async move || *seen.lock().unwrap()))
    });
    checked.await.map_err(|error| format!("{error:?}"))
}

#[track_caller]
fn assert_names(result: Result<(), String>, beginning: &str) {
    let message = result.unwrap_err();
    assert!(message.starts_with(beginning), "{message}");
}

#[tokio::test]
async fn a_sound_app_passes_with_keys() {
    check(keyed, sound_handler).await.unwrap();
}

#[tokio::test]
async fn a_sound_app_passes_with_a_look_up() {
    check(searching(sound_look_up), sound_handler).await.unwrap();
}

#[tokio::test]
async fn a_sound_app_passes_where_a_person_is_needed() {
    check(|server| builder(server.url()), sound_handler).await.unwrap();
    let cautious: Conclude = |found| Ok((found > Some(0)).then(|| Finding::applied("found")));
    check(searching(cautious), sound_handler).await.unwrap();
}

#[tokio::test]
async fn a_look_up_that_says_what_is_not_true_is_named() {
    let cases: [(Conclude, _); 3] = [
        (
            |_| sound_look_up(Some(0)),
            r#"with an Unknown before the ending, the look-up wrongly said "not applied""#,
        ),
        (
            |found| sound_look_up(found.or(Some(0))),
            r#"with a search that is lost, the look-up wrongly said "not applied""#,
        ),
        (|_| sound_look_up(Some(1)), r#"with a lost request, the look-up wrongly said "applied""#),
    ];
    for (look_up, message) in cases {
        assert_names(check(searching(look_up), sound_handler).await, message);
    }
}

#[tokio::test]
async fn a_look_up_that_never_helps_is_named() {
    let cases: [(Conclude, _); 3] = [
        (|_| Ok(None), "did not find the effect"),
        (|_| Err("no such field".into()), "failed: no such field"),
        (|_| panic!("as the test wants"), "panicked"),
    ];
    for (look_up, why) in cases {
        let message = format!("with an Unknown before the ending, the look-up {why}");
        assert_names(check(searching(look_up), sound_handler).await, &message);
    }
}

#[tokio::test]
async fn a_handler_that_is_not_safe_to_hear_twice_is_named() {
    let emails_again = |(_, emails), outcome| sound_handler(("shipping", emails), outcome);

    assert_eq!(
        check(keyed, emails_again).await.unwrap_err(),
        "with a worker that dies after the handler ran, the handler is not safe to hear twice: \
         it left (\"shipped\", 2), but (\"shipped\", 1) after hearing Applied once. Run the \
         acknowledging statement in its transaction"
    );
}

async fn check_wallet(acknowledges: bool) -> Result<(), String> {
    let checked = check_outbox(async |server| {
        let app = rusqlite::Connection::open_in_memory()?;
        app.execute_batch(&format!(
            "{}; CREATE TABLE wallet AS SELECT 0 AS balance",
            Outbox::SQLITE_SCHEMA
        ))?;
        let app = Arc::new(Mutex::new(app));
        let seen = Arc::clone(&app);
        let handler = async move |delivery: Delivery| {
            let mut app = app.lock().unwrap();
            let transaction = app.transaction()?;
            if acknowledges {
                transaction.execute(Outbox::SQLITE_ACKNOWLEDGE, [delivery.receipt()])?;
            }
            let credit = if delivery.outcome() == Applied { 500 } else { 0 };
            transaction.execute("UPDATE wallet SET balance = balance + ?1", [credit])?;
            Ok(transaction.commit()?)
        };
        let balance = async move || -> i64 {
            seen.lock().unwrap().query_row("SELECT * FROM wallet", [], |row| row.get(0)).unwrap()
        };
        let later =
            |client: &Client| client.post("/charges").operation("a").queue().delay(DAY).encode();
        Ok(OutboxApp::new(keyed(server), later, handler, balance))
    });
    checked.await.map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_handler_that_adds_to_a_balance_passes_only_with_the_acknowledging_statement() {
    check_wallet(true).await.unwrap();
    let message = check_wallet(false).await.unwrap_err();
    assert!(message.contains("it left 1000, but 500"), "{message}");
}

#[tokio::test]
async fn a_handler_that_reads_and_then_writes_is_named() {
    let checked = check_outbox(async |server| {
        let emails = Arc::new(Mutex::new(0));
        let seen = Arc::clone(&emails);
        let handler = async move |_| {
            let is_first = *emails.lock().unwrap() == 0;
            tokio::task::yield_now().await;
            *emails.lock().unwrap() += usize::from(is_first);
            Ok(())
        };
        Ok(OutboxApp::new(keyed(server), ship, handler, async move || *seen.lock().unwrap()))
    });

    assert_names(
        checked.await.map_err(|error| error.to_string()),
        "with two workers that tell the handler at once, the handler is not safe to hear twice",
    );
}

#[tokio::test]
async fn a_handler_that_overwrites_either_ending_is_named() {
    let handlers: [fn(Order, Outcome) -> Order; 2] = [
        |order, outcome| match (order, outcome) {
            (("shipped", emails), Unknown) => ("on hold", emails),
            _ => sound_handler(order, outcome),
        },
        |order, outcome| match (order, outcome) {
            (("refused", emails), Unknown) => ("on hold", emails),
            _ => sound_handler(order, outcome),
        },
    ];
    for handler in handlers {
        let message = "with a late Unknown after the ending, the handler overwrites an ending";
        assert_names(check(keyed, handler).await, message);
    }
}

#[tokio::test]
async fn a_handler_that_gives_up_on_unknown_is_named() {
    let gives_up = |order, outcome| {
        sound_handler(order, if outcome == Applied { Applied } else { NotApplied })
    };

    let message = "with an Unknown before the ending, the handler takes Unknown for an ending";
    assert_names(check(keyed, gives_up).await, message);
}

#[tokio::test]
async fn a_contract_that_counts_on_ignored_keys_is_named() {
    let result = check(|server| keyed(server.ignore_keys()), sound_handler).await;

    assert_names(result, "with an Unknown before the ending, the request had 2 effects");
}

#[tokio::test]
async fn a_check_that_would_prove_nothing_fails() {
    assert_names(check(keyed, |order, _| order).await, "with no fault, the state is still");

    let other = TestServer::start().await;
    let result = check(|_| keyed(&other), sound_handler).await;
    assert_names(result, "with no fault, the request is for another server");
    assert!(other.requests().is_empty());
}
