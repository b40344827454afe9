//! A payment API that declines some charges, and acts on some after its gateway has given up.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::sleep;

/// No request is acted on later than this after it was sent. Each carries its time of sending, as
/// signed requests do, so this holds however long a loaded machine keeps it in a socket.
pub const LONGEST_DELAY: Duration = Duration::from_secs(2);
pub const SENT_AT: &str = "sent-at";
pub const WORKER: &str = "worker";

/// Between an effect and its reply, which is when workers are killed.
const LATENCY: Duration = Duration::from_millis(20);
/// It is by chance and not by order, so a charge that is sent after its `NotApplied` would show.
const DECLINED: f64 = 0.1;
const LATE: f64 = 0.05;
const NEVER: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Api {
    /// It honours idempotency keys, as Stripe does.
    Keys,
    /// It ignores them, and can only be searched.
    Search,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub id: i64,
    pub amount: i64,
}

/// The maps and sets are by order, but for `versions`.
#[derive(Clone, Default)]
pub struct Books {
    pub charges: HashMap<i64, Vec<Charge>>,
    pub declined: HashSet<i64>,
    pub requested: HashSet<i64>,
    pub requests: usize,
    pub replays: usize,
    pub searches: usize,
    /// Requests that were acted on after their sender had been given a 504.
    pub late: usize,
    /// Each version that was written to a subscription, in the order in which they took effect.
    pub versions: HashMap<i64, Vec<i64>>,
    /// The answer under each key: a charge, or a decline.
    keys: HashMap<String, Option<Charge>>,
}

pub struct Provider {
    api: Api,
    books: Mutex<Books>,
    dice: Mutex<StdRng>,
    /// The highest order that has been requested, and by which worker.
    pub newest: watch::Sender<(i64, usize)>,
}

#[derive(Deserialize)]
struct NewCharge {
    order: String,
    amount: i64,
}

#[derive(Deserialize)]
struct Search {
    order: i64,
}

enum Request {
    Charge {
        order: i64,
        amount: i64,
        key: Option<String>,
    },
    /// No key covers it, so a late copy would undo a later one.
    Update {
        subscription: i64,
        version: i64,
    },
}

impl Provider {
    pub fn new(api: Api, seed: u64) -> Arc<Self> {
        let dice = Mutex::new(StdRng::seed_from_u64(seed));
        Arc::new(Self { api, books: Mutex::default(), dice, newest: watch::Sender::new((-1, 0)) })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let routes = Router::new().route("/v1/charges", post(create).get(search));
        routes.route("/v1/subscriptions/{id}", put(update)).with_state(Arc::clone(self))
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    fn chance(&self) -> f64 {
        self.dice.lock().unwrap().random()
    }

    /// `None` if it comes too late. The time is read under the lock that a search takes.
    fn act(&self, request: Request, sent: SystemTime) -> Option<Response> {
        let mut books = self.books();
        if sent.elapsed().unwrap_or_default() > LONGEST_DELAY {
            return None;
        }
        let (order, amount, key) = match request {
            Request::Charge { order, amount, key } => {
                (order, amount, key.filter(|_| self.api == Api::Keys))
            }
            Request::Update { subscription, version } => {
                books.versions.entry(subscription).or_default().push(version);
                return Some(StatusCode::OK.into_response());
            }
        };
        if let Some(first) = key.as_ref().and_then(|key| books.keys.get(key).cloned()) {
            books.replays += 1;
            return Some(([("idempotent-replayed", "true")], answer(first)).into_response());
        }
        let charge = Charge { id: rand::random(), amount };
        let charge = Some(charge).filter(|_| self.chance() >= DECLINED);
        match &charge {
            Some(charge) => books.charges.entry(order).or_default().push(charge.clone()),
            None => drop(books.declined.insert(order)),
        }
        books.keys.extend(key.map(|key| (key, charge.clone())));
        Some(answer(charge))
    }

    async fn act_late(self: Arc<Self>, request: Request, sent: SystemTime) {
        sleep(LONGEST_DELAY.mul_f64(self.chance())).await;
        if self.act(request, sent).is_some() {
            self.books().late += 1;
        }
    }
}

fn answer(charge: Option<Charge>) -> Response {
    match charge {
        Some(charge) => (StatusCode::CREATED, Json(charge)).into_response(),
        None => (StatusCode::PAYMENT_REQUIRED, "declined").into_response(),
    }
}

async fn create(
    State(provider): State<Arc<Provider>>,
    headers: HeaderMap,
    Json(NewCharge { order, amount }): Json<NewCharge>,
) -> Response {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    let (order, worker) = (order.parse().unwrap(), header(WORKER).unwrap().parse().unwrap());
    let request = Request::Charge { order, amount, key: header("idempotency-key") };
    provider.books().requests += 1;
    provider.books().requested.insert(order);
    provider.newest.send_modify(|newest| *newest = (order, worker).max(*newest));
    serve(provider, request, &headers).await
}

async fn update(
    State(provider): State<Arc<Provider>>,
    Path(subscription): Path<i64>,
    headers: HeaderMap,
    Json(version): Json<i64>,
) -> Response {
    serve(provider, Request::Update { subscription, version }, &headers).await
}

async fn serve(provider: Arc<Provider>, request: Request, headers: &HeaderMap) -> Response {
    let sent =
        UNIX_EPOCH + Duration::from_millis(headers[SENT_AT].to_str().unwrap().parse().unwrap());
    let answer = match provider.chance() {
        chance if chance < NEVER => None,
        chance if chance < NEVER + LATE => {
            tokio::spawn(provider.act_late(request, sent));
            None
        }
        _ => provider.act(request, sent),
    };
    sleep(LATENCY).await;
    answer.unwrap_or_else(|| (StatusCode::GATEWAY_TIMEOUT, "no answer").into_response())
}

async fn search(
    State(provider): State<Arc<Provider>>,
    Query(Search { order }): Query<Search>,
) -> Json<Vec<Charge>> {
    let mut books = provider.books();
    books.searches += 1;
    Json(books.charges.get(&order).cloned().unwrap_or_default())
}
