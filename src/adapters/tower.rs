//! The client as a tower service.

use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body::Body;
use http_body_util::Full;

use super::buffered;
use crate::{BoxError, Client, Error, OperationName};

/// The last service of a stack. A URI without a host is appended to the base URL.
///
/// A request's body is read whole before it is sent, and refused if it has trailers or is over
/// 64 MiB. Its name is its [`OperationName`] extension, or that of
/// [`with_operation`](crate::with_operation). The connection decides the HTTP version.
///
/// A response is the server's last word, as from [`send`](crate::RequestBuilder::send), and has
/// its [`Verdict`](crate::Verdict) as an extension. Any other ending is an [`Error`], whose
/// outcome [`Outcome::of`](crate::Outcome::of) finds inside other errors.
impl<B> tower_service::Service<http::Request<B>> for Client
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = http::Response<Full<Bytes>>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (mut head, body) = request.into_parts();
        let name = head.extensions.remove().or_else(OperationName::current);
        let request =
            self.request(head.method, head.uri.to_string()).headers(head.headers).written_by_sdk();
        let policy = request.policy();
        Box::pin(async move {
            let response = buffered::send(name, request, body, policy).await?;
            Ok(buffered::reply(response).map(Full::new))
        })
    }
}
