//! The operator's page: see what is stuck, read its history, and settle it. `docs/page.md` is its
//! guide.

mod address;
mod guard;
mod layout;
mod list;
mod many;
mod operation;
mod overview;
mod settle;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Limited};
use serde::de::DeserializeOwned;

use self::address::{Address, View};
use self::guard::Guard;
use self::layout::{Problem, Reply};
use crate::{Admin, BoxError};

const LARGEST_FORM: usize = 64 << 10;

/// The page, as a tower service. Mount it under any path, behind your app's own login:
///
/// ```
/// # fn routes(journal: onceward::MemoryJournal, outbox: onceward::Outbox) -> axum::Router {
/// use onceward::{Admin, ui::Ui};
///
/// let page = Ui::new(Admin::new(journal).with_outbox(outbox)).host("admin.example.com");
/// axum::Router::new().nest_service("/onceward", page.allow_actions())
/// # }
/// ```
///
/// It is read-only and shows no bodies until told otherwise.
#[derive(Debug, Clone)]
#[must_use]
pub struct Ui {
    admin: Admin,
    guard: Guard,
    allows_actions: bool,
    shows_bodies: bool,
}

/// Who is logged in. Put it into a request's extensions, and their decisions go into the history
/// under this name.
#[derive(Debug, Clone)]
pub struct Person(pub String);

impl Ui {
    /// The page for this journal, and for its [outbox](Admin::with_outbox) if it has one.
    pub fn new(admin: Admin) -> Self {
        Self { admin, guard: Guard::default(), allows_actions: false, shows_bodies: false }
    }

    /// Lets its visitors resolve, retry, pause, cancel and discard operations.
    pub fn allow_actions(self) -> Self {
        Self { allows_actions: true, ..self }
    }

    /// Shows each request's query, headers, body and context, and each answer's body.
    pub fn show_bodies(self) -> Self {
        Self { shows_bodies: true, ..self }
    }

    /// Also answers under this host name, on any port. Otherwise it answers only under `localhost`
    /// and IP addresses, so that no other site can reach it by pointing its own name there.
    pub fn host(mut self, name: impl AsRef<str>) -> Self {
        self.guard.allow_host(name.as_ref());
        self
    }

    /// For a page that is served by itself at `address`, with no login in front. It then needs a
    /// random token. Gives the URL that holds it.
    pub fn with_token(mut self, address: SocketAddr) -> (Self, String) {
        let url = self.guard.require_token(address);
        (self, url)
    }

    async fn serve<B>(mut self, request: Request<B>) -> Response<String>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let (head, body) = request.into_parts();
        let cookie = match self.guard.admit(&head) {
            Ok(cookie) => cookie,
            Err(problem) => return problem.bare_response(),
        };
        self.admin = match (head.extensions.get::<Person>(), &self.admin.by.name) {
            (Some(Person(name)), _) => self.admin.acting_as(name),
            (None, Some(_)) => self.admin,
            (None, None) => self.admin.acting_as("a visitor of the page"),
        };
        let reply = self.route(&head, body).await.unwrap_or_else(Problem::into_reply);
        let mut response = reply.response(&self);
        response.headers_mut().extend(cookie.map(|it| (http::header::SET_COOKIE, it)));
        response
    }

    async fn route<B>(&self, head: &Parts, body: B) -> Result<Reply, Problem>
    where
        B: Body<Error: Into<BoxError>>,
    {
        let address: Address = parse(head.uri.query().unwrap_or_default().as_bytes())?;
        if matches!(head.method, Method::GET | Method::HEAD) {
            return match address.view {
                View::Overview => overview::show(self).await,
                View::List => list::show(self, &address).await,
                View::Operation => operation::show(self, &address).await,
                View::Many => many::count(self, &address).await,
            };
        }
        self.check_writable()?;
        let form = Limited::new(body, LARGEST_FORM).collect().await;
        let form = form.map_err(|why| Problem::bad_request(why.to_string()))?.to_bytes();
        match (&head.method, address.view) {
            (&Method::POST, View::Operation) => settle::submit(self, &address, parse(&form)?).await,
            (&Method::POST, View::Many) => many::advance(self, &address, parse(&form)?).await,
            _ => Err(Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "There is nothing to submit here",
                "Open an operation, and use its buttons.",
            )),
        }
    }

    fn check_writable(&self) -> Result<(), Problem> {
        let refused = || Problem::new(StatusCode::FORBIDDEN, "This page is read-only", READ_ONLY);
        self.allows_actions.then_some(()).ok_or_else(refused)
    }
}

const READ_ONLY: &str =
    "To make changes here, start it with --allow-actions, or in an app with Ui::allow_actions.";

fn parse<T: DeserializeOwned>(fields: &[u8]) -> Result<T, Problem> {
    serde_urlencoded::from_bytes(fields).map_err(Problem::bad_request)
}

impl<B> tower_service::Service<Request<B>> for Ui
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<String>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let page = self.clone();
        Box::pin(async move { Ok(page.serve(request).await) })
    }
}
