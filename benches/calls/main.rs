//! Whole calls over loopback, beside plain reqwest, reqwest-retry and a hand-made durable client.
//! `docs/performance.md` has the method.
//!
//! ```console
//! $ scripts/with-postgres cargo bench --features postgres [-- PART...]
//! ```

#[path = "../support/mod.rs"]
mod support;

mod alone;
mod chart;
mod contenders;
mod footprint;
mod million;
#[cfg(feature = "postgres")]
mod outbox;
mod page;
#[cfg(feature = "postgres")]
mod postgres;
mod races;
mod server;
mod slow_disk;

use std::process::ExitCode;
use std::time::Duration;

const DEFAULT_PARTS: [&str; 6] = ["get", "post", "slow", "disk", "syncs", "outbox"];
/// These take minutes each, and gigabytes of disk.
const LONG_PARTS: [&str; 6] = ["memory", "million", "page", "backlog", "shapes", "neighbours"];
const CALLERS: [usize; 3] = [1, 16, 256];

#[tokio::main]
async fn main() -> ExitCode {
    if let Ok(job) = std::env::var(support::JOB) {
        match job.as_str() {
            slow_disk::JOB => slow_disk::child().await,
            #[cfg(feature = "postgres")]
            outbox::backlog::JOB => outbox::backlog::child().await,
            job => footprint::child(job).await,
        }
        return ExitCode::SUCCESS;
    }
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let asked: Vec<_> = asked.iter().map(String::as_str).collect();
    if let ["alone", words @ ..] = &asked[..] {
        alone::run(words).await;
        return ExitCode::SUCCESS;
    }
    if !cfg!(feature = "postgres") {
        println!("PostgreSQL is left out: add --features postgres");
    }

    let mut charted = Vec::new();
    for &part in if asked.is_empty() { &DEFAULT_PARTS[..] } else { &asked } {
        match part {
            "get" => {
                for callers in CALLERS {
                    races::gets(callers).await;
                }
            }
            "post" => {
                for callers in CALLERS {
                    charted.push(races::posts("Keyed POST", callers, Duration::ZERO).await);
                }
            }
            "slow" => {
                let delay = Duration::from_millis(20);
                charted.push(races::posts("Keyed POST, server takes 20 ms", 256, delay).await);
            }
            "disk" => slow_disk::run(),
            "syncs" => footprint::syncs(),
            "memory" => footprint::memory(),
            "million" => million::run().await,
            "page" => page::run().await,
            #[cfg(feature = "postgres")]
            "outbox" => outbox::run().await,
            #[cfg(feature = "postgres")]
            "backlog" => outbox::backlog::run().await,
            #[cfg(feature = "postgres")]
            "shapes" => outbox::shapes::run().await,
            #[cfg(feature = "postgres")]
            "neighbours" => outbox::neighbours::run().await,
            #[cfg(not(feature = "postgres"))]
            "outbox" | "backlog" | "shapes" | "neighbours" => {}
            other => {
                eprintln!("There is no part {other:?}, only {DEFAULT_PARTS:?} and {LONG_PARTS:?}");
                return ExitCode::FAILURE;
            }
        }
    }
    if !charted.is_empty() {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/performance.svg");
        std::fs::write(path, chart::draw(&charted)).unwrap();
        println!("\nThe chart is in {path}");
    }
    ExitCode::SUCCESS
}
