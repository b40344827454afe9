//! `onceward ui`.

use std::net::SocketAddr;
use std::process::ExitCode;

use anyhow::Context;
use onceward::ui::Ui;
use serde_json::json;
use tokio::net::TcpListener;

use super::stores::{StoreArgs, Who};
use crate::output;

/// Serve the operator's page, and print its address
#[derive(Debug, clap::Args)]
pub struct Serve {
    #[command(flatten)]
    stores: StoreArgs,

    #[command(flatten)]
    who: Who,

    /// Where to listen. Port 0 is any that is free
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,

    /// Also answer under this host name, as behind a proxy
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,

    /// Let visitors resolve, retry, pause, cancel and discard. Otherwise it is read-only
    #[arg(long)]
    allow_actions: bool,

    /// Show requests and answers, which may hold personal data
    #[arg(long)]
    show_bodies: bool,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut page = Ui::new(self.who.acts(&self.stores.admin().await?));
        page = self.host.iter().fold(page, Ui::host);
        page = if self.allow_actions { page.allow_actions() } else { page };
        page = if self.show_bodies { page.show_bodies() } else { page };

        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.listen))?;
        let (page, url) = page.with_token(listener.local_addr()?);
        self.stores.report(json!({ "url": url }), &url)?;
        if !self.listen.ip().is_loopback() {
            output::note(
                "This is plain HTTP. Put a proxy with TLS in front, or use an SSH tunnel.",
            );
        }
        axum::serve(listener, axum::Router::new().fallback_service(page)).await?;
        Ok(ExitCode::SUCCESS)
    }
}
