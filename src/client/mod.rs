//! What users hold.

mod builder;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod deliver;
mod download;
mod form;
mod look_up;
pub(crate) mod name;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod queued;
mod records;
mod recovered;
mod recovery;
mod request;
mod target;
mod template;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;

pub use self::builder::ClientBuilder;
pub use self::download::Download;
pub use self::name::{OperationName, with_operation};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use self::queued::Queued;
pub use self::recovered::Recovered;
pub use self::recovery::Recovery;
pub use self::request::RequestBuilder;
use self::target::Target;
use crate::engine::{Engine, check_name};
use crate::transport::Http;
use crate::types::invalid::BadRequest;
use crate::types::runtime::Tokio;

/// An HTTP client that repeats a request only where the [`Contract`](crate::Contract) says that
/// a repeat is harmless.
///
/// Build one for each API and clone it: clones share connections, the journal, the retry budget
/// and the rate limit. It needs a Tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Client {
    engine: Arc<Engine<Http, Tokio>>,
    base: Option<Arc<Target>>,
    scope: Result<Arc<str>, BadRequest>,
}

impl Client {
    /// A client for absolute URLs, with the rules of plain HTTP and no journal: reads, PUT and
    /// DELETE are retried, and POST and PATCH only if they never left.
    pub fn new() -> Self {
        ClientBuilder::new().assemble()
    }

    /// Starts on a client for the API at `base_url`. The contract, the credentials and the
    /// default headers hold for that URL's origin alone.
    pub fn builder(base_url: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::with_base(base_url.as_ref())
    }

    /// A clone whose names are its own: for a tenant or an account. It takes
    /// the place of any scope that this client has.
    ///
    /// An id is 1 to 512 bytes without control characters. With any other, every call fails.
    #[must_use]
    pub fn scoped(&self, id: impl AsRef<str>) -> Self {
        let scope = check_name("a scope", id.as_ref()).map(|()| id.as_ref().into());
        Self { scope, ..self.clone() }
    }

    /// Stops this client and all its clones, for a deploy. Await it before `main` returns.
    ///
    /// Nothing new is sent: calls that are waiting, and any made later, end with
    /// [`Shutdown`](crate::ErrorKind::Shutdown) and a true outcome. Attempts under way get a
    /// [grace](ClientBuilder::shutdown_grace) to end, and are then cut off as `Unknown`. It returns
    /// when the journal has all of that on disk.
    pub async fn shutdown(&self) {
        self.engine.shut_down().await;
    }

    /// Starts a request. `path` is appended to the base URL's path, and may have a query. An
    /// absolute URL is taken as it is.
    ///
    /// Put ids into a path with [`param`](RequestBuilder::param), not `format!`. A path in which
    /// a `.` or `..` segment or a `#` would lead a write elsewhere is refused; only a leading
    /// `../` may climb.
    pub fn request(&self, method: Method, path: impl AsRef<str>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), method, path.as_ref())
    }

    /// Starts a request with the method, URI, headers and body of one from the `http` crate.
    pub fn request_from(&self, request: http::Request<impl Into<Bytes>>) -> RequestBuilder {
        let (head, body) = request.into_parts();
        self.request(head.method, head.uri.to_string()).headers(head.headers).body(body)
    }

    /// Starts a GET.
    pub fn get(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// Starts a HEAD.
    pub fn head(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::HEAD, path)
    }

    /// Starts a POST.
    pub fn post(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Starts a PUT.
    pub fn put(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::PUT, path)
    }

    /// Starts a PATCH.
    pub fn patch(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::PATCH, path)
    }

    /// Starts a DELETE.
    pub fn delete(&self, path: impl AsRef<str>) -> RequestBuilder {
        self.request(Method::DELETE, path)
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = &self.engine.settings;
        f.debug_struct("Client")
            .field("origin", &settings.home)
            .field("scope", &self.scope.as_deref().ok().filter(|scope| !scope.is_empty()))
            .field("policy", &settings.policy)
            .finish_non_exhaustive()
    }
}
