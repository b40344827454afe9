//! What a run's attempts have shown so far.

use super::attempt::{Reply, Tried};
use super::claim::Claim;
use super::clearance::window_left;
use super::redirect::Hop;
use super::run::Run;
use super::{Engine, trace};
use crate::retry::{Decision, Event, Situation, Success, learn};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Attempt, BoxError, Class, ErrorKind, Fault, Outcome};

pub(super) struct History<B> {
    pub(super) report: CallReport,
    known: Outcome,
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

impl<B> History<B> {
    /// The report may have attempts already, which count towards the policy's limit.
    pub(super) fn new(report: CallReport) -> Self {
        Self {
            report,
            known: Outcome::NotApplied,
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

    pub(super) fn attempts_made(&self) -> u32 {
        self.report.attempts.len().try_into().unwrap_or(u32::MAX)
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
        history: &History<T::Body>,
        tried: &Tried<T::Body>,
    ) -> Situation {
        let (now, number) = (self.runtime.now(), history.attempts_made().saturating_add(1));
        Situation {
            class: run.class,
            event: tried.event,
            known: learn(run.class, history.known, tried.event),
            joined: claim.is_some_and(Claim::has_joined),
            body_spent: run.request.body.is_spent(),
            stale_token: tried.token_rejected && !history.token.rejected_before,
            shutting_down: self.lifecycle.is_stopping(),
            attempts_left: run.policy.max_attempts.saturating_sub(number),
            time_left: run.time_left(now),
            window_left: window_left(run, claim, now),
            has_budget: self.budgets.can_afford_retry(&run.origin, now.steady),
            backoff_ceiling: run.policy.backoff_ceiling(number),
            retry_after: tried.reply.as_ref().and_then(|reply| reply.retry_after),
        }
    }

    /// Adds a request and the decision on it to the history.
    pub(super) fn remember(
        &self,
        run: &Run,
        claim: Option<&mut Claim<R>>,
        history: &mut History<T::Body>,
        (tried, decision): (Tried<T::Body>, Decision),
    ) {
        let Tried { event, reply, cause, next_hop, token_rejected, began } = tried;
        history.known = learn(run.class, history.known, event);
        history.following = next_hop.filter(|_| decision == Decision::Follow).zip(Some(began));
        history.token.rejected_before |= token_rejected;
        if event.fault() != Some(Fault::Credentials) {
            history.token.rejected_now = token_rejected;
        }
        if let Some(claim) = claim {
            claim.set_known(history.outcome());
            if let Some(record) = claim.slot.record().filter(|_| claim.has_joined()) {
                history.report.key.clone_from(&record.key);
            }
        }
        let has_reply = reply.is_some();
        (history.last_event, history.last_cause) = (Some(event), cause);
        history.last_reply = reply.or(history.last_reply.take());
        if decision != Decision::Follow {
            self.end_attempt(run, history, has_reply, began, decision);
        }
    }

    /// For a run that stops before it has followed a redirect.
    pub(super) fn abandon_redirect(&self, run: &Run, history: &mut History<T::Body>) {
        history.known = history.outcome();
        if let Some((_, began)) = history.following.take() {
            self.end_attempt(run, history, true, began, Decision::Stop(ErrorKind::Redirect));
        }
    }

    fn end_attempt(
        &self,
        run: &Run,
        history: &mut History<T::Body>,
        has_reply: bool,
        began: Moment,
        decision: Decision,
    ) {
        let (now, reply) = (self.runtime.now(), history.last_reply.as_ref().filter(|_| has_reply));
        let attempt = Attempt {
            number: history.attempts_made().saturating_add(1),
            route: run.route.clone(),
            key: history.report.key.clone(),
            status: reply.map(|reply| reply.answer.status),
            fault: history.last_event.and_then(Event::fault),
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
        history.report.attempts.push(attempt);
    }
}
