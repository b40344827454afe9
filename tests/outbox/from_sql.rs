//! `onceward_queue`: a function on PostgreSQL, and a view on SQLite.

use std::collections::BTreeSet;

use onceward::testing::ServerFault::LoseAck;
use onceward::{Client, Outcome};

use crate::fixture::{Fixture, HOUR, charge};
use crate::support::clients::{self, DAY};

on_both_stores! {
    a_row_arrives_as_it_was_written,
    a_row_from_sql_is_keyed_retried_and_one_operation_with_its_twin_from_rust,
    a_rollback_queues_nothing,
    delay_valid_for_and_in_order_hold,
    a_mistake_is_refused_at_once_by_the_name_of_its_argument,
    every_header_and_query_field_that_rust_calls_secret_is_refused,
    a_url_is_sent_only_under_a_workers_base,
    a_worker_can_keep_to_rows_from_sql_or_from_rust,
}

fn statement(fixture: &Fixture, arguments: &[(&str, &str)]) -> String {
    if fixture.database.is_sqlite() {
        let (names, values): (Vec<_>, Vec<_>) = arguments.iter().copied().unzip();
        return format!(
            "INSERT INTO onceward_queue ({}) VALUES ({})",
            names.join(", "),
            values.join(", ")
        );
    }
    let arguments: Vec<_> =
        arguments.iter().map(|(name, value)| format!("{name} => {value}")).collect();
    format!("SELECT onceward_queue({})", arguments.join(", "))
}

/// Each value is SQL.
pub async fn queue(fixture: &Fixture, arguments: &[(&str, &str)]) -> Result<(), String> {
    fixture.database.try_run(&statement(fixture, arguments)).await
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// As [`charge`], but that `more` is added or takes an argument's place.
async fn queue_charge(fixture: &Fixture, name: &str, more: &[(&str, &str)]) -> Result<(), String> {
    let usual = [name, &format!("{}/charges", fixture.server.url()), &format!("pay for {name}")]
        .map(quoted);
    let usual = ["name", "url", "body"].into_iter().zip(usual.iter().map(|it| &**it));
    let usual = usual.filter(|(name, _)| more.iter().all(|(other, _)| name != other));
    queue(fixture, &usual.chain(more.iter().copied()).collect::<Vec<_>>()).await
}

fn seconds(fixture: &Fixture, seconds: i64) -> String {
    if fixture.database.is_sqlite() { seconds.to_string() } else { format!("'{seconds} seconds'") }
}

async fn a_row_arrives_as_it_was_written(fixture: Fixture) {
    let (odd, body) =
        ("o'brien \"q\" \\u0000 %00 $1 ; -- é 🧾", "{ \"b\": 1,\n\t\"a\": \"Ł\\u00e9\" }");
    let url = format!("{}/plans/7?note=a%20b", fixture.server.url()).replace("http:", "HTTP:");
    let [odd_sql, url, body_sql] = [odd, &url, body].map(quoted);
    let named = ["name", "scope", "in_order", "context"].map(|it| (it, &*odd_sql));
    let rest = [
        ("url", &*url),
        ("body", &body_sql),
        ("method", "'put'"),
        ("headers", r#"'{"X-Note": "café"}'"#),
    ];
    queue(&fixture, &[&named[..], &rest].concat()).await.unwrap();
    assert_eq!(fixture.row_named(odd).await.order_key(), Some(odd));
    fixture.drain(&fixture.builder().bearer_auth("worker").build().unwrap().scoped(odd)).await;

    let [sent] = &fixture.server.requests()[..] else { panic!("not one request") };
    assert_eq!(
        (sent.method().as_str(), sent.path(), sent.query()),
        ("PUT", "/plans/7", Some("note=a%20b"))
    );
    let headers =
        ["x-note", "content-type", "authorization"].map(|it| sent.headers()[it].as_bytes());
    assert_eq!(headers, ["café", "application/json", "Bearer worker"].map(str::as_bytes));
    assert_eq!(sent.body(), body);
    let outcome =
        format!("onceward_outcomes WHERE name = {odd_sql} AND scope = name AND context = name");
    assert_eq!(fixture.database.count(&outcome).await, 1);
}

async fn a_row_from_sql_is_keyed_retried_and_one_operation_with_its_twin_from_rust(
    fixture: Fixture,
) {
    let client = fixture.client();
    fixture.server.script([LoseAck]);
    let as_text = [("headers", r#"'{"Content-Type": "text/plain"}'"#)];
    queue_charge(&fixture, "a", &as_text).await.unwrap();
    fixture.drain(&client).await;
    let twin = charge(&client, "a").header("content-type", "text/plain");
    fixture.database.commit([twin.queue().encode().unwrap()]).await;
    fixture.drain_later(&client).await;
    assert_eq!((fixture.requests(), fixture.server.effects()), (2, 1));
    assert_eq!(fixture.server.requests()[0].headers()["content-type"], "text/plain");
    assert_eq!(fixture.outcomes().await, ["a applied"]);
    fixture.assert_empty().await;
}

async fn a_rollback_queues_nothing(fixture: Fixture) {
    let queue = statement(&fixture, &[("name", "'a'"), ("url", "'https://shop.example'")]);
    fixture.database.run(&format!("BEGIN; {queue}; ROLLBACK")).await;
    fixture.assert_empty().await;
}

async fn delay_valid_for_and_in_order_hold(fixture: Fixture) {
    let (client, line) = (fixture.client(), ("in_order", "'line'"));
    let [day, hour] = [86_400, 3600].map(|it| seconds(&fixture, it));
    queue_charge(&fixture, "a", &[line, ("delay", &day)]).await.unwrap();
    queue_charge(&fixture, "expires", &[line, ("valid_for", &hour)]).await.unwrap();
    queue_charge(&fixture, "b", &[line]).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.requests(), 0);
    fixture.database.age_rows(DAY + HOUR).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.outcomes().await, ["a applied", "expires not_applied", "b applied"]);
}

async fn a_mistake_is_refused_at_once_by_the_name_of_its_argument(fixture: Fixture) {
    let [long, huge] = [513, (4 << 20) + 1].map(|length| quoted(&"x".repeat(length)));
    let [negative, zero] = [-1, 0].map(|it| seconds(&fixture, it));
    let mistakes: [(&str, &[&str]); 9] = [
        ("name", &["NULL", "''", "'a\nb'", &long]),
        ("scope", &["''", "'a\tb'", &long]),
        ("in_order", &["''", &long]),
        (
            "url",
            &[
                "NULL",
                "'/charges'",
                "'ftp://a.example/'",
                "'https://'",
                "'https://me:pw@a.example/'",
                "'https://a.example/a b'",
                "'https://a.example/#x'",
                "'https://a.example:port/'",
                "'https://a.example:70000/'",
                "'https://a.example/?api_key=1'",
                "'https://a.example\\@b.example/'",
            ],
        ),
        ("method", &["'GET'", "''", "'PO ST'"]),
        ("body", &[&huge]),
        (
            "headers",
            &[
                "'[]'",
                r#"'{"a b": "c"}'"#,
                r#"'{"a": 1}'"#,
                r#"'{"a": "b\r\nc: d"}'"#,
                r#"'{"Host": "b.example"}'"#,
                r#"'{"Authorization": "Bearer 1"}'"#,
            ],
        ),
        ("delay", &[&negative]),
        ("valid_for", &[&zero]),
    ];
    for (argument, values) in mistakes {
        for value in values {
            let error = queue_charge(&fixture, "a", &[(argument, value)]).await.expect_err(value);
            assert!(
                error.starts_with(&format!("onceward_queue: {argument}")),
                "{value:.50}: {error:.200}"
            );
        }
    }
    fixture.assert_empty().await;
}

/// The words in the lists of secret names, of which Rust and each database have their own.
fn listed_words() -> BTreeSet<&'static str> {
    let rust = include_str!("../../src/contract/roles.rs").split(';');
    let rust = rust.filter(|it| it.contains("const SECRET_") || it.contains("const PLAIN_"));
    let sql = [
        include_str!("../../src/outbox/table/postgres/queue.sql"),
        include_str!("../../src/outbox/table/sqlite/queue.sql"),
    ];
    let sql = sql.into_iter().flat_map(|it| it.split("WHEN")).filter(|it| it.contains("secret"));
    let words = rust.chain(sql).flat_map(|it| it.split(|c: char| !c.is_ascii_lowercase()));
    words.filter(|word| word.len() > 2).collect()
}

async fn every_header_and_query_field_that_rust_calls_secret_is_refused(fixture: Fixture) {
    let client: Client = fixture.client();
    let words = listed_words();
    assert!(["dpop", "passphrase", "surrogate", "hapikey"].iter().all(|it| words.contains(it)));
    let headers = "cookie proxy-authorization x-auth-token x-shopify-access-token private-token x-api-key api_key \
        apikey ocp-apim-subscription-key x-client-secret x-hub-signature-256 x-password x-functions-key \
        idempotency-key x-amzn-idempotency-token x-author x-tenant-id stripe-version x-partition-key";
    let in_each_place = words
        .iter()
        .flat_map(|it| [format!("x-{it}"), format!("x-a{it}-id"), format!("x-{it}-key")]);
    for name in headers.split(' ').map(str::to_owned).chain(in_each_place) {
        let from_sql =
            queue_charge(&fixture, "a", &[("headers", &format!(r#"'{{"{name}": "1"}}'"#))]).await;
        let from_rust = charge(&client, "a").header(&name, "1").queue().encode();
        assert_eq!(from_sql.is_ok(), from_rust.is_ok(), "{name}");
    }
    for name in
        "api_key apiKey access_token client_secret password subscription-key page_token cursor"
            .split(' ')
            .chain(words)
    {
        let url = quoted(&format!("https://a.example/?a=1&{name}=1"));
        let from_sql = queue_charge(&fixture, "a", &[("url", &url)]).await;
        let from_rust = charge(&client, "a").query(&[(name, "1")]).queue().encode();
        assert_eq!(from_sql.is_ok(), from_rust.is_ok(), "{name}");
    }
}

async fn a_url_is_sent_only_under_a_workers_base(fixture: Fixture) {
    let url = |path| format!("{}{path}", fixture.server.url());
    let paths =
        ["/billing/a", "/mail/b", "/billing/../admin", "/billing/%2e%2e/admin", "/billing-admin"];
    for path in paths {
        queue_charge(&fixture, path, &[("url", &quoted(&url(path)))]).await.unwrap();
    }
    queue_charge(&fixture, "elsewhere", &[("url", "'https://shop.example/'")]).await.unwrap();
    for base in ["/billing", "/mail"] {
        fixture.drain(&clients::keyed(&url(base)).journal(&fixture.journal).build().unwrap()).await;
    }

    assert_eq!(
        fixture.server.requests().iter().map(|it| it.path()).collect::<Vec<_>>(),
        paths[..2]
    );
    let left = fixture.rows().await;
    assert!(
        left.len() == 4 && left.iter().all(|it| it.reason().unwrap().starts_with("no worker")),
        "{left:?}"
    );
}

async fn a_worker_can_keep_to_rows_from_sql_or_from_rust(fixture: Fixture) {
    let client = fixture.client();
    queue_charge(&fixture, "sql", &[]).await.unwrap();
    fixture.queue(&client, "rust").await;
    fixture.worker(&client).only_rows_from_sql().drain().await.unwrap();
    queue_charge(&fixture, "left", &[]).await.unwrap();
    fixture.worker(&client).only_rows_from_rust().drain().await.unwrap();
    assert_eq!(fixture.sent(), ["sql", "rust"]);
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 2]);
}
