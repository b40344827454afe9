//! Spans as tracing-opentelemetry exports them.

use std::sync::LazyLock;

use onceward::testing::{ServerFault, TestServer};
use onceward::{Client, Queued, StatusCode};
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing_subscriber::layer::SubscriberExt;

use crate::support::clients::{builder, fast, keyed};
use crate::support::outbox::AppDatabase;
use crate::{charge, leave_open};

/// One for the process, since `tracing` remembers across threads which spans nobody wants.
static EXPORTER: LazyLock<InMemorySpanExporter> = LazyLock::new(|| {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tests"));
    let ours = tracing_subscriber::filter::Targets::new()
        .with_targets(["onceward", "monitoring"].map(|target| (target, tracing::Level::DEBUG)));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(ours))
        .unwrap();
    exporter
});

async fn start() -> TestServer {
    LazyLock::force(&EXPORTER);
    TestServer::start().await
}

fn value(attributes: &[KeyValue], key: &str) -> Option<Value> {
    attributes.iter().find(|it| it.key.as_str() == key).map(|it| it.value.clone())
}

#[track_caller]
fn only(kind: SpanKind, key: &str, wanted: &'static str) -> SpanData {
    let mut spans = EXPORTER.get_finished_spans().unwrap();
    spans.retain(|it| it.span_kind == kind && value(&it.attributes, key) == Some(wanted.into()));
    let [span] = spans.try_into().unwrap();
    span
}

fn call(name: &'static str) -> SpanData {
    only(SpanKind::Client, "onceward.operation", name)
}

#[tokio::test]
async fn call_has_a_name_and_integers() {
    let server = start().await;
    let client = keyed(server.url()).build().unwrap();
    server.script([ServerFault::StatusBefore(StatusCode::SERVICE_UNAVAILABLE)]);

    let refund = client.post("/v1/charges/{id}/refunds").param("id", "ch_1").operation("retried");
    assert!(refund.send().await.unwrap().is_success());

    let span = call("retried");
    assert_eq!((&*span.name, &span.status), ("POST /v1/charges/{id}/refunds", &Status::Unset));
    let port: i64 = server.url().rsplit_once(':').unwrap().1.parse().unwrap();
    let names = ["server.port", "http.response.status_code", "error.type"];
    let expected = [Some(Value::I64(port)), Some(Value::I64(201)), None];
    assert_eq!(names.map(|name| value(&span.attributes, name)), expected);
    let names = ["http.request.resend_count", "http.response.status_code"];
    let attempts = span.events.iter().map(|it| names.map(|name| value(&it.attributes, name)));
    let expected = [[None, Some(503)], [Some(1), Some(201)]];
    assert_eq!(attempts.collect::<Vec<_>>(), expected.map(|it| it.map(|it| it.map(Value::I64))));
    let full = format!("{}/v1/charges/{{id}}/refunds", server.url());
    assert_eq!(value(&span.attributes, "url.full"), Some(full.into()));
}

#[tokio::test]
async fn unknown_method_is_other_and_the_url_has_no_query() {
    let server = start().await;
    let client = builder(server.url()).build().unwrap();

    let purge = client.request("PURGE".parse().unwrap(), "/cache?sig=hunter2");
    assert!(purge.send().await.unwrap().is_success());

    let span = only(SpanKind::Client, "http.request.method_original", "PURGE");
    let expected = [Some("_OTHER".into()), Some(format!("{}/cache", server.url()).into())];
    assert_eq!(["http.request.method", "url.full"].map(|it| value(&span.attributes, it)), expected);
    assert_eq!(span.name, "HTTP");
}

#[tokio::test]
async fn failure_and_refusal_have_the_error_status() {
    let server = start().await;
    let client = keyed(server.url()).build().unwrap();
    leave_open(&server, &client, "in doubt").await;
    server.script([ServerFault::StatusBefore(StatusCode::BAD_REQUEST), ServerFault::LoseAck]);
    assert!(!charge(&client, "refused").send().await.unwrap().is_success());
    let reader = builder(server.url()).retry(fast().max_attempts(1)).build().unwrap();
    reader.get("/customers/cus_9").send().await.unwrap_err();

    let read = only(SpanKind::Client, "url.path", "/customers/cus_9");
    assert_eq!(read.name, "GET");
    for (span, error, outcome) in [
        (call("in doubt"), "AttemptsExhausted", Some("unknown")),
        (call("refused"), "400", Some("not_applied")),
        (read, "AttemptsExhausted", None),
    ] {
        assert_eq!(span.status, Status::error(""));
        assert_eq!(value(&span.attributes, "error.type"), Some(error.into()));
        assert_eq!(value(&span.attributes, "onceward.outcome"), outcome.map(Value::from));
    }
}

/// The worker's handler has a span, with the row's name as `handled`.
async fn queue_and_drain(queue: impl FnOnce(&Client) -> Vec<Queued>) {
    let (server, database) = (start().await, AppDatabase::sqlite().await.unwrap());
    let client = keyed(server.url()).journal(database.journal().await).build().unwrap();
    let outbox = database.outbox().await;
    database.commit(queue(&client).into_iter().map(|row| row.encode().unwrap())).await;
    let worker = client.worker(outbox).on_outcome(async |delivery: onceward::Delivery| {
        drop(tracing::info_span!("handler", handled = delivery.name()));
        Ok(())
    });
    worker.drain().await.unwrap();
}

fn turn(name: &'static str) -> SpanData {
    only(SpanKind::Consumer, "onceward.operation", name)
}

#[tokio::test]
async fn turn_links_to_the_span_that_queued_its_row() {
    queue_and_drain(|client| {
        let checkout = tracing::info_span!("checkout", order = "8812");
        vec![
            checkout.in_scope(|| charge(client, "linked").queue()),
            charge(client, "alone").queue(),
        ]
    })
    .await;

    let checkout = only(SpanKind::Internal, "order", "8812").span_context;
    let linked = turn("linked");
    let [link] = &linked.links[..] else { panic!("{linked:#?}") };
    assert_eq!(link.span_context.trace_id(), checkout.trace_id());
    assert_eq!(link.span_context.span_id(), checkout.span_id());
    for child in [call("linked"), only(SpanKind::Internal, "handled", "linked")] {
        assert_eq!(child.parent_span_id, linked.span_context.span_id());
    }
    assert!(turn("alone").links.is_empty());
}

#[tokio::test]
async fn traceparent_is_kept_if_it_is_valid() {
    const GIVEN: &str = "00-5d1e0c7a9b3f4e28a6c2d4f6081a3b5c-7e9f1a2b3c4d5e6f-01";
    let zeros = format!("00-{}-7e9f1a2b3c4d5e6f-01", "0".repeat(32));
    let invalid = [("empty", ""), ("cut", &GIVEN[..50]), ("text", "00-é-\n-01"), ("zeros", &zeros)];

    queue_and_drain(|client| {
        let rows = invalid.iter().chain(&[("given", GIVEN)]);
        rows.map(|(name, header)| charge(client, name).queue().traceparent(header)).collect()
    })
    .await;

    let queued_by = |name| value(&turn(name).attributes, "onceward.queued_by");
    assert_eq!(queued_by("given"), Some(GIVEN.into()));
    assert_eq!(turn("given").links[0].span_context.span_id().to_string(), "7e9f1a2b3c4d5e6f");
    assert_eq!(invalid.map(|(name, _)| queued_by(name)), [None, None, None, None]);
}
