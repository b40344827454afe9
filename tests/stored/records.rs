//! A record in each state: the calls that leave them, and what each must still do.

use std::collections::HashMap;
use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{
    Client, Contract, ErrorKind, Fault, Journal, KeyRule, Multipart, Obstacle, Operation, Outcome,
    Part, ReplyRule, RequestBuilder, StatusCode, Url, Verdict,
};
use serde_json::json;

use crate::support::clients::{builder, fast};

/// Longer than any release will be tested.
const DECADES: Duration = Duration::from_secs(90 * 365 * 24 * 60 * 60);
const INVOICE: &str = "Invoice 17: 20.00 EUR\n";

/// Records belong to an origin, so the server goes by one name whatever its port.
fn client(server: &TestServer, journal: impl Journal) -> Client {
    let address = Url::parse(server.url()).unwrap().socket_addrs(|| None).unwrap()[0];
    let lasting = |key: KeyRule| key.retention(DECADES);
    let bound = KeyRule::header("Idempotency-Key").bound_to_credential();
    let contract = Contract::http()
        .keyed_route("POST /charges", lasting(KeyRule::header("Idempotency-Key").quoted()))
        .and_then(|it| it.keyed_route("POST /orders", lasting(KeyRule::body("/request_id"))))
        .and_then(|it| it.keyed_route("POST /jobs", lasting(KeyRule::query("requestId"))))
        .and_then(|it| it.keyed_route("POST /payouts", lasting(bound)))
        .and_then(|it| it.reply(ReplyRule::new(Verdict::Rejected).status(402)));
    builder("http://payments.localhost")
        .configure_http(move |http| http.no_proxy().resolve("payments.localhost", address))
        .contract(contract.unwrap())
        .journal(journal)
        .keep_settled(DECADES)
        .bearer_auth("sk_test_1")
        .retry(fast().max_attempts(1))
        .build()
        .unwrap()
}

fn post(client: &Client, path: &str, name: &str) -> RequestBuilder {
    client.post(path).operation(name).json(&json!({ "amount": 2000, "memo": "café" }))
}

fn charge(client: &Client, name: &str) -> RequestBuilder {
    post(client, "/charges", name).key(format!("key-{name}"))
}

fn upload(client: &Client, invoice: Part) -> RequestBuilder {
    let invoice = invoice.file_name("invoice.txt").mime_str("text/plain");
    let form = Multipart::new().text("purpose", "invoice").part("file", invoice);
    client.post("/charges").operation("pending-file").multipart(form)
}

#[cfg(all(feature = "encryption", feature = "postgres"))]
pub async fn write(journal: impl Journal) {
    use onceward::Finding;
    use onceward::testing::ServerFault::{LoseAck, StatusAfter};

    /// A record holds a file's absolute path, so it must be one that says nothing of its writer.
    const INVOICE_PATH: &str = "/tmp/onceward-invoice.txt";

    let server = TestServer::start().await;
    let client = client(&server, journal);

    server.answer(StatusCode::CREATED, json!({ "id": "ch_1" }));
    for call in [
        charge(&client, "applied"),
        charge(&client.scoped("tenant-7"), "scoped"),
        charge(&client, "applied-unanswered").store_answer(false),
        charge(&client, "applied-erased"),
    ] {
        assert!(call.send().await.unwrap().is_success());
    }
    server.answer(StatusCode::PAYMENT_REQUIRED, json!({ "error": "declined" }));
    assert!(!charge(&client, "rejected").send().await.unwrap().is_success());

    std::fs::write(INVOICE_PATH, INVOICE).unwrap();
    server.script([StatusAfter(StatusCode::BAD_GATEWAY)]).keep_failing(LoseAck);
    for call in [
        charge(&client, "pending").valid_for(DECADES / 2),
        post(&client, "/orders", "pending-body-key"),
        post(&client, "/jobs", "pending-query-key"),
        post(&client, "/payouts", "pending-bound"),
        client.put("/prices/1").operation("pending-put").if_match("\"7\"").body("1200"),
        upload(&client, Part::file(INVOICE_PATH)),
        charge(&client, "pending-withheld").store_request_body(false),
        charge(&client, "pending-own-token").bearer_auth("sk_test_2"),
        charge(&client, "pending-expired").valid_for(Duration::from_secs(60)),
        post(&client, "/emails", "pending-undeclared"),
        client.post("/charges").body("unnamed"),
        charge(&client, "pending-erased"),
        charge(&client, "resolved"),
    ] {
        assert_eq!(call.send().await.unwrap_err().outcome(), Outcome::Unknown);
    }
    std::fs::remove_file(INVOICE_PATH).unwrap();

    let read = client.status("resolved").await.unwrap().unwrap().revision();
    let found = Finding::applied_with("in the dashboard", http::Response::new("ch_2"));
    client.resolve("resolved", read, found).await.unwrap();
    for name in ["applied-erased", "pending-erased"] {
        assert!(client.erase(name).await.unwrap());
    }
}

pub async fn check(journal: impl Journal) {
    let server = TestServer::start().await;
    let client = client(&server, journal);

    settled_records_give_their_outcomes(&client).await;
    let open = pending_records_say_why_they_are_open(&client).await;
    for call in [
        charge(&client, "pending-expired"),
        post(&client, "/emails", "pending-undeclared"),
        charge(&client, "pending-erased"),
        post(&client, "/payouts", "pending-bound").bearer_auth("sk_test_2"),
        charge(&client, "applied").json(&json!({ "amount": 1 })),
    ] {
        assert_eq!(call.send().await.unwrap_err().outcome(), Outcome::Unknown);
    }
    assert_eq!(server.requests().len(), 0);

    pending_records_are_finished_under_their_keys(&client, &server, &open).await;
    assert!(charge(&client, "new").send().await.unwrap().is_success());
}

async fn settled_records_give_their_outcomes(client: &Client) {
    for (call, status, body) in [
        (charge(client, "applied"), 201, r#"{"id":"ch_1"}"#),
        (charge(&client.scoped("tenant-7"), "scoped"), 201, r#"{"id":"ch_1"}"#),
        (charge(client, "rejected"), 402, r#"{"error":"declined"}"#),
        (charge(client, "resolved"), 200, "ch_2"),
    ] {
        let response = call.send().await.unwrap();
        assert_eq!((response.status().as_u16(), &*response.text()), (status, body));
        assert_eq!(response.is_success(), status < 400);
    }
    for name in ["applied-unanswered", "applied-erased"] {
        let error = charge(client, name).send().await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::AnswerNotStored, Outcome::Applied));
    }
    let resolved = client.status("resolved").await.unwrap().unwrap();
    assert_eq!(resolved.note(), Some("in the dashboard"));
    let applied = client.resume("applied").await.unwrap();
    assert_eq!(applied.headers()["content-type"], "application/json");
}

async fn pending_records_say_why_they_are_open(client: &Client) -> HashMap<String, Operation> {
    let (mut open, mut listing) = (HashMap::new(), client.pending());
    while let Some(operation) = listing.next().await {
        let operation = operation.unwrap();
        let unnamed = operation.key() == Some(operation.name());
        open.insert(if unnamed { "unnamed" } else { operation.name() }.to_owned(), operation);
    }
    let expected = [
        ("pending", None),
        ("pending-body-key", None),
        ("pending-query-key", None),
        ("pending-bound", None),
        ("pending-put", None),
        ("pending-file", None),
        ("pending-withheld", Some(Obstacle::RequestNotStored)),
        ("pending-own-token", Some(Obstacle::OwnCredentials)),
        ("pending-expired", Some(Obstacle::Expired)),
        ("pending-undeclared", Some(Obstacle::NotRepeatable)),
        ("unnamed", Some(Obstacle::Unnamed)),
        ("pending-erased", Some(Obstacle::RequestNotStored)),
    ];
    let obstacles = open.iter().map(|(name, operation)| (name.as_str(), operation.obstacle()));
    assert_eq!(obstacles.collect::<HashMap<_, _>>(), HashMap::from(expected));
    assert_eq!(open["pending"].last_status(), Some(StatusCode::BAD_GATEWAY));
    assert_eq!(open["pending-put"].last_fault(), Some(Fault::ConnectionLost));
    open
}

async fn pending_records_are_finished_under_their_keys(
    client: &Client,
    server: &TestServer,
    open: &HashMap<String, Operation>,
) {
    let key = |name: &str| open[name].key().unwrap();
    let body = r#"{"amount":2000,"memo":"café"}"#;
    let last = || server.requests().pop().unwrap();

    for name in ["pending", "pending-bound"] {
        assert!(client.resume(name).await.unwrap().is_success());
        assert_eq!((last().key(), &last().body()[..]), (Some(key(name)), body.as_bytes()));
    }
    assert!(client.resume("pending-body-key").await.unwrap().is_success());
    let sent: serde_json::Value = serde_json::from_slice(last().body()).unwrap();
    assert_eq!(sent["request_id"], key("pending-body-key"));
    assert!(client.resume("pending-query-key").await.unwrap().is_success());
    assert_eq!(last().query(), Some(&*format!("requestId={}", key("pending-query-key"))));
    assert!(client.resume("pending-put").await.unwrap().is_success());
    assert_eq!(last().headers()["if-match"], "\"7\"");

    let moved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&moved, INVOICE).unwrap();
    for (name, call) in [
        ("pending-withheld", charge(client, "pending-withheld")),
        ("pending-own-token", charge(client, "pending-own-token").bearer_auth("sk_test_2")),
        ("pending-file", upload(client, Part::file(moved.path()))),
    ] {
        assert!(call.send().await.unwrap().is_success(), "{name}");
        assert_eq!(last().key(), Some(key(name)));
    }
    assert_eq!(server.effects(), 8);
}
