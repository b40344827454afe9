//! `/health` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use onceward::{Admin, Client, Journal, Outbox, StatusCode};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
/// Samples pile up in memory until they are folded into their histograms.
const UPKEEP: Duration = Duration::from_secs(5);
const BUCKETS_IN_SECONDS: [f64; 10] = [0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 90.0];

pub struct Monitor {
    listener: TcpListener,
    metrics: PrometheusHandle,
}

impl Monitor {
    pub async fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        tracing::info!("serving /health and /metrics on http://{}", listener.local_addr()?);
        let metrics = PrometheusBuilder::new().set_buckets(&BUCKETS_IN_SECONDS)?;
        Ok(Self { listener, metrics: metrics.install_recorder()? })
    }

    /// In the background, until the process ends.
    pub fn serve(self, outbox: &Outbox, journal: &Arc<dyn Journal>, client: &Client) {
        tokio::spawn(Admin::new(journal).with_outbox(outbox.clone()).report_metrics("worker"));
        let Self { listener, metrics } = self;
        let (upkept, outbox, client) = (metrics.clone(), outbox.clone(), client.clone());
        tokio::spawn(async move {
            loop {
                sleep(UPKEEP).await;
                upkept.run_upkeep();
            }
        });
        let routes = Router::new()
            .route("/health", get(|| health(outbox, client)))
            .route("/metrics", get(async move || metrics.render()));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
}

/// Whether both databases answer. An API that is down does not count, since no restart mends it.
async fn health(outbox: Outbox, client: Client) -> (StatusCode, &'static str) {
    let probe = async {
        outbox.rows().named("onceward/health").next().await.transpose()?;
        client.status("onceward/health").await
    };
    match timeout(HEALTH_TIMEOUT, probe).await {
        Ok(Ok(_)) => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}
