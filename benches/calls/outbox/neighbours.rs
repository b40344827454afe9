//! How long a healthy row waits beside rows that flood, fail or hang. The worker has its defaults.

use std::future::pending;
use std::time::{Duration, Instant};

use onceward::{Delivery, Outbox};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;

use super::queue::{Queue, SERVER_TAKES};
use crate::postgres::Schema;
use crate::server::{self, PATH};
use crate::support::{charge, is_trial, scaled};

const POLL: Duration = Duration::from_secs(1);
const BETWEEN_ROWS: Duration = Duration::from_millis(30);
/// The healthy rows' own.
const SCOPE: &str = "healthy";

/// What they are, and their scope, path and number.
const NEIGHBOURS: [(&str, &str, &str, usize); 5] = [
    ("100,000 due rows of another tenant", "other", PATH, 100_000),
    ("a tenant that gets 429", "other", "/v1/refuse/429", 5000),
    ("a tenant that gets 401", "other", "/v1/refuse/401", 5000),
    ("a route that hangs", SCOPE, "/v1/hang", 5000),
    ("handlers that hang", SCOPE, "/v1/codes", 5000),
];

pub async fn run() {
    let url = server::start(SERVER_TAKES);
    println!("\nFrom a healthy row's insert until its handler hears, with a poll every {POLL:?}");
    for (what, scope, path, rows) in NEIGHBOURS {
        let Some(schema) = Schema::create("").await else { return };
        let queue = Queue::open(&schema.url, &url).await;
        Queue::fill_with(
            &schema.sql,
            Queue::model(&queue.client.scoped(scope), path),
            scaled(rows),
        )
        .await;
        let mut waits = healthy_waits(&schema, &queue, path == "/v1/codes").await;
        waits.sort_unstable();
        let [p50, p99] = [50, 99].map(|part| waits[(waits.len() - 1) * part / 100]);
        println!("  beside {what}: p50 {p50:.0?}, p99 {p99:.0?}");
        schema.remove().await;
    }
}

async fn healthy_waits(schema: &Schema, queue: &Queue, handlers_hang: bool) -> Vec<Duration> {
    let (began, rows) = (Instant::now(), if is_trial() { 2 } else { 200 });
    let (heard, mut hearings) = unbounded_channel();
    let worker = queue
        .client
        .worker(queue.outbox.clone())
        .all_scopes()
        .poll_every(POLL)
        .grace(Duration::ZERO);
    let worker = worker.on_outcome(async move |delivery: Delivery| match delivery.context() {
        Some(micros) => Ok(heard.send(began.elapsed() - Duration::from_micros(micros.parse()?))?),
        None if handlers_hang => pending().await,
        None => Ok(()),
    });
    let mut waits = Vec::new();
    let healthy = async {
        for number in 0..rows {
            sleep(BETWEEN_ROWS).await;
            let request =
                queue.client.scoped(SCOPE).post(PATH).operation(format!("healthy/{number}"));
            let row =
                request.json(&charge()).queue().context(began.elapsed().as_micros().to_string());
            // As another process would, so that nothing wakes the worker.
            schema.sql.execute(Outbox::POSTGRES_INSERT, &[&row.encode().unwrap()]).await.unwrap();
        }
        while waits.len() < rows {
            waits.push(hearings.recv().await.unwrap());
        }
    };
    worker.run_until(healthy).await.unwrap();
    waits
}
