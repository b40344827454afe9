//! One actor's clock, network and journal. Each call stops here until an action answers it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::sync::oneshot::{self, Sender};

use super::deploy::{Account, KEY_HEADERS};
use super::scenario::Flaw;
use super::server::Reply;
use super::trace::{Event, Sent};
use super::world::{Call, Flight, Heard, World};
use crate::Fault;
use crate::journal::store::{self, Cursor, Filter, Page, Prune, Pruned, Swap, Swapped};
use crate::journal::{JournalId, Store};
use crate::operation::{RecordId, Snapshot};
use crate::transport::{FaultWithCause, Head, Progress, ReplyBody, SendError, Stage, Transport};
use crate::types::body::Body;
use crate::types::request::Request;
use crate::types::runtime::{Moment, Runtime};

#[derive(Clone)]
pub(super) struct Port {
    pub(super) world: Arc<Mutex<World>>,
    pub(super) actor: usize,
}

/// Paths, bodies and credentials each end in the digit that tells them apart.
pub(super) fn last_digit(text: &[u8]) -> Option<u8> {
    text.last().filter(|byte| byte.is_ascii_digit()).map(|digit| digit - b'0')
}

impl Port {
    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(Sender<T>) -> Call,
    ) -> BoxFuture<'static, T> {
        let (caller, answer) = oneshot::channel();
        let mut world = self.world();
        world.abandon_call(self.actor);
        world.actors[self.actor].call = Some(call(caller));
        Box::pin(async { answer.await.expect("an actor waits for one call at a time") })
    }

    /// Whether the steady clock has reached `time`. If not, sets the actor's timer.
    fn reached(&self, time: Duration) -> bool {
        let mut world = self.world();
        if world.clock.steady() >= time {
            return true;
        }
        let timer = &mut world.actors[self.actor].timer;
        *timer = Some(timer.map_or(time, |other| other.min(time)));
        false
    }

    fn launch(&self, request: &Request) -> Flight {
        let Body::Bytes(body) = &request.body else { panic!("every body is bytes") };
        let mut world = self.world();
        let key =
            KEY_HEADERS.into_iter().find_map(|it| Some((it, request.headers.get(it)?.clone())));
        let key = key.map(|key| {
            world.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                world.keys.push(key);
                world.keys.len() - 1
            })
        });
        let born = world.trace.events.iter().rev().find_map(|event| match *event {
            Event::Wrote(actor, Some(record)) if actor == self.actor => Some(record.born),
            _ => None,
        });
        let token = request.headers[AUTHORIZATION].to_str().unwrap();
        let sent = Sent {
            born: born.unwrap_or_default(),
            actor: self.actor,
            operation: last_digit(request.url.path().as_bytes()).unwrap().into(),
            card: last_digit(body).unwrap_or_default(),
            key,
            account: Account::ALL.into_iter().find(|it| token.contains(it.prefix())).unwrap(),
            credential: last_digit(token.as_bytes()).unwrap(),
        };
        world.note(Event::Sent(sent));
        let lands_by = world.clock.now + world.scenario.longest_hold_up();
        Flight { sent, lands_by, running: false }
    }

    fn head(&self, reply: Reply, request: &Request, cut: bool) -> Head<Text> {
        let mut head = head(reply, cut);
        if head.status.is_redirection() {
            head.headers.insert(LOCATION, request.url.path().parse().unwrap());
        }
        if self.world().scenario.flaw == Some(Flaw::ServerDiscouragesRetries) {
            head.headers.insert("stripe-should-retry", HeaderValue::from_static("false"));
        }
        head
    }
}

pub(super) fn head(reply: Reply, cut: bool) -> Head<Text> {
    let (status, replayed) = reply.head();
    let mut headers = HeaderMap::new();
    if replayed {
        headers.insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    let text = match reply {
        Reply::Receipt { card, .. } => format!("charged card {card}").into(),
        Reply::Status { .. } => "no".into(),
        Reply::KeyMismatch => r#"{"error":{"type":"idempotency_error"}}"#.into(),
    };
    let status = StatusCode::from_u16(status).unwrap();
    Head { status, headers, body: Text { unread: Some(text), cut } }
}

impl Runtime for Port {
    fn now(&self) -> Moment {
        self.world().clock.of_callers()
    }

    async fn sleep(&self, duration: Duration) {
        self.within(duration, std::future::pending::<()>()).await;
    }

    async fn within<F: Future + Send>(&self, limit: Duration, future: F) -> Option<F::Output> {
        let end = self.world().clock.steady() + limit;
        let mut future = pin!(future);
        poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending if self.reached(end) => Poll::Ready(None),
            Poll::Pending => Poll::Pending,
        })
        .await
    }

    fn jitter(&self, ceiling: Duration) -> Duration {
        ceiling
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.world().actors[self.actor].spawned = Some(Box::pin(task));
    }
}

pub(super) struct Text {
    unread: Option<Bytes>,
    cut: bool,
}

impl ReplyBody for Text {
    fn declared_len(&self) -> Option<u64> {
        None
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, FaultWithCause> {
        match self.unread.take() {
            Some(text) if self.cut => Ok(Some(text.slice(..1))),
            None if self.cut => Err(Fault::ConnectionLost.into()),
            rest => Ok(rest),
        }
    }
}

impl Transport for Port {
    type Body = Text;

    async fn send(&self, request: Request, progress: &Progress) -> Result<Head<Text>, SendError> {
        progress.reach(Stage::Taken);
        let flight = self.launch(&request);
        match self.call(|caller| Call::Send(flight, caller)).await {
            Heard::NotSent(fault) => Err(SendError::NotSent(fault.into())),
            Heard::Nothing => Err(SendError::Broken(Fault::ConnectionLost.into())),
            Heard::Whole(reply) => Ok(self.head(reply, &request, false)),
            Heard::Cut(reply) => Ok(self.head(reply, &request, true)),
        }
    }
}

impl Store for Port {
    fn id(&self) -> JournalId {
        JournalId::from_bytes([self.world().actors[self.actor].journal as u8; 16])
    }

    fn facts(&self) -> store::StoreFuture<Vec<String>> {
        self.call(Call::Facts)
    }

    fn add_fact(&self, fact: String) -> store::StoreFuture<()> {
        self.call(|caller| Call::AddFact(fact, caller))
    }

    fn read(&self, id: &RecordId) -> store::StoreFuture<Option<Snapshot>> {
        self.call(|caller| Call::Read(id.clone(), caller))
    }

    fn swap(&self, swap: Swap) -> store::StoreFuture<Swapped> {
        self.call(|caller| Call::Swap(swap, caller))
    }

    fn list(&self, _: &Filter, _: Cursor) -> store::StoreFuture<Page> {
        self.call(Call::List)
    }

    fn tally(&self) -> store::StoreFuture<store::Tally> {
        unreachable!("no promise rests on a count")
    }

    fn prune(&self, _: Prune, _: Cursor) -> store::StoreFuture<Pruned> {
        unreachable!("the world prunes, as an action of its own")
    }
}
