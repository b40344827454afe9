//! The protocol, as `Contract::ietf` reads it.
//!
//! | A charge with | Gets |
//! |---|---|
//! | a new key, or one that has expired | 201 |
//! | a known key | the first answer, with `Idempotent-Replayed: true` |
//! | a key whose first request is still running | 409 |
//! | a key known from another charge | 422 |
//! | no key, or a bad body | 400; the key stays unused |

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;

use crate::books::{Answer, Books, Charge, NewCharge};

const LONGEST_KEY: usize = 255;

struct App {
    books: Mutex<Books>,
    /// In memory, so that a crash leaves no key stuck. It only spares work: with two servers on
    /// one database, the transaction alone would still allow one effect.
    running: Mutex<HashSet<String>>,
    latency: Duration,
}

pub fn router(books: Books, latency: Duration) -> Router {
    let app = App { books: Mutex::new(books), running: Mutex::default(), latency };
    Router::new().route("/charges", post(create).get(list)).with_state(Arc::new(app))
}

async fn create(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Result<Json<NewCharge>, JsonRejection>,
) -> Result<Response, Problem> {
    let key = idempotency_key(&headers)?;
    let Json(charge) = body.map_err(|why| Problem(StatusCode::BAD_REQUEST, why.body_text()))?;

    let known = (key.clone(), charge.clone());
    if let Some(answer) = app.with_books(move |books| books.recall(&known.0, &known.1)).await? {
        return reply(answer);
    }
    let running = Running::start(&app, key)?;
    tokio::time::sleep(app.latency).await;
    // The mark goes with the work, which outlives this handler if the client hangs up.
    reply(app.with_books(move |books| books.charge(running.key(), &charge)).await?)
}

async fn list(State(app): State<Arc<App>>) -> Result<Json<Vec<Charge>>, Problem> {
    app.with_books(|books| books.charges()).await.map(Json)
}

/// The draft has the key in double quotes. Most clients send it bare.
fn idempotency_key(headers: &HeaderMap) -> Result<String, Problem> {
    let value = headers.get("idempotency-key").and_then(|value| value.to_str().ok());
    let key = value.map(|value| value.trim_matches('"'));
    key.filter(|key| (1..=LONGEST_KEY).contains(&key.len())).map(str::to_owned).ok_or_else(|| {
        let why = format!("send an Idempotency-Key of 1 to {LONGEST_KEY} ASCII characters");
        Problem(StatusCode::BAD_REQUEST, why)
    })
}

fn reply(answer: Answer) -> Result<Response, Problem> {
    let json = [(CONTENT_TYPE, "application/json")];
    match answer {
        Answer::First(body) => Ok((StatusCode::CREATED, json, body).into_response()),
        Answer::Replay(body) => {
            Ok((StatusCode::CREATED, json, [("idempotent-replayed", "true")], body).into_response())
        }
        Answer::OtherRequest => {
            Err(Problem(StatusCode::UNPROCESSABLE_ENTITY, "this key is another charge's".into()))
        }
    }
}

impl App {
    /// A failure is a 500, since a commit that reports one may have landed.
    async fn with_books<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Books) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let app = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || work(&mut app.books.lock().unwrap())).await;
        done.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| {
            eprintln!("error: {error:#}");
            Problem(StatusCode::INTERNAL_SERVER_ERROR, "the database failed".into())
        })
    }
}

/// Marks a key as running, until dropped.
struct Running {
    app: Arc<App>,
    key: String,
}

impl Running {
    fn start(app: &Arc<App>, key: String) -> Result<Self, Problem> {
        if app.running.lock().unwrap().insert(key.clone()) {
            Ok(Self { app: Arc::clone(app), key })
        } else {
            Err(Problem(StatusCode::CONFLICT, "a request with this key is still running".into()))
        }
    }

    fn key(&self) -> &str {
        &self.key
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.app.running.lock().unwrap().remove(&self.key);
    }
}

/// An error, as RFC 9457 has it.
struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(status, detail) = self;
        let body = json!({ "title": status.canonical_reason(), "detail": detail });
        (status, [(CONTENT_TYPE, "application/problem+json")], body.to_string()).into_response()
    }
}
