//! A server on loopback that holds one account, and honours `If-Match`.

use onceward::header::{ETAG, IF_MATCH};
use onceward::testing::{Received, ServerFault, TestServer};
use onceward::{Method, StatusCode, http};

use crate::Account;

pub struct Store(TestServer);

impl Store {
    /// Another writer gets in just before the first PUT.
    pub async fn with_rival() -> Self {
        Self::start(State { rival_deposit: Some(5), ..State::default() }).await
    }

    /// The reply to the second request, which is the first PUT, is lost.
    pub async fn losing_a_reply() -> Self {
        let store = Self::start(State::default()).await;
        store.0.script([None, Some(ServerFault::LoseAck)]);
        store
    }

    async fn start(mut state: State) -> Self {
        let server = TestServer::start().await;
        server.answer_with(move |request| state.serve(request));
        Self(server)
    }

    pub fn url(&self) -> &str {
        self.0.url()
    }
}

#[derive(Default)]
struct State {
    account: Account,
    version: u64,
    rival_deposit: Option<i64>,
}

impl State {
    fn serve(&mut self, request: &Received) -> http::Response<String> {
        let status =
            if request.method() == Method::PUT { self.put(request) } else { StatusCode::OK };
        let body = serde_json::to_string(&self.account).expect("an account is plain data");
        let reply = http::Response::builder().status(status).header(ETAG, self.etag());
        reply.body(body).expect("the ETag is a valid header")
    }

    fn put(&mut self, request: &Received) -> StatusCode {
        if let Some(amount) = self.rival_deposit.take() {
            self.account.add("theirs", amount);
            self.version += 1;
        }
        if request.headers().get(IF_MATCH).is_some_and(|etag| *etag != self.etag()) {
            return StatusCode::PRECONDITION_FAILED;
        }
        let Ok(account) = serde_json::from_slice(request.body()) else {
            return StatusCode::BAD_REQUEST;
        };
        (self.account, self.version) = (account, self.version + 1);
        StatusCode::OK
    }

    fn etag(&self) -> String {
        format!("\"{}\"", self.version)
    }
}
