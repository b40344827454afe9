//! What a run's attempts have shown so far.

use super::attempt::{Reply, Tried};
use super::claim::Claim;
use super::preflight::window_left;
use super::redirect::Hop;
use super::run::Run;
use super::{Engine, trace};
use crate::operation;
use crate::retry::{Decision, Event, Situation, Success, learn, may_pass};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Attempt, BoxError, Class, ErrorKind, Fault, Outcome, Verdict};

pub(super) struct Attempts<B> {
    pub(super) report: CallReport,
    /// The same attempts, for the record's history.
    pub(super) events: Vec<operation::Event>,
    known: Outcome,
    /// Whether a request that has ended may still be on its way.
    pub(super) had_doubt: bool,
    /// Whether the server may have stored an answer to one of them under their key.
    used_key: bool,
    last_event: Option<Event>,
    pub(super) last_reply: Option<Reply<B>>,
    pub(super) last_cause: Option<BoxError>,
    /// The redirect that the current attempt is following, and when that attempt began.
    following: Option<(Box<Hop>, Moment)>,
    token: Token,
}

/// What has become of the credentials callback's token.
#[derive(Debug, Clone, Copy, Default)]
struct Token {
    rejected_now: bool,
    rejected_before: bool,
}

impl<B> Attempts<B> {
    /// The report may have attempts already, which count towards the policy's limit.
    pub(super) fn new(report: CallReport) -> Self {
        Self {
            report,
            events: Vec::new(),
            known: Outcome::NotApplied,
            had_doubt: false,
            used_key: false,
            last_event: None,
            last_reply: None,
            last_cause: None,
            following: None,
            token: Token::default(),
        }
    }

    /// What the requests that have ended prove.
    pub(super) fn known(&self) -> Outcome {
        self.known
    }

    /// What this run's own attempts prove, if it stops now. A write that is stopped halfway
    /// through a redirect is in doubt, as is one that may not follow it.
    pub(super) fn outcome(&self) -> Outcome {
        let class = self.report.class.unwrap_or(Class::NonIdempotent);
        match self.following {
            Some(_) => learn(class, self.known, Event::Redirect { allowed: false }),
            None => self.known,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.report.attempts.len().try_into().unwrap_or(u32::MAX)
    }

    /// Whether the server calls this a repeat, though this journal has not used its key.
    pub(super) fn is_unexpected_replay<R: Runtime>(
        &self,
        tried: &Tried<B>,
        claim: Option<&Claim<R>>,
    ) -> bool {
        let reply = tried.reply.as_ref().filter(|reply| reply.replayed && !self.used_key);
        reply.zip(claim.filter(|claim| claim.has_derived_key())).is_some_and(|(reply, claim)| {
            // Some servers store even a 429, and that may have been ours.
            let is_first =
                self.count() == 0 && claim.handle.record().is_some_and(|it| it.history.is_empty());
            is_first || !may_pass(reply.answer.status)
        })
    }

    /// The last event, if that was a whole reply.
    pub(super) fn last_word(&self) -> Option<(Event, &Reply<B>)> {
        let event = self.last_event.filter(|event| matches!(event, Event::Reply { .. }))?;
        Some((event, self.last_reply.as_ref()?))
    }

    pub(super) fn hop(&self) -> Option<&Hop> {
        Some(&self.following.as_ref()?.0)
    }

    pub(super) fn has_left_origin(&self) -> bool {
        self.hop().is_some_and(|hop| hop.left_origin)
    }

    pub(super) fn attempt_began(&self) -> Option<Moment> {
        Some(self.following.as_ref()?.1)
    }

    /// Whether the callback has yet to replace a token that got a 401.
    pub(super) fn token_rejected(&self) -> bool {
        self.token.rejected_now
    }
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) fn situation(
        &self,
        run: &Run,
        claim: Option<&Claim<R>>,
        so_far: &Attempts<T::Body>,
        tried: &Tried<T::Body>,
    ) -> Situation {
        let (now, number) = (self.runtime.now(), so_far.count().saturating_add(1));
        Situation {
            class: run.class,
            event: tried.event,
            known: learn(run.class, so_far.known, tried.event),
            joined: claim.is_some_and(Claim::has_joined),
            body_spent: run.request.body.is_spent(),
            stale_token: tried.token_rejected && !so_far.token.rejected_before,
            shutting_down: self.lifecycle.is_stopping(),
            attempts_left: run.policy.max_attempts.saturating_sub(number),
            time_left: run.time_left(now),
            window_left: window_left(run, claim, now),
            has_budget: self.budgets.can_afford_retry(&run.origin, now.steady),
            backoff_ceiling: run.policy.backoff_ceiling(number),
            retry_after: tried.reply.as_ref().and_then(|reply| reply.retry_after),
        }
    }

    /// Adds a request and the decision on it.
    pub(super) fn remember(
        &self,
        run: &Run,
        claim: Option<&mut Claim<R>>,
        so_far: &mut Attempts<T::Body>,
        (tried, decision): (Tried<T::Body>, Decision),
    ) {
        let Tried { event, reply, cause, next_hop, token_rejected, began } = tried;
        so_far.known = learn(run.class, so_far.known, event);
        so_far.following = next_hop.filter(|_| decision == Decision::Follow).zip(Some(began));
        so_far.token.rejected_before |= token_rejected;
        if event.fault() != Some(Fault::Credentials) {
            so_far.token.rejected_now = token_rejected;
        }
        so_far.had_doubt |= so_far.known == Outcome::Unknown;
        so_far.used_key |= match (&reply, event) {
            (_, Event::NotSent(_)) | (_, Event::Reply { verdict: Verdict::InProgress, .. }) => {
                false
            }
            (
                Some(reply),
                Event::Reply { verdict: Verdict::Refused | Verdict::Unprocessed, .. },
            ) => reply.replayed || !may_pass(reply.answer.status),
            _ => true,
        };
        if let Some(claim) = claim {
            claim.set_known(so_far.outcome());
            claim.spent_key = so_far.used_key;
            if let Some(record) = claim.handle.record().filter(|_| claim.held().is_some()) {
                so_far.report.key.clone_from(&record.key);
            }
        }
        let has_reply = reply.is_some();
        (so_far.last_event, so_far.last_cause) = (Some(event), cause);
        so_far.last_reply = reply.or(so_far.last_reply.take());
        if decision != Decision::Follow {
            self.end_attempt(run, so_far, has_reply, began, decision);
        }
    }

    /// For a run that stops before it has followed a redirect.
    pub(super) fn abandon_redirect(&self, run: &Run, so_far: &mut Attempts<T::Body>) {
        so_far.known = so_far.outcome();
        if let Some((_, began)) = so_far.following.take() {
            self.end_attempt(run, so_far, true, began, Decision::Stop(ErrorKind::Redirect));
        }
    }

    fn end_attempt(
        &self,
        run: &Run,
        so_far: &mut Attempts<T::Body>,
        has_reply: bool,
        began: Moment,
        decision: Decision,
    ) {
        let (now, reply) = (self.runtime.now(), so_far.last_reply.as_ref().filter(|_| has_reply));
        let attempt = Attempt {
            number: so_far.count().saturating_add(1),
            route: run.route.clone(),
            key: so_far.report.key.clone(),
            status: reply.map(|reply| reply.answer.status),
            fault: so_far.last_event.and_then(Event::fault),
            verdict: reply.map(|reply| reply.verdict),
            duration: now.since(began),
            wait: if let Decision::Retry(wait) = decision { Some(wait) } else { None },
        };
        if decision == Decision::Answer {
            let success = if attempt.number == 1 { Success::FirstTry } else { Success::Retry };
            self.budgets.deposit(&run.origin, success, now.steady);
        }
        trace::attempt(&attempt, decision == Decision::Answer);
        #[cfg(feature = "metrics")]
        {
            use crate::telemetry::{Labels, facade};
            let labels = Labels::new(self.settings.home.as_ref(), &run.origin, run.route_label());
            facade::attempt(&labels, &attempt);
        }
        if let Some(observer) = &self.settings.on_attempt {
            observer(&attempt);
        }
        if run.recorded.is_some() {
            let request_id = reply.and_then(|reply| run.contract.request_id(&reply.answer.headers));
            so_far.events.push(operation::Event::attempt(began.wall.into(), &attempt, request_id));
        }
        so_far.report.attempts.push(attempt);
    }
}
