//! A worker beside a million rows that wait, against one beside none.

use std::env;
use std::time::Instant;

use super::ROUNDS;
use super::queue::{AT_ONCE, Queue, ROWS, SERVER_TAKES};
use crate::footprint::peak;
use crate::postgres::Schema;
use crate::server;
use crate::support::{Contender, child_process, median, race, scaled};

pub const JOB: &str = "backlog";
const DATABASE: &str = "ONCEWARD_BENCH_DATABASE";
const SERVER: &str = "ONCEWARD_BENCH_SERVER";

/// Replaces the one row with `$1` copies, each under a name of its own and due within the second
/// hour from now. They have its origin and scope, so they are in the index that its worker reads.
const MULTIPLY: &str = "
    WITH model AS (DELETE FROM onceward_outbox_jobs RETURNING *),
    request AS (DELETE FROM onceward_outbox_requests RETURNING request),
    copies AS (
        SELECT -n AS id, 'charge/' || md5(n::text) AS name FROM generate_series(1, $1::bigint) n),
    requests AS (
        INSERT INTO onceward_outbox_requests OVERRIDING SYSTEM VALUE
        SELECT copies.id, replace(request, model.name, copies.name) FROM copies, model, request)
    INSERT INTO onceward_outbox_jobs
        (id, queued, first_due, valid_from, due, size, origin, scope, name, route, audience, stage, state)
    SELECT copies.id, queued, first_due, valid_from, now() + (1 + random()) * interval '1 hour',
           size, origin, scope, copies.name, route, audience, 'scheduled', 'waiting'
    FROM copies, model";

pub async fn run() {
    let Some(empty) = Schema::create("").await else { return };
    let full = Schema::create("").await.unwrap();
    let url = server::start(SERVER_TAKES);
    let queues = [Queue::open(&empty.url, &url).await, Queue::open(&full.url, &url).await];
    add_waiting_rows(&full, &queues[1]).await;

    polls(&queues).await;
    let started = Instant::now();
    assert_eq!(queues[1].outbox.backlog().await.unwrap().len(), 1);
    println!("  backlog() beside them takes {:.0?}", started.elapsed());
    drains([(&empty, &queues[0]), (&full, &queues[1])]).await;

    queues[1].fill(&full.sql, scaled(ROWS)).await;
    let worker = child_process(JOB).env(DATABASE, &full.url).env(SERVER, &url).status();
    assert!(worker.unwrap().success());
    empty.remove().await;
    full.remove().await;
}

/// One more drain, in a process that does nothing else.
pub async fn child() {
    let [database, server] = [DATABASE, SERVER].map(|variable| env::var(variable).unwrap());
    Queue::open(&database, &server).await.drain(scaled(ROWS)).await;
    println!("  the peak memory of a worker beside them is {}", peak());
}

async fn add_waiting_rows(schema: &Schema, queue: &Queue) {
    let rows = scaled(1_000_000);
    queue.fill(&schema.sql, 1).await;
    assert_eq!(schema.sql.execute(MULTIPLY, &[&(rows as i64)]).await.unwrap(), rows as u64);
    // Or the server would do both during the race.
    for chore in ["VACUUM ANALYZE onceward_outbox_jobs, onceward_outbox_requests", "CHECKPOINT"] {
        schema.sql.batch_execute(chore).await.unwrap();
    }
}

/// With nothing due, a drain is one poll.
async fn polls([empty, full]: &[Queue; 2]) {
    let poller = |name, queue: &Queue| {
        Contender::new(name, queue.clone(), |it| async move { it.worker().drain().await.unwrap() })
    };
    let pollers = [poller("no rows", empty), poller("a million waiting rows", full)];
    race("An idle poll", 1, &pollers).await;
}

async fn drains(both: [(&Schema, &Queue); 2]) {
    let rows = scaled(ROWS);
    let drain = async |which: usize, rows| {
        let (schema, queue) = both[which];
        queue.fill(&schema.sql, rows).await;
        rows as f64 / queue.drain(rows).await.as_secs_f64()
    };
    for which in [0, 1] {
        drain(which, rows / 10).await;
    }

    println!("\nDraining {rows} rows, server takes {SERVER_TAKES:?}, {AT_ONCE} at once");
    let mut ratios = Vec::new();
    for round in 0..ROUNDS {
        let mut rates = [0.0; 2];
        for which in [round % 2, 1 - round % 2] {
            rates[which] = drain(which, rows).await;
        }
        let [alone, beside] = rates;
        println!("  alone {alone:.0} a second, beside a million waiting rows {beside:.0}");
        ratios.push(beside / alone);
    }
    println!("  beside them it is {:.2}× as fast, in the median round", median(ratios));
}
