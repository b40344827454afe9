//! Whole calls over loopback, beside plain reqwest, reqwest-retry and a hand-made durable client.
//! `docs/performance.md` has the method. Parts: `get`, `post`, `slow`, `syncs`, `memory`.

#[path = "../support/mod.rs"]
mod support;

mod chart;
mod contenders;
mod footprint;
mod server;

use std::time::Duration;

use contenders::{getters, hand_made_poster, keyed_poster, plain_poster, retrying_poster};
use onceward::{MemoryJournal, SqliteJournal};
use support::{Figures, race, scratch, wanted};

const CALLERS: [usize; 3] = [1, 16, 256];

#[tokio::main]
async fn main() {
    if let Ok(job) = std::env::var(footprint::JOB) {
        return footprint::child(&job).await;
    }
    let url = server::start(Duration::ZERO);
    if wanted("get") {
        for callers in CALLERS {
            race("GET", callers, &getters(&url)).await;
        }
    }
    let mut groups = Vec::new();
    if wanted("post") {
        for callers in CALLERS {
            groups.push(race_posts("Keyed POST", callers, &url).await);
        }
    }
    if wanted("slow") {
        let url = server::start(Duration::from_millis(20));
        groups.push(race_posts("Keyed POST, server takes 20 ms", 256, &url).await);
    }
    if !groups.is_empty() {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
        std::fs::write(path, chart::draw(&groups)).unwrap();
        println!("\nThe chart is in {path}");
    }
    if wanted("syncs") {
        footprint::syncs();
    }
    if wanted("memory") {
        footprint::memory();
    }
}

async fn race_posts(title: &str, callers: usize, url: &str) -> (String, Vec<Figures>) {
    let directory = scratch();
    let sqlite = SqliteJournal::open(directory.path().join("journal.db")).await.unwrap();
    let contenders = [
        plain_poster(url),
        retrying_poster(url),
        keyed_poster("onceward, memory", url, MemoryJournal::new()),
        keyed_poster("onceward, SQLite", url, sqlite),
        hand_made_poster(url, &directory.path().join("hand-made.db")),
    ];
    let figures = race(title, callers, &contenders).await;
    let [.., ours, hand_made] = &figures[..] else { unreachable!() };
    println!(
        "  onceward on SQLite is {:.2}× hand-made",
        ours.per_second() / hand_made.per_second()
    );
    (format!("{title}, {callers} at once"), figures)
}
