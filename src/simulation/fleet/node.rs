//! One process: its client and worker, and its way to the clock, the stores and the server.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use rand::RngExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::plan::{Flaw, LEASE, Operation, POLL, QUIET_PERIOD, Route, Sickness, TROUBLE};
use super::world::{Event, World};
use crate::admin::rows::{Stores, content_of};
use crate::engine::{Call, Engine, Options, Settings};
use crate::journal::store::{self, Cursor, Filter, Prune, StoreFuture, Swap, Swapped};
use crate::journal::{JournalId, SharedStore, Store};
use crate::operation::{RecordId, Snapshot, State};
use crate::outbox::row::{Row, Source};
use crate::simulation::port::{Text, head};
use crate::simulation::process::ORIGIN;
use crate::simulation::scenario::pick;
use crate::simulation::server::Reply;
use crate::transport::{Head, Progress, SendError, Stage, Transport};
use crate::types::body::Body;
use crate::types::request::Request;
use crate::types::runtime::{FOREVER, Moment, Runtime};
use crate::worker::{self, Handler, Post, Until};
use crate::{
    BoxError, Class, Contract, Delivery, Fault, Finding, JournalError, Outbox, RetryPolicy,
};

const LONGEST_HOLD_UP: Duration = QUIET_PERIOD.saturating_sub(Duration::from_secs(1));

static CONTRACT: LazyLock<Arc<Contract>> = LazyLock::new(|| {
    Contract::stripe().route("POST /v1/mails", Class::NonIdempotent).unwrap().into()
});

#[derive(Clone)]
pub(super) struct Node {
    world: Arc<Mutex<World>>,
    /// None of its tasks runs before then. To be killed is to stall for ever.
    stalled_until: Arc<Mutex<Instant>>,
    is_gone: Arc<Notify>,
}

impl Node {
    pub(super) fn new(world: Arc<Mutex<World>>) -> Self {
        Self { world, stalled_until: Arc::new(Instant::now().into()), is_gone: Arc::default() }
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The app commits each row on time. An operator prunes, and retries rows whatever their state.
    pub(super) async fn queue_rows(self) {
        let (engine, began) = (self.engine(), Instant::now());
        let mut rows: Vec<_> = (1..).zip(self.world().plan.rows.clone()).collect();
        rows.sort_by_key(|(_, row)| row.committed);
        for (id, planned) in &rows {
            sleep_until(began + planned.committed).await;
            let (row, now) = (row_of(&engine, planned.operation), self.now());
            self.world().table.commit(*id, &row, now);
        }
        while began.elapsed() < TROUBLE {
            sleep(Duration::from_secs(1)).await;
            let world = &mut *self.world();
            if world.strikes(1.0) {
                world.table.expedite(pick(&mut world.rng, &rows).0, world.now().wall);
            } else if world.strikes(0.5) {
                world.journal.prune(true);
                world.note(Event::Pruned);
            }
        }
    }

    pub(super) async fn keep_a_worker_running(self) {
        loop {
            let node = Self::new(Arc::clone(&self.world));
            node.spawn(node.clone().work());
            node.is_gone.notified().await;
        }
    }

    async fn work(self) {
        let (engine, plan, node) = (self.engine(), self.world().plan.clone(), self.clone());
        let settings = worker::Settings {
            handler: Some(match plan.has_handler {
                true => Handler::new(move |delivery| node.handle(delivery)),
                false => Handler::None,
            }),
            handler_timeout: Duration::from_secs(20),
            concurrency: plan.concurrency,
            lease: LEASE,
            poll_every: POLL,
            schedule: [1, 5, 30].map(Duration::from_secs).into_iter().collect(),
            grace: Duration::from_secs(1),
            all_scopes: true,
            ..Default::default()
        };
        let outbox = Outbox::new((self.clone(), "model".into()));
        let stores = Stores::new(engine.settings.journal.clone().unwrap(), outbox);
        let post = Post { stores, origin: ORIGIN.into(), scope: "".into() };
        let is_stopped = self.world().strikes(2.0);
        let shutdown = sleep(if is_stopped { self.jitter(TROUBLE) } else { FOREVER });
        worker::work(engine.into(), post, settings, Until::Stopped, shutdown).await.unwrap();
        self.world().note(Event::Stopped);
        self.is_gone.notify_one();
    }

    fn engine(&self) -> Engine<Self, Self> {
        let policy = RetryPolicy::default().attempt_timeout(Duration::from_secs(8));
        let mut settings = Settings {
            home: Some(ORIGIN.into()),
            contract: Arc::clone(&CONTRACT),
            journal: Some(SharedStore::new(Arc::new(self.clone()))),
            policy: policy.deadline(Duration::from_secs(15)),
            quiet_period: QUIET_PERIOD,
            ..Settings::default()
        };
        let token = HeaderValue::from_static("Bearer sk_live_1");
        settings.set_headers(HeaderMap::from_iter([(AUTHORIZATION, token)]));
        if self.world().plan.has_look_up {
            let node = self.clone();
            settings.look_up = Some(Box::new(move |open| {
                let number = open.name().parse().unwrap();
                let found = node.query(move |world| match world.has_effect(number) {
                    true => Finding::applied("found"),
                    false => Finding::not_applied("not found"),
                });
                Box::pin(async { Ok(Some(found.await?)) })
            }));
        }
        Engine::new(self.clone(), self.clone(), settings)
    }

    /// It acknowledges in its own transaction, which may fail before or after its commit.
    async fn handle(self, delivery: Delivery) -> Result<(), BoxError> {
        let operation = self.world().plan.operation(delivery.name().parse()?);
        if self.world().sickness(operation) == Some(Sickness::HandlerHangs) {
            pending::<()>().await;
        }
        let is_news = self.query(move |world| world.acknowledge(delivery.receipt(), true)).await?;
        if is_news { Ok(()) } else { Err("heard already".into()) }
    }

    /// A statement in a database. It may fail, land and report failure, or land late.
    pub(super) fn query<T: Send + 'static>(
        &self,
        statement: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> StoreFuture<T> {
        let [fails, is_unacknowledged, is_late] =
            [0.2, 0.2, 0.2].map(|it| self.world().strikes(it));
        let output = self.remote(is_late, move |world| (!fails).then(|| statement(world)));
        Box::pin(async move {
            let output = output.await.ok_or_else(|| JournalError::unavailable("simulated"))?;
            if is_unacknowledged {
                Err(JournalError::unacknowledged("simulated"))
            } else {
                Ok(output)
            }
        })
    }

    /// The work is done whatever becomes of this process, which may now stall or be killed.
    fn remote<T: Send + 'static, F: FnOnce(&mut World) -> T + Send + 'static>(
        &self,
        is_late: bool,
        work: F,
    ) -> impl Future<Output = T> + Send + use<T, F> {
        let (node, world) = (self.clone(), &mut *self.world());
        if world.strikes(0.2) {
            let stall = world.hold_up(2 * QUIET_PERIOD);
            *self.stalled_until.lock().unwrap() = Instant::now() + stall;
            world.note(Event::Stalled(stall));
        } else if world.strikes(0.1) {
            *self.stalled_until.lock().unwrap() = Instant::now() + FOREVER;
            world.note(Event::Killed);
            self.is_gone.notify_one();
        }
        let usual = Duration::from_millis(world.rng.random_range(1..10));
        let wait = if is_late { world.hold_up(LONGEST_HOLD_UP) } else { usual };
        let task = tokio::spawn(async move {
            sleep(wait).await;
            work(&mut node.world())
        });
        async { task.await.expect("the model does not panic") }
    }
}

fn row_of(engine: &Engine<Node, Node>, operation: Operation) -> Row {
    let (method, path) = match operation.route {
        Route::Keyed => (Method::POST, "charges"),
        Route::Unkeyed => (Method::POST, "mails"),
        Route::Put => (Method::PUT, "profile"),
    };
    let [scope, name] = [operation.scope, operation.number].map(|it| Arc::from(it.to_string()));
    let id = RecordId { origin: ORIGIN.into(), scope, name };
    let url = format!("{ORIGIN}/v1/{path}").parse().unwrap();
    let body = Body::Bytes(operation.number.to_string().into());
    let call = Call {
        request: Request { method, url, headers: HeaderMap::new(), body },
        origin: id.origin.clone(),
        scope: id.scope.clone(),
        options: Options { name: Some(id.name.clone()), ..Options::default() },
        problem: None,
    };
    let (call, producer) = engine.prepare_job(call).unwrap();
    Row {
        id,
        content: content_of(call, producer).unwrap(),
        order_key: operation.order_key.map(|key| key.to_string()),
        delay: operation.delay,
        valid_for: operation.valid_for,
        queued_by: None,
        source: Source::Rust,
    }
}

impl Runtime for Node {
    fn now(&self) -> Moment {
        self.world().now()
    }

    async fn sleep(&self, duration: Duration) {
        sleep(duration).await;
    }

    async fn within<F: Future + Send>(&self, limit: Duration, future: F) -> Option<F::Output> {
        timeout(limit, future).await.ok()
    }

    fn jitter(&self, ceiling: Duration) -> Duration {
        self.world().rng.random_range(Duration::ZERO..=ceiling)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stalled_until = Arc::clone(&self.stalled_until);
        let stall =
            move || Some(*stalled_until.lock().unwrap()).filter(|&end| end > Instant::now());
        tokio::spawn(async move {
            let mut task = pin!(task);
            while let Some(end) = poll_fn(|context| match stall() {
                Some(end) => Poll::Ready(Some(end)),
                None => task.as_mut().poll(context).map(|()| None),
            })
            .await
            {
                sleep_until(end).await;
            }
        });
    }
}

impl Transport for Node {
    type Body = Text;

    async fn send(&self, request: Request, progress: &Progress) -> Result<Head<Text>, SendError> {
        progress.reach(Stage::Taken);
        let Body::Bytes(body) = &request.body else { panic!("every body is bytes") };
        let operation = self.world().plan.operation(str::from_utf8(body).unwrap().parse().unwrap());
        self.world().note(Event::Sent(operation.number));
        let [is_unreachable, is_refused, is_lost, is_late, has_no_reply] =
            [0.5, 0.5, 0.5, 1.0, 1.0].map(|weight| self.world().strikes(weight));
        if is_unreachable {
            return Err(SendError::NotSent(Fault::Connect.into()));
        }
        let sickness = self.world().sickness(operation);
        match sickness {
            Some(Sickness::RouteHangs) => pending().await,
            Some(Sickness::Floods) => sleep(Duration::from_secs(1)).await,
            _ => {}
        }
        let key = request.headers.get("idempotency-key").cloned();
        let reply = self.remote(is_late, move |world| match sickness {
            Some(Sickness::IsThrottled) => Reply::status(429),
            Some(Sickness::TokenIsDead) => Reply::status(401),
            Some(Sickness::RouteFails) => Reply::status(500),
            _ if is_refused => Reply::status(pick(&mut world.rng, &[401, 429])),
            _ if is_lost => Reply::status(503),
            _ => world.serve(operation, key),
        });
        match has_no_reply {
            true => Err(SendError::Broken(Fault::ConnectionLost.into())),
            false => Ok(head(reply.await, false)),
        }
    }
}

impl Store for Node {
    fn id(&self) -> JournalId {
        JournalId::from_bytes([0; 16])
    }

    fn facts(&self) -> StoreFuture<Vec<String>> {
        self.query(|world| world.journal.facts.clone())
    }

    fn add_fact(&self, fact: String) -> StoreFuture<()> {
        self.query(|world| world.journal.facts.push(fact))
    }

    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        let id = id.clone();
        self.query(move |world| world.journal.read(&id, world.now().wall.into()))
    }

    fn swap(&self, mut swap: Swap) -> StoreFuture<Swapped> {
        self.query(move |world| {
            if let Some(new) = &mut swap.new
                && world.plan.flaw == Some(Flaw::StraysAreForgotten)
                && let State::Applied(settled) = &mut Arc::make_mut(&mut new.record).state
            {
                settled.strays_for = None;
            }
            world.journal.swap(swap, world.now().wall.into(), 0, 0)
        })
    }

    fn list(&self, _: &Filter, _: Cursor) -> StoreFuture<store::Page> {
        unreachable!("a worker lists nothing")
    }

    fn tally(&self) -> StoreFuture<store::Tally> {
        unreachable!("no promise rests on a count")
    }

    fn prune(&self, _: Prune, _: Cursor) -> StoreFuture<store::Pruned> {
        unreachable!("the operator prunes")
    }
}
