//! A server on loopback, on a thread of its own, that does as little as it can.

use std::net::TcpListener;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::any;
use axum::serve::ListenerExt;

use crate::support::charge;

pub const PATH: &str = "/v1/charges";

/// Gives its origin. A reply takes `delay` and is 500 bytes, but for `/v1/refuse/{status}` and
/// `/v1/hang`.
pub fn start(delay: Duration) -> String {
    start_watched(delay, || {})
}

/// Also calls `on_request` when it has read one.
pub fn start_watched(
    delay: Duration,
    on_request: impl Fn() + Clone + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let reply = Bytes::from(charge().to_string());
    let answer = move |_request: Bytes| async move {
        on_request();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        ([(CONTENT_TYPE, "application/json")], reply)
    };
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let listener = listener.tap_io(|socket| socket.set_nodelay(true).unwrap());
            let refuse = async |Path(status): Path<u16>| StatusCode::from_u16(status).unwrap();
            let routes = Router::new().route("/v1/refuse/{status}", any(refuse));
            let routes = routes.route("/v1/hang", any(std::future::pending::<()>));
            axum::serve(listener, routes.route("/v1/{resource}", any(answer))).await.unwrap();
        });
    });
    url
}
