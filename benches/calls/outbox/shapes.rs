//! The same rows over many scopes, over many order keys, beside a stuck key, and from SQL.

use super::ROUNDS;
use super::queue::{AT_ONCE, Queue, ROWS, SERVER_TAKES};
use crate::postgres::Schema;
use crate::server::{self, PATH};
use crate::support::{charge, median, scaled};

#[derive(Debug, Clone, Copy)]
enum Shape {
    Plain,
    ManyScopes,
    ManyOrderKeys,
    BesideAStuckKey,
    FromSql,
}

/// Each with the one that it is compared to.
const SHAPES: [(Shape, usize); 5] = [
    (Shape::Plain, 0),
    (Shape::ManyScopes, 0),
    (Shape::ManyOrderKeys, 0),
    (Shape::BesideAStuckKey, 2),
    (Shape::FromSql, 0),
];

pub async fn run() {
    let (url, rows, mut sites) = (server::start(SERVER_TAKES), scaled(ROWS), Vec::new());
    for (shape, _) in SHAPES {
        let Some(schema) = Schema::create("").await else { return };
        let queue = Queue::open(&schema.url, &url).await;
        if let Shape::BesideAStuckKey = shape {
            block_a_key(&schema, &queue).await;
        }
        sites.push((shape, schema, queue));
    }
    let drain = async |which: usize, rows| {
        let (shape, schema, queue) = &sites[which];
        fill(*shape, schema, queue, &url, rows).await;
        rows as f64 / queue.drain(rows).await.as_secs_f64()
    };
    let mut rates = vec![Vec::new(); SHAPES.len()];
    for which in 0..SHAPES.len() {
        drain(which, rows / 10).await;
    }
    for round in 0..ROUNDS {
        for which in (0..SHAPES.len()).map(|place| (place + round) % SHAPES.len()) {
            rates[which].push(drain(which, rows).await);
        }
    }

    println!("\nDraining {rows} rows, server takes {SERVER_TAKES:?}, {AT_ONCE} at once");
    let rates: Vec<_> = rates.into_iter().map(median).collect();
    for ((shape, other), rate) in SHAPES.into_iter().zip(&rates) {
        println!(
            "  {shape:?}: {rate:.0} a second, {:.2}× {:?}",
            rate / rates[other],
            SHAPES[other].0
        );
    }
    for (_, schema, _) in sites {
        schema.remove().await;
    }
}

async fn fill(shape: Shape, schema: &Schema, queue: &Queue, url: &str, rows: usize) {
    let model = match shape {
        Shape::Plain => Queue::model(&queue.client, PATH),
        Shape::ManyScopes => Queue::model(&queue.client.scoped("tenant-GROUP"), PATH),
        Shape::ManyOrderKeys | Shape::BesideAStuckKey => {
            Queue::model(&queue.client, PATH).in_order("key-GROUP")
        }
        Shape::FromSql => {
            let insert = format!(
                "SELECT onceward_queue(name => 'charge/' || md5(random()::text), url => $1, body => $2)
                 FROM generate_series(1, {rows})"
            );
            schema
                .sql
                .execute(&insert, &[&[url, PATH].concat(), &charge().to_string()])
                .await
                .unwrap();
            return;
        }
    };
    Queue::fill_with(&schema.sql, model, rows).await;
}

/// The head of the line is stuck, since its name belongs to another request.
async fn block_a_key(schema: &Schema, queue: &Queue) {
    let head = || queue.client.post(PATH).operation("head");
    assert!(head().body("first").send().await.unwrap().is_success());
    queue
        .outbox
        .push(head().body("second").queue().in_order("stuck").encode().unwrap())
        .await
        .unwrap();
    Queue::fill_with(
        &schema.sql,
        Queue::model(&queue.client, PATH).in_order("stuck"),
        scaled(100_000),
    )
    .await;
    queue.drain(0).await;
    // Or the server would do it during the race.
    schema
        .sql
        .batch_execute("VACUUM ANALYZE onceward_outbox_jobs, onceward_outbox_requests")
        .await
        .unwrap();
}
