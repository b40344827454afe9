//! The client beneath reqwest-middleware.

use std::mem;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::{Extensions, Version};
use reqwest::dns::{Name, Resolve, Resolving};
use reqwest::{Proxy, ResponseBuilderExt};
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};

use super::buffered;
use crate::types::invalid::BadRequest;
use crate::{Client, Error, OperationName, Response, RetryPolicy};

impl Client {
    /// A reqwest-middleware client that runs `layers` in order, and then sends through this client.
    ///
    /// ```
    /// # async fn pay(client: onceward::Client) -> reqwest_middleware::Result<()> {
    /// let http = client.with_middleware(vec![]);
    /// let payout = http.post("https://api.example.com/v1/payouts").body("amount=2000");
    /// onceward::with_operation("payout/17", payout.send()).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// A request's name is its [`OperationName`] extension, or that of
    /// [`with_operation`](crate::with_operation). Its timeout is the call's deadline. It is refused,
    /// unsent, if it asks for an HTTP version, or its body has trailers or is over 64 MiB.
    ///
    /// A response is the server's last word, as from [`send`](crate::RequestBuilder::send), and has
    /// its [`Verdict`](crate::Verdict) as an extension. Any other ending is a middleware error that
    /// downcasts to [`Error`], and whose outcome [`Outcome::of`](crate::Outcome::of) finds.
    ///
    /// Give every layer here: one that `ClientBuilder::from_client` adds afterwards never runs.
    /// For the same reason, the client is no middleware itself:
    ///
    /// ```compile_fail,E0277
    /// # fn stack(http: reqwest::Client, client: onceward::Client) {
    /// reqwest_middleware::ClientBuilder::new(http).with(client);
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// If reqwest cannot set up TLS, as `reqwest::Client::new` does.
    pub fn with_middleware(&self, mut layers: Vec<Arc<dyn Middleware>>) -> ClientWithMiddleware {
        layers.push(Arc::new(LastLayer(self.clone())));
        ClientWithMiddleware::new(DEAD_END.clone(), layers)
    }
}

/// A `ClientWithMiddleware` hands out its inner client. A request sent on that would have no
/// journal and none of our client's settings, so it has a proxy whose name never resolves.
static DEAD_END: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().dns_resolver(NoNetwork);
    #[cfg(any(feature = "rustls", feature = "native-tls"))]
    let builder = builder.tls_certs_only([]);
    Proxy::all("http://onceward.invalid")
        .and_then(|nowhere| builder.proxy(nowhere).build())
        .expect("cannot set up reqwest")
});

struct NoNetwork;

impl Resolve for NoNetwork {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(async { Err("this request went around onceward, and was not sent".into()) })
    }
}

/// It sends the request itself, since the redirects and resends of a client beneath would void
/// the proof that a request was not sent.
struct LastLayer(Client);

#[async_trait::async_trait]
impl Middleware for LastLayer {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let name = extensions.get::<OperationName>().cloned();
        let (headers, body) = (mem::take(request.headers_mut()), request.body_mut().take());
        let mut call = self
            .0
            .request(request.method().clone(), request.url())
            .headers(headers)
            .written_by_sdk();
        if request.version() != Version::default() {
            call = call.invalid(BadRequest::new(format!(
                "it asks for {:?}; choose the version for the whole client, with configure_http",
                request.version()
            )));
        }
        let policy = call.policy();
        let policy = request.timeout().map_or(policy, |&timeout| within(policy, timeout));
        let sent = buffered::send(name, call, body.unwrap_or_default(), policy).await;
        Ok(convert(sent.map_err(wrap)?, request.url()))
    }
}

/// A request that is given minutes is not cut off by the default attempt timeout.
fn within(policy: RetryPolicy, timeout: Duration) -> RetryPolicy {
    let policy = policy.deadline(timeout);
    if policy.has_own_attempt_timeout() { policy } else { policy.attempt_timeout(timeout) }
}

fn convert(response: Response, requested: &url::Url) -> reqwest::Response {
    let url = response.redirected_to().unwrap_or(requested).clone();
    // reqwest's own type for the URL is private, and only its builder makes one.
    let mut with_url = http::Response::builder().url(url);
    let mut reply = buffered::reply(response);
    reply.extensions_mut().extend(with_url.extensions_mut().map(mem::take).unwrap_or_default());
    reply.into()
}

/// reqwest-middleware's errors are transparent, so without a context ours would be no `source`.
fn wrap(error: Error) -> reqwest_middleware::Error {
    let summary = format!("{} (outcome: {})", error.kind(), error.outcome());
    reqwest_middleware::Error::Middleware(anyhow::Error::new(error).context(summary))
}
