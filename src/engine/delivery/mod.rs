//! A worker's turn on a row of the outbox: an ordinary run of one attempt, after which the journal
//! alone says whether the row has ended.

mod cancel;
mod owed;
mod waiting;

use std::time::Duration;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use tracing::Instrument;

use self::owed::Queued;
pub(crate) use self::owed::{OriginHealth, Owed, Sending, Turn, Wait};
use self::waiting::LAST_CHANCE;
use super::call::Call;
use super::history::History;
use super::look_up::{LookedUp, Question};
use super::run::{Run, Subject};
use super::slot::{MOST_GRACE, Slot};
use super::{Engine, prepare, trace};
use crate::journal::Durability;
use crate::operation::rules::{self, IfNotApplied, Role, Row, Standing, Want};
use crate::operation::{Closure, JournalError, Record, Snapshot, State};
use crate::transport::Transport;
use crate::types::body::Body;
use crate::types::headers::fill_in;
use crate::types::invalid::BadRequest;
use crate::types::response::CallReport;
use crate::types::runtime::Runtime;
use crate::{Class, Error, ErrorKind, Obstacle, Outcome, Response, Trigger};

/// How the turn's run ended, if it had one.
type Sent = Option<Result<Response, Error>>;

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Refuses what a worker could not send.
    pub(crate) fn check_queued(&self, call: &Call) -> Result<(), BadRequest> {
        let bad = |why: &str| Err(BadRequest::new(why));
        if call.problem.is_none() && call.options.name.is_none() {
            return bad("a queued request needs a name; call operation");
        }
        let run = prepare::prepare(call.clone(), &self.settings, self.runtime.now());
        let run = run.map_err(|invalid| invalid.problem)?;
        if run.class == Class::Safe {
            bad("only a write can be queued")
        } else if !matches!(call.request.body, Body::Bytes(_)) {
            bad("a stream or a file cannot be queued, since a worker could not read it")
        } else if let Some(name) = run.own_secrets.first() {
            bad(&format!(
                "the {name} header is secret, and cannot be queued; give it to the client"
            ))
        } else {
            Ok(())
        }
    }

    /// Gives the request the default headers that are part of the operation, since a worker's
    /// client may have others.
    pub(crate) fn pin_account(&self, call: &mut Call) {
        let mut defaults = HeaderMap::new();
        let names = self.settings.contract.account_headers().iter().chain([&CONTENT_TYPE]);
        for name in names.filter(|_| self.settings.is_home(&call.origin)) {
            defaults.extend(self.settings.headers.get(name).map(|it| (name.clone(), it.clone())));
        }
        fill_in(&mut call.request.headers, &defaults, &HeaderMap::new());
    }

    pub(crate) async fn take_turn(&self, owed: Owed, sending: Sending) -> Turn {
        let _busy = self.lifecycle.busy();
        let queued = Queued::new(&owed, self.settings.keep_settled);
        let mut watch = self.watch(Trigger::Outbox, Some(&queued.id.origin));
        let (run, store) = match (self.queued_run(owed.call, &queued), &self.settings.journal) {
            (Ok(run), Some(store)) => (run, store),
            (run, _) => {
                let turn = Box::pin(self.turn_without_run(&queued, run.err())).await;
                watch.end(turn.result());
                return turn;
            }
        };
        watch.follow(&run);
        let span = trace::call_span(&run);
        let mut slot = Slot::new(&self.runtime, store, &queued.id);
        let turn = self.turn(&run, &queued, &mut slot, sending).instrument(span.clone()).await;
        trace::record_end(&span, turn.result());
        watch.end(turn.result());
        turn
    }

    async fn turn(
        &self,
        run: &Run<'_>,
        queued: &Queued,
        slot: &mut Slot<'_, R>,
        sending: Sending,
    ) -> Turn {
        let has_time = || !queued.valid_left(self.runtime.now()).is_zero();
        let mut sent: Sent = None;
        let (mut may_send, mut may_look) = (sending == Sending::Allowed, true);
        loop {
            if may_send && sent.is_none() && has_time() {
                let mut claim = self.claim_for(run, None);
                let ending = self.run(run, claim.as_mut(), History::new(run.report())).await;
                slot.seen = claim.and_then(|mut claim| claim.slot.seen.take());
                sent = Some(ending.map(|finished| finished.response));
            }
            let want = || if has_time() { Want::Send } else { Want::Close(Closure::Expired) };
            let standing = match self.review(run, queued, slot, want).await {
                Ok(standing) => standing,
                Err(error) => return waiting::for_journal(run.report(), sent, error),
            };
            let found = match (standing, slot.seen.clone()) {
                (Standing::Ended, Some(found)) => return Turn::Ended(ended(run, &found, sent)),
                (Standing::Open, Some(found)) => found,
                (Standing::TooOld, _) => return waiting::too_old(run.report()),
                _ => {
                    let left = queued.valid_left(self.runtime.now());
                    return waiting::unsent(run.report(), sent, left, !may_look);
                }
            };
            let Some(open) = found.record().open().filter(|_| run.is_about(found.record())) else {
                return waiting::for_other_request(run.report());
            };

            let window =
                rules::sendable_for(&found, open, run.contract, run.policy.attempt_timeout);
            let window = window.and_then(|window| match queued.valid_left(self.runtime.now()) {
                Duration::ZERO => Err(Obstacle::Expired),
                left => Ok(window.min(left)),
            });
            if !may_send && window.is_ok_and(|window| window <= LAST_CHANCE) {
                may_send = true;
                continue;
            }
            if may_send && std::mem::take(&mut may_look) && self.settings.look_up.is_some() {
                match Box::pin(self.look_up_row(run, slot, &sent, has_time())).await {
                    LookedUp::Applied(result) => sent = Some(*result),
                    LookedUp::NotApplied => {}
                    LookedUp::TooEarly | LookedUp::Nothing => {
                        return self.wait_in_doubt(run, (&found, open), window, sent, may_send);
                    }
                }
                continue;
            }
            return self.wait_in_doubt(run, (&found, open), window, sent, may_send);
        }
    }

    /// Lets the journal's rule end the row, if it can.
    async fn review(
        &self,
        run: &Run<'_>,
        queued: &Queued,
        slot: &mut Slot<'_, R>,
        want: impl Fn() -> Want<'static> + Send + Sync,
    ) -> Result<Standing, JournalError> {
        // An applied or closed record never changes its outcome, and needs no second read.
        let is_final = |it: &Record| matches!(it.state, State::Applied(_) | State::Closed(_));
        if !slot.record().is_some_and(is_final) {
            slot.read(MOST_GRACE).await?;
        }
        let is_same = |record: &Record| run.is_about(record);
        let rule = |found: Option<&Snapshot>| {
            let mut row = queued.row(want(), &is_same, self.runtime.now());
            if let Some((_, Subject::Request(new))) = &run.recorded {
                row = Row { class: new.class, fingerprint: new.fingerprint, ..row };
                row.own_key = new.key.as_deref();
            }
            rules::review(found, &row)
        };
        slot.apply(MOST_GRACE, Durability::Synced, rule).await
    }

    async fn look_up_row(
        &self,
        run: &Run<'_>,
        slot: &mut Slot<'_, R>,
        sent: &Sent,
        has_time: bool,
    ) -> LookedUp {
        let question = Question {
            is_subject: &|record| run.is_about(record),
            report: &waiting::report_of(sent).cloned().unwrap_or_else(|| run.report()),
            started: run.started,
            deadline: run.policy.deadline,
            keep: run.keep,
            if_not_applied: if has_time { IfNotApplied::Delete } else { IfNotApplied::Close },
        };
        self.look_up(slot, question).await
    }

    fn queued_run(&self, mut call: Call, queued: &Queued) -> Result<Run<'_>, BadRequest> {
        let policy = call.options.policy.unwrap_or(self.settings.policy);
        (call.options.policy, call.options.valid_for) = (Some(policy.max_attempts(1)), None);
        let (body, started) = (call.request.body.clone(), self.runtime.now());
        let mut run = prepare::prepare(call, &self.settings, started).map_err(|it| it.problem)?;
        let Some((_, Subject::Request(new))) = &mut run.recorded else {
            return Err(BadRequest::new("today's contract says that it is not a write"));
        };
        new.aliases.push((queued.fingerprint, body));
        let send_within = Some(queued.valid_left(started));
        Ok(Run { role: Role::Worker, send_within, keep: queued.keep, ..run })
    }

    /// A row that cannot be sent as it stands can still be closed, by time or by a person.
    async fn turn_without_run(&self, queued: &Queued, problem: Option<BadRequest>) -> Turn {
        let report = CallReport { operation: Some(queued.id.name.clone()), ..Default::default() };
        let Some(store) = &self.settings.journal else {
            return waiting::invalid(report, &"the worker's client has no journal");
        };
        let mut slot = Slot::new(&self.runtime, store, &queued.id);
        let is_same = |record: &Record| queued.is_same(record);
        let rule = |found: Option<&Snapshot>| {
            let now = self.runtime.now();
            let is_over = queued.valid_left(now).is_zero();
            let want = if is_over { Want::Close(Closure::Expired) } else { Want::Send };
            rules::review(found, &queued.row(want, &is_same, now))
        };
        match (slot.read_and_apply(MOST_GRACE, rule).await, &slot.seen) {
            (Err(error), _) => waiting::for_journal(report, None, error),
            (Ok(Standing::Ended), Some(found))
                if is_same(found.record()) || found.record().outcome() == Outcome::NotApplied =>
            {
                Turn::Ended(found.entry.result(report))
            }
            _ => waiting::invalid(report, &problem.map(|it| it.to_string()).unwrap_or_default()),
        }
    }
}

/// What the handler hears, given an applied or closed record.
fn ended(run: &Run, found: &Snapshot, sent: Sent) -> Result<Response, Error> {
    let outcome = found.record().outcome();
    let attempts = waiting::report_of(&sent).map(|it| it.attempts.clone()).unwrap_or_default();
    let report = || CallReport { attempts, key: found.record().key.clone(), ..run.report() };
    match sent {
        _ if !run.is_about(found.record()) => {
            // Never `Applied`, since it was another request that was.
            let outcome = if outcome == Outcome::Applied { Outcome::Unknown } else { outcome };
            Err(Error::new(ErrorKind::Mismatch, outcome, report()))
        }
        // The journal may not have been allowed to store it.
        Some(Ok(response)) if response.is_success() && outcome == Outcome::Applied => Ok(response),
        Some(Ok(response)) if response.outcome == outcome && is_refused(found) => Ok(response),
        _ => found.entry.result(report()),
    }
}

fn is_refused(found: &Snapshot) -> bool {
    let closure = found.record().settled().and_then(|settled| settled.closure());
    matches!(closure, Some(Closure::Refused | Closure::Rejected))
}
