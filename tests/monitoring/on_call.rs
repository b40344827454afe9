//! `on_call` hears every ending once, under labels that are bounded.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use onceward::testing::{ServerFault, TestServer};
use onceward::{Client, ClientBuilder, Contract};

use crate::support::child::{self, Child};
use crate::support::clients::{DAY, builder, isolated, keyed};
use crate::support::outbox::AppDatabase;
use crate::{charge, leave_open};

#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<[String; 3]>>>);

impl Heard {
    fn from(&self, builder: ClientBuilder) -> Client {
        let heard = self.clone();
        let builder = builder.on_call(move |call| {
            let outcome = call.outcome().map_or("read".into(), |outcome| outcome.to_string());
            let result = match call.result() {
                Some(Ok(_)) => call.status().unwrap().as_str().to_owned(),
                Some(Err(error)) => format!("{:?}", error.kind()),
                None => "dropped".into(),
            };
            let ending = format!("{} {outcome} {result} {}", call.trigger(), call.attempts().len());
            let row = [ending, call.origin_label().into(), call.route_label().into()];
            heard.0.lock().unwrap().push(row);
        });
        builder.build().unwrap()
    }

    fn column(&self, index: usize) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|row| row[index].clone()).collect()
    }

    /// The trigger, the outcome, the result, and how many attempts.
    fn endings(&self) -> Vec<String> {
        self.column(0)
    }

    fn origins(&self) -> Vec<String> {
        self.column(1)
    }

    fn routes(&self) -> Vec<String> {
        self.column(2)
    }
}

#[tokio::test]
async fn hears_calls_replays_reads_resumes_and_passes() {
    let (server, heard) = (TestServer::start().await, Heard::default());
    let client = heard.from(keyed(server.url()).contract(Contract::stripe()));

    server.script([ServerFault::LoseAck]);
    for _ in 0..2 {
        assert!(charge(&client, "a").send().await.unwrap().is_success());
    }
    let read = client.get("/v1/customers/cus_1").send().await.unwrap();
    leave_open(&server, &client, "b").await;
    assert!(client.resume("b").await.unwrap().is_success());
    leave_open(&server, &client, "c").await;
    client.recover().await.unwrap();
    client.resume("absent").await.unwrap_err();

    let expected = [
        "send applied 201 2",
        "send applied 201 0",
        &format!("send read {} 1", read.status().as_str()),
        "send unknown AttemptsExhausted 1",
        "resume applied 201 1",
        "send unknown AttemptsExhausted 1",
        "recovery applied 201 1",
        "resume unknown NotFound 0",
    ];
    assert_eq!(heard.endings(), expected);
    assert_eq!(heard.origins(), [server.url(); 8]);
    let v1 = "POST /v1/**";
    assert_eq!(heard.routes(), [v1, v1, "other", v1, v1, v1, v1, "other"]);
    assert_eq!(read.attempts()[0].route(), "GET /v1/customers/cus_1");
}

#[tokio::test]
async fn hears_requests_that_are_invalid() {
    let (server, heard) = (TestServer::start().await, Heard::default());
    let client = heard.from(keyed(server.url()));
    let without_base = heard.from(ClientBuilder::new().configure_http(isolated));

    charge(&client, "a").header("bad name", "x").send().await.unwrap_err();
    client.get("/").header("bad name", "x").send().await.unwrap_err();
    charge(&client.scoped(""), "a").send().await.unwrap_err();
    without_base.get("no URL").send().await.unwrap_err();
    without_base.resume("a").await.unwrap_err();

    let [write, read] = ["send not applied InvalidRequest 0", "send read InvalidRequest 0"];
    assert_eq!(heard.endings(), [write, read, write, read, "resume unknown Journal 0"]);
}

#[tokio::test]
async fn hears_a_dropped_write_as_unknown() {
    let (server, heard) = (TestServer::start().await, Heard::default());
    let client = heard.from(keyed(server.url()));
    server.script([ServerFault::Delay(DAY)]);

    tokio::select! {
        ended = charge(&client, "a").send() => panic!("{ended:?}"),
        () = server.wait_for_requests(1) => {}
    }

    assert_eq!(heard.endings(), ["send unknown dropped 0"]);
}

#[tokio::test]
async fn hears_each_turn_of_a_worker() {
    let (server, heard) = (TestServer::start().await, Heard::default());
    let database = AppDatabase::sqlite().await.unwrap();
    let client = heard.from(keyed(server.url()).journal(database.journal().await));
    let outbox = database.outbox().await;
    outbox.push(charge(&client, "a").queue().encode().unwrap()).await.unwrap();
    server.script([ServerFault::LoseAck]);

    for _ in 0..2 {
        client.worker(outbox.clone()).schedule([DAY / 24]).without_handler().drain().await.unwrap();
        database.age_rows(DAY / 12).await;
    }

    let [first, second] = &heard.endings()[..] else { panic!("{:?}", heard.endings()) };
    assert!(first.starts_with("outbox unknown") && first.ends_with(" 1"), "{first}");
    assert_eq!(second, "outbox applied 201 1");
}

#[tokio::test]
async fn observer_that_panics_costs_no_answer() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).on_call(|_| panic!("a broken observer")).build().unwrap();

    assert!(charge(&client, "a").send().await.unwrap().is_success());
}

#[tokio::test]
async fn origin_that_is_not_the_base_url_is_no_label() {
    let (home, away, heard) =
        (TestServer::start().await, TestServer::start().await, Heard::default());

    for client in [builder(home.url()), ClientBuilder::new().configure_http(isolated)] {
        assert!(heard.from(client).get(away.url()).send().await.unwrap().is_success());
    }

    assert_eq!(heard.origins(), ["other"; 2]);
}

/// The limits are the process's.
#[tokio::test]
#[ignore = "the entry of a child process"]
async fn run_as_child() {
    let Some(count) = child::job::<u16>() else { return };
    let (server, by_route, by_origin) =
        (TestServer::start().await, Heard::default(), Heard::default());
    let client = by_route.from(keyed(server.url()).contract(Contract::stripe()));
    for customer in (0..count).chain([0]) {
        let request = client.post(format!("/v1/customers/{customer}/cards/{{card}}"));
        assert!(request.param("card", "card_1").send().await.unwrap().is_success());
        let client = by_origin.from(builder(&format!("http://tenant-{customer}.invalid")));
        client.get("/").header("refused before it is sent", "").send().await.unwrap_err();
    }
    child::report(&[by_route.routes(), by_origin.origins()]);
}

#[tokio::test]
async fn labels_stay_bounded_when_templates_and_base_urls_hold_ids() {
    let [routes, origins]: [Vec<String>; 2] =
        Child::spawn("on_call::run_as_child", &250).report().await;

    let distinct = |labels: &[String]| labels.iter().collect::<BTreeSet<_>>().len();
    assert_eq!((distinct(&routes), distinct(&origins)), (201, 100));
    assert_eq!(routes[249..], ["POST /v1/**", "POST /v1/customers/0/cards/{card}"]);
    assert_eq!(origins[249..], ["other", "http://tenant-0.invalid"]);
}
