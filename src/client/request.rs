//! Writing one request.

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::header::{CONTENT_TYPE, IF_MATCH};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Serialize;

use super::target::{Target, check_length};
use super::{Client, Download, form};
use crate::body::{Body, FileRef, OneShot, Piece};
use crate::engine::{Draft, Finished, Options, Storage};
use crate::error::BadRequest;
use crate::headers::{self, Gathered};
use crate::json::Pointer;
use crate::request::{HeaderNames, Request};
use crate::response::CallReport;
use crate::runtime::{FOREVER, Runtime, Tokio};
use crate::{BoxError, Error, ErrorKind, Multipart, Outcome, Response, RetryPolicy};

/// One request, as it is being written. Mistakes are reported by [`send`](Self::send), before
/// anything is sent.
#[must_use = "nothing happens until `send` is awaited"]
pub struct RequestBuilder {
    client: Client,
    method: Method,
    target: Result<Target, BadRequest>,
    headers: Gathered,
    content: Content,
    options: Options,
    idle_timeout: Duration,
}

enum Content {
    Ready(Body),
    /// Files are not read until the request is sent.
    OnDisk(Box<OnDisk>),
}

enum OnDisk {
    File(PathBuf),
    Multipart(Multipart),
}

impl RequestBuilder {
    pub(super) fn new(client: Client, method: Method, path: &str) -> Self {
        Self {
            target: Target::resolve(client.shared.base.as_ref(), path),
            client,
            method,
            headers: Gathered::default(),
            content: Content::Ready(Body::default()),
            options: Options::default(),
            idle_timeout: Duration::from_secs(30),
        }
    }

    /// Names the operation, so that a restarted process, a redelivered message or a second
    /// worker finds it again and cannot apply it twice.
    ///
    /// A name stands for one action (`refund/row-17`), not for the thing acted on. It is 1 to
    /// 512 bytes without control characters, and is not sent. Without one, each call is a new
    /// operation. On a safe request it is only a label.
    pub fn operation(mut self, name: impl AsRef<str>) -> Self {
        self.options.name = Some(name.as_ref().into());
        self
    }

    /// Uses your own idempotency key, in place of a random one. The route must be keyed. Unless
    /// the call has a name, the key is its name.
    pub fn key(mut self, key: impl AsRef<str>) -> Self {
        self.options.key = Some(key.as_ref().into());
        self
    }

    /// Adds a header. Headers may differ between calls for one operation; those of the first
    /// are sent again, but for secret ones.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        self.headers.append(headers::parse(name, value));
        self
    }

    /// Sets these headers, in place of any of the same names.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.replace_all(&headers);
        self
    }

    /// Sends `Authorization: Bearer <token>`, in place of the client's.
    pub fn bearer_auth(mut self, token: impl Display) -> Self {
        self.headers.replace(headers::bearer(token));
        self
    }

    /// Sends `Authorization: Basic …`, in place of the client's.
    pub fn basic_auth(mut self, user: impl Display, password: Option<impl Display>) -> Self {
        self.headers.replace(headers::basic(user, password));
        self
    }

    /// Writes only if the resource still has this `ETag`, given as the server gave it, quotes
    /// included. Idempotence does not order writes; this does.
    pub fn if_match(mut self, etag: impl TryInto<HeaderValue>) -> Self {
        self.headers.replace(headers::parse(IF_MATCH, etag));
        self
    }

    /// Adds to the query, encoded as by [`form`](Self::form).
    pub fn query(mut self, query: &(impl Serialize + ?Sized)) -> Self {
        let added = form::encode(query).and_then(|added| {
            let Ok(Target { url, .. }) = &mut self.target else { return Ok(()) };
            match url.query().unwrap_or_default() {
                _ if added.is_empty() => {}
                "" => url.set_query(Some(&added)),
                earlier => url.set_query(Some(&format!("{earlier}&{added}"))),
            }
            check_length(url)
        });
        added.unwrap_or_else(|problem| self.headers.fail(problem));
        self
    }

    /// Sends these bytes.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.content = Content::Ready(Body::Bytes(body.into()));
        self
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let encoded = serde_json::to_vec(value)
            .map_err(|error| BadRequest::new(format!("cannot encode the JSON body: {error}")));
        self.encoded(encoded, "application/json")
    }

    /// Sends `value` as a form. Nested values go in brackets, as Stripe wants them:
    /// `metadata[order]=7&items[0][price]=5`. `None` and empty lists are left out.
    pub fn form(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.encoded(form::encode(value), "application/x-www-form-urlencoded")
    }

    fn encoded(mut self, body: Result<impl Into<Bytes>, BadRequest>, kind: &'static str) -> Self {
        self.headers.map.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        match body {
            Ok(body) => return self.body(body),
            Err(problem) => self.headers.fail(problem),
        }
        self
    }

    /// Sends a file, read from disk for each attempt. The journal holds its path and digest, and
    /// an upload whose file has changed is aborted before its last byte. A large one needs a
    /// longer [`attempt_timeout`](RetryPolicy::attempt_timeout) and deadline.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.content = Content::OnDisk(Box::new(OnDisk::File(path.into())));
        self
    }

    /// Sends a multipart form. Its files are treated as by [`file`](Self::file).
    pub fn multipart(mut self, form: Multipart) -> Self {
        self.content = Content::OnDisk(Box::new(OnDisk::Multipart(form)));
        self
    }

    /// Sends a stream. It can be read only once, so the request is never repeated, whatever its
    /// route, and no later call counts as the same request.
    pub fn stream<B, E>(mut self, chunks: impl Stream<Item = Result<B, E>> + Send + 'static) -> Self
    where
        B: Into<Bytes> + 'static,
        E: Into<BoxError> + 'static,
    {
        let chunks = chunks.map_ok(Into::into).map_err(io::Error::other).boxed();
        self.content = Content::Ready(Body::Stream(OneShot::new(chunks)));
        self
    }

    /// Uses this policy, in place of the client's.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.options.policy = Some(policy.into());
        self
    }

    /// Starts no attempt later than this after the operation was first tried, in this call or
    /// any other: for a login code, or a price that holds for a minute.
    pub fn valid_for(mut self, duration: Duration) -> Self {
        self.options.valid_for = Some(duration.min(FOREVER));
        self
    }

    /// Lets these fields differ between calls for one operation, as a timestamp would. Each is a
    /// name in the query or at the top of the body, or a JSON pointer such as `/metadata/sent_at`.
    /// A repeat still sends the first call's values.
    pub fn ignore_in_fingerprint(
        mut self,
        fields: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let pointer = |field: &str| field.parse().unwrap_or_else(|_| Pointer::member(field));
        self.options.ignored.extend(fields.into_iter().map(|field| pointer(field.as_ref())));
        self
    }

    /// [`ClientBuilder::store_request_bodies`](crate::ClientBuilder::store_request_bodies), for
    /// this request.
    pub fn store_request_body(mut self, store: bool) -> Self {
        self.storage().request_body = store;
        self
    }

    /// [`ClientBuilder::store_answers`](crate::ClientBuilder::store_answers), for this request.
    pub fn store_answer(mut self, store: bool) -> Self {
        self.storage().answer = store;
        self
    }

    fn storage(&mut self) -> &mut Storage {
        self.options.storage.get_or_insert(self.client.shared.engine.settings.storage)
    }

    /// How long a [`download`](Self::download) waits for its next chunk; 30 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout.min(FOREVER);
        self
    }

    /// Sends the request, and repeats it where that is harmless and may help.
    ///
    /// `Ok` is the server's last word: [`is_success`](Response::is_success) means applied, and
    /// anything else means not applied.
    ///
    /// Dropping the future is safe. If a request may have left, the operation stays open in the
    /// journal, and the same call or [`recover`](Client::recover) finishes it.
    ///
    /// # Errors
    ///
    /// Every other ending. Decide what to do by [`Error::outcome`].
    pub async fn send(self) -> Result<Response, Error> {
        Ok(self.execute().await?.response)
    }

    /// Sends a safe request, and leaves the reply's body to be read as it arrives. The request
    /// is retried until the headers come. The body is bound only by the
    /// [`idle_timeout`](Self::idle_timeout).
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send), and for any reply but a success, so that an error page is never
    /// taken for the file. [`Error::response`] then has it.
    pub async fn download(mut self) -> Result<Download, Error> {
        self.options.download = true;
        let idle_timeout = self.idle_timeout;
        let Finished { response, stream } = self.execute().await?;
        Ok(Download::new(response.error_for_status()?, stream, idle_timeout))
    }

    /// Boxed, so that the futures of callers stay small.
    fn execute(self) -> impl Future<Output = Result<Finished<reqwest::Response>, Error>> {
        Box::pin(async move {
            let started = Tokio.now();
            let Self { client, method, target, mut headers, content, options, .. } = self;
            let shared = &*client.shared;
            // With a bad URL, the name may still be known at the base URL.
            let Target { url, origin } = target.or_else(|problem| {
                headers.fail(problem.clone());
                shared.base.clone().ok_or_else(|| never_sent(problem))
            })?;
            let body = match content {
                Content::Ready(body) => body,
                Content::OnDisk(files) => {
                    let limit = options.policy.unwrap_or(shared.engine.settings.policy).deadline;
                    let too_slow =
                        || Err(BadRequest::new("reading its files took the whole deadline"));
                    let body = Tokio.within(limit, Box::pin(files.measure(&mut headers))).await;
                    body.unwrap_or_else(too_slow)
                        .map_err(|bad| headers.fail(bad))
                        .unwrap_or_default()
                }
            };
            let draft = Draft {
                request: Request { method, url, headers: headers.map, body },
                origin,
                scope: client.scope.clone().map_err(never_sent)?,
                options,
                problem: headers.problem,
            };
            let finished = shared.engine.send(draft, started).await?;
            if let (Some(pruner), Some(_)) = (&shared.pruner, &finished.response.call.operation) {
                pruner.start_if_due();
            }
            Ok(finished)
        })
    }
}

impl OnDisk {
    async fn measure(self, headers: &mut Gathered) -> Result<Body, BadRequest> {
        match self {
            Self::File(path) => {
                let file = FileRef::measure(&path).await.map_err(BadRequest::from_display)?;
                Ok(Body::Pieces(vec![Piece::File(file)]))
            }
            Self::Multipart(form) => {
                let (body, content_type) = form.encode().await?;
                headers.replace(Ok((CONTENT_TYPE, content_type)));
                Ok(body)
            }
        }
    }
}

/// For a call without an origin or a scope, under which nothing can ever have been sent.
fn never_sent(problem: BadRequest) -> Error {
    Error::new(ErrorKind::InvalidRequest, Outcome::NotApplied, CallReport::default())
        .with_detail(problem)
}

impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.target.as_ref().ok();
        f.debug_struct("RequestBuilder")
            .field("method", &self.method)
            .field("origin", &target.map(|target| &target.origin))
            .field("path", &target.map(|target| target.url.path()))
            .field("operation", &self.options.name)
            .field("headers", &HeaderNames(&self.headers.map))
            .finish_non_exhaustive()
    }
}
