//! Journals with no network: the real engine, over a transport that answers at once.
//! `docs/performance.md` has the method. Parts: `million`, `postgres`.

// The transport is a private seam, so the library is compiled in rather than linked.
#[allow(dead_code, unused_imports, unused_macros, unused_attributes)]
#[path = "../../src/lib.rs"]
mod library;
#[path = "../support/mod.rs"]
mod support;

mod instant;
#[cfg(feature = "postgres")]
mod postgres;

use std::time::{Duration, Instant};

use instant::keyed_caller;
use library::*;
use support::{print, race, scratch, wanted};

const MILLION: usize = 1_000_000;

#[tokio::main]
async fn main() {
    if wanted("million") {
        million().await;
    }
    #[cfg(feature = "postgres")]
    if wanted("postgres") {
        postgres::race().await;
    }
}

async fn million() {
    let directory = scratch();
    let open = async |name| SqliteJournal::open(directory.path().join(name)).await.unwrap();
    let journal = open("full.db").await;
    let full = keyed_caller("a million records", &journal);
    full.repeat(250, MILLION).await;
    let contenders = [keyed_caller("none at first", open("empty.db").await), full];
    race("SQLite journal alone", 256, &contenders).await;

    let [_, full] = contenders;
    let mut figures = [full.figures(), keyed_caller("while pruning", &journal).figures()];
    full.turn(16, Duration::from_secs(3), &mut figures[0]).await;
    let started = Instant::now();
    let admin = Admin::new(journal);
    let pruning = tokio::spawn(async move { admin.prune_older_than(Duration::from_secs(3)).await });
    while !pruning.is_finished() {
        full.turn(16, Duration::from_millis(200), &mut figures[1]).await;
    }
    print("SQLite journal alone, 16 at once", &mut figures);
    println!(
        "  {} records were pruned in {:.1?}",
        pruning.await.unwrap().unwrap(),
        started.elapsed()
    );
}
