//! One request on the wire, and what its reply means.

use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Method, StatusCode};
use tokio::sync::Semaphore;

use super::Engine;
use super::attempts::Attempts;
use super::lifecycle::Phase;
use super::redirect::{self, Hop, Redirect};
use super::run::Run;
use crate::contract::Exchange;
use crate::operation::rules::Role;
use crate::retry::{Event, may_pass, retry_after};
use crate::transport::{
    FaultWithCause, Head, Limits, ReplyBody, SendError, Transport, send_within,
};
use crate::types::request::{Request, SharedRequest};
use crate::types::response::Answer;
use crate::types::runtime::{Moment, Runtime};
use crate::{BoxError, Fault, Outcome, Verdict};

/// Reading an error page stops here, and a job needs a permit to read further.
const LARGE: usize = 1 << 20;
pub(super) const LARGE_REPLIES_AT_ONCE: usize = 4;

/// A request that is cleared to leave.
pub(super) struct Outgoing {
    pub(super) request: Request,
    /// The same without its secrets.
    pub(super) plain: SharedRequest,
    pub(super) limits: Limits,
    /// When its attempt began, which is earlier if it follows a redirect.
    pub(super) began: Moment,
    pub(super) uses_callback_token: bool,
    /// Whether another run may have sent it before.
    pub(super) joined: bool,
    pub(super) derived_key: bool,
}

/// What came of one request.
pub(super) struct Tried<B> {
    pub(super) event: Event,
    pub(super) reply: Option<Reply<B>>,
    pub(super) cause: Option<BoxError>,
    /// Where an allowed redirect points.
    pub(super) next_hop: Option<Box<Hop>>,
    /// Whether the credentials callback's token got a 401.
    pub(super) token_rejected: bool,
    pub(super) began: Moment,
}

pub(super) struct Reply<B> {
    pub(super) answer: Answer,
    pub(super) verdict: Verdict,
    pub(super) replayed: bool,
    pub(super) retry_after: Option<Duration>,
    pub(super) redirected_to: Option<Box<url::Url>>,
    /// The body, unread, of a successful download.
    pub(super) stream: Option<B>,
}

impl<B> Tried<B> {
    pub(super) fn not_sent(
        failure: FaultWithCause,
        began: Moment,
        run: &Run,
        so_far: &Attempts<B>,
    ) -> Self {
        // A write that has been redirected has reached a server, whatever follows.
        let redirected = so_far.hop().is_some() && !run.is_read();
        Self::failed(if redirected { Event::Broken } else { Event::NotSent }, failure, began)
    }

    fn failed(event: fn(Fault) -> Event, failure: FaultWithCause, began: Moment) -> Self {
        let FaultWithCause { fault, cause } = failure;
        Self {
            event: event(fault),
            reply: None,
            cause,
            next_hop: None,
            token_rejected: false,
            began,
        }
    }
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) async fn attempt(
        &self,
        run: &Run<'_>,
        outgoing: Outgoing,
        so_far: &Attempts<T::Body>,
    ) -> Tried<T::Body> {
        let Outgoing { request, plain, limits, began, uses_callback_token, joined, derived_key } =
            outgoing;
        let sent = {
            let sending = pin!(send_within(&self.transport, &self.runtime, request, limits));
            self.lifecycle.before(Phase::Stopped, sending).await
        };
        let (mut head, limit) = match sent.unwrap_or_else(|| Err(SendError::Broken(cut_off()))) {
            Ok(head) => head,
            Err(SendError::NotSent(failure)) => {
                return Tried::not_sent(failure, began, run, so_far);
            }
            Err(SendError::Broken(failure)) => return Tried::failed(Event::Broken, failure, began),
        };

        let (status, streamed) = (head.status, run.download && head.status.is_success());
        let (body, failure) = match streamed || plain.head.method == Method::HEAD {
            true => (Bytes::new(), None),
            false => self.read_body(run, &mut head, limit).await,
        };
        let Head { headers, body: unread, .. } = head;
        let contract =
            if so_far.has_left_origin() { &self.settings.plain_http } else { run.contract };
        let in_doubt = joined || so_far.known() != Outcome::NotApplied;
        let mut reading = contract.read(&Exchange {
            method: &plain.head.method,
            path: plain.head.url.path(),
            keyed: run.scheme.is_some(),
            read: run.is_read(),
            in_doubt,
            status,
            headers: &headers,
            body: &body,
            partial: failure.is_some(),
        });
        // A stored 429 ends a derived key, and not the operation, which the next key may finish.
        if derived_key
            && !in_doubt
            && reading.replayed
            && reading.verdict == Verdict::Rejected
            && may_pass(status)
        {
            reading.verdict = Verdict::Refused;
        }
        let whole = Event::Reply { verdict: reading.verdict, retry: reading.retry };
        let (event, verdict) = match failure.as_ref().map(|failure| failure.fault) {
            None => (whole, reading.verdict),
            Some(Fault::ResponseTooLarge) if !status.is_success() => (whole, reading.verdict),
            Some(fault) if status.is_success() && reading.verdict == Verdict::Applied => {
                (Event::AppliedUnread(fault), Verdict::Applied)
            }
            Some(fault) => (Event::Broken(fault), Verdict::Indeterminate),
        };
        let reply = Reply {
            verdict,
            replayed: reading.replayed,
            retry_after: retry_after(&headers, contract, || self.runtime.now().wall),
            redirected_to: so_far.hop().map(|_| Box::new(plain.head.url.clone())),
            stream: streamed.then_some(unread),
            answer: Answer { status, headers, body, existing_id: reading.existing_id },
        };

        let redirect = match reading.by_rule {
            true => Redirect::None,
            false => redirect::follow(&reply.answer, &plain, so_far.hop(), run, &self.settings),
        };
        let (event, next_hop) = match redirect {
            Redirect::None => (event, None),
            Redirect::NotAllowed => (Event::Redirect { allowed: false }, None),
            Redirect::To(hop) => (Event::Redirect { allowed: true }, Some(hop)),
        };
        let token_rejected = uses_callback_token && status == StatusCode::UNAUTHORIZED;
        let cause = failure.and_then(|failure| failure.cause);
        Tried { event, reply: Some(reply), cause, next_hop, token_rejected, began }
    }

    /// As much of the body as could be read, and why that is not all of it.
    async fn read_body(
        &self,
        run: &Run<'_>,
        head: &mut Head<T::Body>,
        limit: Duration,
    ) -> (Bytes, Option<FaultWithCause>) {
        let is_success = head.status.is_success();
        let cap = if is_success { self.settings.max_response_size } else { LARGE };
        if is_success && head.body.declared_len().is_some_and(|len| len > cap as u64) {
            return (Bytes::new(), Some(Fault::ResponseTooLarge.into()));
        }
        let permits = (is_success && run.role == Role::Worker).then_some(&self.large_replies);
        let mut buffer = BodyBuffer::default();
        let read = {
            let filling = pin!(buffer.fill(&mut head.body, cap, permits));
            self.lifecycle.before(Phase::Stopped, pin!(self.runtime.within(limit, filling))).await
        };
        let failure = match read {
            Some(Some(read)) => read.err(),
            Some(None) => Some(Fault::Timeout.into()),
            None => Some(cut_off()),
        };
        let body = buffer.finish();
        // The start of a body that was cut short says as much as all of it.
        let is_cut = failure.is_some() && body.len() > LARGE;
        (if is_cut { Bytes::copy_from_slice(&body[..LARGE]) } else { body }, failure)
    }
}

fn cut_off() -> FaultWithCause {
    FaultWithCause::new(Fault::Timeout, "the client shut down before the reply came")
}

/// A body so far. Most come in one chunk, which is then not copied.
#[derive(Default)]
struct BodyBuffer {
    first: Bytes,
    all: BytesMut,
}

impl BodyBuffer {
    async fn fill(
        &mut self,
        body: &mut impl ReplyBody,
        cap: usize,
        mut permits: Option<&Semaphore>,
    ) -> Result<(), FaultWithCause> {
        let mut _permit = None;
        while let Some(mut chunk) = body.next_chunk().await? {
            let room = cap - self.first.len() - self.all.len();
            if let Some(permits) = permits.take_if(|_| cap - room > LARGE) {
                _permit = Some(Box::pin(permits.acquire()).await);
            }
            let too_large = chunk.len() > room;
            chunk.truncate(room);
            if room == cap {
                self.first = chunk;
            } else {
                self.all.extend_from_slice(&std::mem::take(&mut self.first));
                self.all.extend_from_slice(&chunk);
            }
            if too_large {
                return Err(Fault::ResponseTooLarge.into());
            }
        }
        Ok(())
    }

    fn finish(self) -> Bytes {
        if self.all.is_empty() { self.first } else { self.all.freeze() }
    }
}
