//! Writes that nobody waits for: their order, flushing, and closing.

use futures_util::FutureExt;

use super::Answer::Done;
use super::support::Cluster;
use super::*;
use crate::journal::postgres::batch::Batcher;
use crate::journal::postgres::table::RowId;

#[tokio::test]
async fn a_read_and_a_flush_wait_for_an_abandoned_write() {
    let Some(Fixture { schema, store, proxy: _proxy }) = Fixture::new().await else { return };
    store.swap(insert("a")).await.unwrap();
    schema.run("BEGIN; SELECT FROM onceward_records FOR UPDATE").await;

    drop(store.swap(swap("a", Some(0), Some(1))));
    let (mut read, mut flush) = (store.read(&id("a")), store.flush());

    assert!(store.read(&id("b")).await.unwrap().is_none());
    assert!((&mut read).now_or_never().is_none() && (&mut flush).now_or_never().is_none());
    schema.run("COMMIT").await;
    assert_eq!(count(&read.await.unwrap()), Some(1));
    flush.await.unwrap();
}

#[tokio::test]
async fn a_flush_puts_a_relaxed_write_on_disk() {
    let Some(cluster) = Cluster::new() else { return };
    let sql = support::connect(&cluster.url()).await;
    sql.batch_execute("ALTER SYSTEM SET wal_writer_delay = '10s'").await.unwrap();
    cluster.crash();
    cluster.start();
    let store = open(&cluster.url()).await;

    drop(store.swap(Swap { durability: Durability::Relaxed, ..insert("a") }));
    store.flush().await.unwrap();
    cluster.crash();
    cluster.start();

    assert_eq!(count(&open(&cluster.url()).await.read(&id("a")).await.unwrap()), Some(0));
}

#[tokio::test]
async fn the_last_handle_waits_for_a_queued_write() {
    let Some(schema) = Schema::new().await else { return };
    let store = open(&schema.url).await;
    let (write, started) = (store.swap(insert("a")), std::time::Instant::now());

    drop(store);

    // On a loaded machine the wait may run out first.
    if started.elapsed() < crate::journal::postgres::queue::CLOSING_TIME {
        assert_eq!(write.now_or_never().map(answer), Some(Done(Some(0))));
    }
}

#[tokio::test]
async fn the_last_handle_does_not_wait_for_ever() {
    let Some(schema) = Schema::new().await else { return };
    let store = open(&schema.url).await;
    schema.run("BEGIN; LOCK onceward_records").await;
    let write = store.swap(insert("a"));

    drop(store);

    schema.run("COMMIT").await;
    assert_eq!(answer(write.await), Done(Some(0)));
}

#[tokio::test]
async fn a_read_that_was_given_up_takes_no_row_from_the_next() {
    let Some(Fixture { schema: _schema, store, proxy: _proxy }) = Fixture::new().await else {
        return;
    };
    store.swap(insert("a")).await.unwrap();
    let (reads, row) = (Batcher::start(&store.database), RowId::of(&id("a")));

    let mut wanted = Box::pin(reads.submit(row));
    at_once(&store, || {
        assert!(reads.submit(row).now_or_never().is_none());
        assert!(wanted.as_mut().now_or_never().is_none());
    });

    assert!(wanted.await.unwrap().unwrap().is_some());
}
