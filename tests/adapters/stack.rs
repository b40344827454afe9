//! One way to call through either adapter, so that each test holds for both.

use http_body_util::{BodyExt, Full};
use onceward::{BoxError, Bytes, Client, Method, OperationName, Outcome, http};
use tower_service::Service;

pub type Reply = http::Response<Bytes>;

#[derive(Debug, Clone, Copy)]
pub enum Adapter {
    Middleware,
    Tower,
}

pub const ADAPTERS: [Adapter; 2] = [Adapter::Middleware, Adapter::Tower];

pub fn request(method: Method, url: &str, body: &'static str) -> http::Request<Bytes> {
    let request = http::Request::builder().method(method).uri(format!("{url}/charges"));
    request.body(body.into()).unwrap()
}

pub fn post(url: &str, body: &'static str) -> http::Request<Bytes> {
    request(Method::POST, url, body)
}

impl Adapter {
    pub async fn send(
        self,
        client: &Client,
        request: http::Request<Bytes>,
    ) -> Result<Reply, BoxError> {
        let reply = match self {
            Self::Tower => {
                client.clone().call(request.map(Full::new)).await?.map(reqwest::Body::wrap)
            }
            Self::Middleware => {
                let mut extensions = http::Extensions::new();
                if let Some(name) = request.extensions().get::<OperationName>() {
                    extensions.insert(name.clone());
                }
                let stack = client.with_middleware(vec![]);
                stack.execute_with_extensions(request.try_into()?, &mut extensions).await?.into()
            }
        };
        let (head, body) = reply.into_parts();
        Ok(Reply::from_parts(head, body.collect().await?.to_bytes()))
    }
}

/// Asserts the outcome, and returns the client's own error.
#[track_caller]
pub fn failed(result: &Result<Reply, BoxError>, outcome: Outcome) -> &onceward::Error {
    let error: &(dyn std::error::Error + 'static) = &**result.as_ref().unwrap_err();
    assert_eq!(Outcome::of(error), Some(outcome), "{error:?}");
    let mut chain = std::iter::successors(Some(error), |error| error.source());
    chain.find_map(|error| error.downcast_ref()).unwrap()
}
