//! Writing one request.

mod content;
mod sending;

use std::fmt::{self, Display};
use std::time::Duration;

use http::header::IF_MATCH;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use serde::Serialize;

use self::content::Content;
use super::Client;
use super::OperationName;
use super::form::{self, Encoded};
use super::target::{Target, check_length, check_path};
use super::template::Template;
use crate::engine::{Options, Storage};
use crate::types::body::Body;
use crate::types::headers::{self, HeaderList};
use crate::types::invalid::BadRequest;
use crate::types::json::Pointer;
use crate::types::request::HeaderNames;
use crate::types::runtime::FOREVER;
use crate::{Class, RetryPolicy};

/// One request, as it is being written. Mistakes are reported by [`send`](Self::send), before
/// anything is sent.
#[must_use = "nothing happens until `send` is awaited"]
pub struct RequestBuilder {
    client: Client,
    method: Method,
    target: Result<Target, BadRequest>,
    template: Option<Box<Template>>,
    headers: HeaderList,
    content: Content,
    options: Options,
    idle_timeout: Duration,
}

impl RequestBuilder {
    pub(super) fn new(client: Client, method: Method, path: &str) -> Self {
        let target = Target::resolve(client.base.as_deref(), path);
        let mut headers = HeaderList::default();
        if let Ok(Target { url, origin }) = &target {
            let contract = || client.engine.settings.contract_for(origin);
            let is_read = || contract().classify(&method, url.path()) == Class::Safe;
            check_path(path, is_read).unwrap_or_else(|problem| headers.fail(problem));
        }
        Self {
            target,
            template: Template::of(path).map(Box::new),
            client,
            method,
            headers,
            content: Content::Ready(Body::default()),
            options: Options::default(),
            idle_timeout: Duration::from_secs(30),
        }
    }

    /// Fills `{name}` in the path with `value`, as one segment whatever it holds: `/`, `#`, `?`
    /// and `%` are escaped. An empty value, `.` and `..` are refused, as is a placeholder that is
    /// left unfilled. Attempts and logs show the path as written, without the value.
    ///
    /// ```
    /// # async fn remove(client: onceward::Client, id: &str) -> Result<(), onceward::Error> {
    /// let path = "/customers/{id}/cards/{card}";
    /// client.delete(path).param("id", id).param("card", 3).send().await?.error_for_status()?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn param(mut self, name: impl AsRef<str>, value: impl Display) -> Self {
        let template = self.template.as_deref_mut();
        let set = Template::set(template, name.as_ref(), &value.to_string());
        set.unwrap_or_else(|problem| self.headers.fail(problem));
        self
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

    /// Uses your own idempotency key, in place of ours. The route must be keyed. Unless
    /// the call has a name, the key is its name.
    pub fn key(mut self, key: impl AsRef<str>) -> Self {
        self.options.key = Some(key.as_ref().into());
        self
    }

    /// Adds a header. Headers may differ between calls for one operation; those of the first
    /// are sent again, but for secret ones and the trace context (`traceparent` and its like).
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
        let added = form::encode(query).and_then(|Encoded { text, old_text }| {
            let Ok(Target { url, .. }) = &mut self.target else { return Ok(()) };
            let (earlier, old) = (url.query().unwrap_or_default(), &mut self.options.old_spelling);
            if old.query.is_some() || old_text.is_some() {
                let old_earlier = old.query.as_deref().unwrap_or(earlier);
                old.query = Some(join_query(old_earlier, old_text.as_ref().unwrap_or(&text)));
            }
            if !text.is_empty() {
                url.set_query(Some(&join_query(earlier, &text)));
            }
            check_length(url)
        });
        added.unwrap_or_else(|problem| self.headers.fail(problem));
        self
    }

    /// Uses this policy, in place of the client's.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.options.policy = Some(policy.into());
        self
    }

    /// Starts no attempt later than this after the operation was first tried, in this call or
    /// any other: for a login code, or a price that holds for a minute. Of several calls for one
    /// operation, the shortest time holds.
    ///
    /// After a call that ends as not applied, the time starts again.
    pub fn valid_for(mut self, duration: Duration) -> Self {
        self.options.valid_for = Some(duration.min(FOREVER));
        self
    }

    /// Keeps a refusal as the operation's outcome for good, so that a flow which is run again
    /// takes the same branch. It needs a [name](Self::operation).
    ///
    /// Without this, a 400 leaves the name free, and the same call may later succeed. With it, a
    /// refusal or a rejection *closes* the name: the same call gets the stored answer, and any
    /// other request under that name is a [`Mismatch`](crate::ErrorKind::Mismatch). Failures that may
    /// pass close nothing: faults, 401, 403, 425, 429, and whatever the contract retries.
    pub fn remember_refusal(mut self) -> Self {
        self.options.remember_refusal = true;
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

    /// A name from outside is for a write, by the contract, that has none of its own.
    pub(crate) fn offer_name(&mut self, name: Option<OperationName>) {
        let Some(OperationName(name)) = name.filter(|_| self.options.name.is_none()) else {
            return;
        };
        let is_read =
            self.target.as_ref().map_or(self.method.is_safe(), |Target { url, origin }| {
                let contract = self.client.engine.settings.contract_for(origin);
                contract.classify(&self.method, url.path()) == Class::Safe
            });
        self.options.name = (!is_read).then_some(name);
    }

    fn storage(&mut self) -> &mut Storage {
        self.options.storage.get_or_insert(self.client.engine.settings.storage)
    }

    /// How long a [`download`](Self::download) waits for its next chunk; 30 s by default.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout.min(FOREVER);
        self
    }
}

fn join_query(earlier: &str, added: &str) -> String {
    [earlier, if earlier.is_empty() || added.is_empty() { "" } else { "&" }, added].concat()
}

/// What the adapters need beyond the public methods.
#[cfg(any(feature = "async-stripe", feature = "middleware", feature = "tower"))]
impl RequestBuilder {
    pub(crate) fn policy(&self) -> RetryPolicy {
        self.options.policy.unwrap_or(self.client.engine.settings.policy)
    }

    /// For a request that another library wrote. A key in it may have been drawn for this one call.
    pub(crate) fn written_by_sdk(mut self) -> Self {
        self.options.from_sdk = true;
        self
    }

    /// Has `send` report `problem` as it does any other mistake in the request.
    #[cfg(any(feature = "middleware", feature = "tower"))]
    pub(crate) fn invalid(mut self, problem: crate::types::invalid::BadRequest) -> Self {
        self.headers.fail(problem);
        self
    }
}

impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.target.as_ref().ok();
        f.debug_struct("RequestBuilder")
            .field("method", &self.method)
            .field("origin", &target.map(|target| &target.origin))
            .field("path", &target.map(|it| self.client.engine.settings.base.hide(it.url.path())))
            .field("operation", &self.options.name)
            .field("headers", &HeaderNames(&self.headers.map))
            .finish_non_exhaustive()
    }
}
