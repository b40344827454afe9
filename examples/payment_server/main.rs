//! The other end of the contract: a server that honours idempotency keys.
//!
//! `api.rs` has the protocol, and `books.rs` the transaction that makes it true.
//!
//! ```console
//! $ cargo run --example payment_server
//! $ cargo run --features cli -- verify --contract ietf --retention 24h --yes \
//!     -d '{"order":"8812","amount":2000}' --state http://127.0.0.1:8080/charges \
//!     http://127.0.0.1:8080/charges
//! ```

mod api;
mod books;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use clap::Parser;
use tokio::net::TcpListener;

use crate::books::Books;

/// Takes charges at POST /charges, once for each Idempotency-Key, and lists them at GET /charges.
#[derive(Parser)]
struct Arguments {
    /// Where to listen. Port 0 takes a free one
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where charges and keys are kept
    #[arg(long, default_value = "charges.db")]
    database: PathBuf,
    /// How long a key is remembered
    #[arg(long, default_value = "24h")]
    retention: humantime::Duration,
    /// How long a charge takes. Meanwhile a repeat of its key gets 409
    #[arg(long, default_value = "20ms")]
    latency: humantime::Duration,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { listen, database, retention, latency } = Arguments::parse();
    let books = Books::open(&database, *retention)
        .with_context(|| format!("cannot open {}", database.display()))?;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, api::router(books, *latency)).await?)
}
