//! The outbox on PostgreSQL: how fast it drains, and how soon a row leaves.

pub mod backlog;
pub mod neighbours;
mod queue;
pub mod shapes;

use std::time::{Duration, Instant};

use tokio::sync::mpsc::unbounded_channel;

use self::queue::{AT_ONCE, Queue, ROWS, SERVER_TAKES};
use crate::contenders::plain_poster;
use crate::postgres::Schema;
use crate::server;
use crate::support::{median, scaled};

const ROUNDS: usize = 3;
const PUSHES: usize = 1000;
/// Between pushes, so that each finds the worker asleep.
const PAUSE: Duration = Duration::from_millis(3);

pub async fn run() {
    let Some(schema) = Schema::create("").await else { return };
    drains(&schema).await;
    push_to_wire(&schema).await;
    schema.remove().await;
}

/// One drain, by a worker of its usual size.
pub async fn alone(url: &str, rows: usize) {
    let Some(schema) = Schema::create("").await else { return };
    let queue = Queue::open(&schema.url, url).await;
    queue.fill(&schema.sql, rows).await;
    println!("{:.0} rows a second", rows as f64 / queue.drain(rows).await.as_secs_f64());
    schema.remove().await;
}

async fn drains(schema: &Schema) {
    let (url, rows) = (server::start(SERVER_TAKES), scaled(ROWS));
    let (plain, queue) = (plain_poster(&url), Queue::open(&schema.url, &url).await);
    let round = async |rows| {
        let started = Instant::now();
        plain.repeat(AT_ONCE, rows).await;
        let plain = started.elapsed().as_secs_f64();
        queue.fill(&schema.sql, rows).await;
        [plain, queue.drain(rows).await.as_secs_f64()].map(|seconds| rows as f64 / seconds)
    };
    // A warm-up, which opens the connections.
    round(rows / 10).await;

    println!("\nDraining {rows} rows, server takes {SERVER_TAKES:?}, {AT_ONCE} at once");
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let [plain, worker] = round(rows).await;
        println!("  plain reqwest {plain:.0} a second, a worker {worker:.0}");
        ratios.push(worker / plain);
    }
    println!("  a worker is {:.2}× plain reqwest, in the median round", median(ratios));
}

/// From the call of `push` until the server has read the request.
async fn push_to_wire(schema: &Schema) {
    let (arrived, mut arrivals) = unbounded_channel();
    let url = server::start_watched(Duration::ZERO, move || arrived.send(Instant::now()).unwrap());
    let queue = Queue::open(&schema.url, &url).await;
    let (heard, mut endings) = unbounded_channel();
    let worker = queue.worker().on_outcome(async move |_| Ok(heard.send(())?));

    let mut latencies = Vec::new();
    let pushes = async {
        for _ in 0..scaled(PUSHES) {
            let row = queue.row();
            let started = Instant::now();
            queue.outbox.push(row).await.unwrap();
            latencies.push(arrivals.recv().await.unwrap() - started);
            endings.recv().await.unwrap();
            tokio::time::sleep(PAUSE).await;
        }
    };
    worker.run_until(pushes).await.unwrap();

    latencies.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|part| latencies[(latencies.len() - 1) * part / 100]);
    println!("\nFrom push to the server, {} rows, one at a time", latencies.len());
    println!("  p50 {p50:.1?}, p99 {p99:.1?}, max {max:.1?}");
}
