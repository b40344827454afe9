//! A payment gateway on loopback that honours idempotency keys, and loses its first reply.

use onceward::StatusCode;
use onceward::testing::{ServerFault, TestServer};
use serde_json::json;

pub struct Gateway(TestServer);

impl Gateway {
    pub async fn start() -> Self {
        let server = TestServer::start().await;
        server.answer(StatusCode::OK, json!({ "id": "ch_1", "status": "succeeded" }));
        server.script([ServerFault::LoseAck]);
        Self(server)
    }

    pub fn url(&self) -> &str {
        self.0.url()
    }

    pub fn print_books(&self) {
        let (requests, charges) = (self.0.requests().len(), self.0.effects());
        println!("  the gateway's own count: requests {requests}, charges {charges}");
    }
}
