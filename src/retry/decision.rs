//! The decision after each request. Every reason to repeat or to stop is here.

use std::time::Duration;

use http::StatusCode;

use crate::{Class, ErrorKind, Fault, Outcome, Verdict};

/// How a request ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    /// The server provably did not process it.
    NotSent(Fault),
    /// It may have arrived, and no whole reply did.
    Broken(Fault),
    /// A success whose body could not be read.
    AppliedUnread(Fault),
    /// A redirect, and whether this request may go where it points.
    Redirect { allowed: bool },
    /// A whole reply, and whether it invites a repeat.
    Reply { verdict: Verdict, retry: bool },
}

impl Event {
    pub(crate) fn fault(self) -> Option<Fault> {
        match self {
            Self::NotSent(fault) | Self::Broken(fault) | Self::AppliedUnread(fault) => Some(fault),
            Self::Redirect { .. } | Self::Reply { .. } => None,
        }
    }
}

/// What a run knows of its own attempts once `event` is added to what it `knew`.
pub(crate) fn learn(class: Class, knew: Outcome, event: Event) -> Outcome {
    use Verdict::*;
    match event {
        _ if class == Class::Safe => Outcome::NotApplied,
        _ if knew == Outcome::Applied => Outcome::Applied,
        Event::Reply { verdict: Applied, .. } | Event::AppliedUnread(_) => Outcome::Applied,
        Event::Reply { verdict: Rejected, .. } => Outcome::NotApplied,
        // Doubt is sticky: these speak for one request only.
        Event::Reply { verdict: Refused | Unprocessed, .. }
        | Event::NotSent(_)
        | Event::Redirect { allowed: true } => knew,
        Event::Reply { verdict: InProgress | Indeterminate | KeyMismatch, .. }
        | Event::Broken(_)
        | Event::Redirect { allowed: false } => Outcome::Unknown,
    }
}

/// Everything that the decision rests on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Situation {
    pub(crate) class: Class,
    pub(crate) event: Event,
    /// From [`learn`], this event included.
    pub(crate) known: Outcome,
    /// Whether the run took over a record that another had left open.
    pub(crate) joined: bool,
    /// Whether the body is a stream that has been read.
    pub(crate) body_spent: bool,
    /// Whether the reply is the first 401 to a token that the credentials callback can replace.
    pub(crate) stale_token: bool,
    pub(crate) shutting_down: bool,
    pub(crate) attempts_left: u32,
    /// Until the deadline.
    pub(crate) time_left: Duration,
    /// Until the key's expiry, or `valid_for`, allows no further attempt.
    pub(crate) window_left: Duration,
    /// Whether the origin's retry budget can pay for one more.
    pub(crate) has_budget: bool,
    pub(crate) backoff_ceiling: Duration,
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    /// The reply is the server's last word on this run.
    Answer,
    /// Go where the redirect points, within the same attempt.
    Follow,
    /// After this wait, and once the budget has paid for it.
    Retry(Duration),
    Stop(ErrorKind),
}

/// `jitter` draws a duration between zero and its argument.
pub(crate) fn decide(situation: &Situation, jitter: impl Fn(Duration) -> Duration) -> Decision {
    use {Decision::*, Event::*, Verdict::*};
    let &Situation { class, event, known, body_spent, stale_token, attempts_left, .. } = situation;
    let did_nothing = matches!(event, NotSent(_) | Reply { verdict: Unprocessed, .. });
    let harmless = (class != Class::NonIdempotent || did_nothing) && !body_spent;
    let new_token_may_help = stale_token && attempts_left > 0;
    let no_doubt = known == Outcome::NotApplied;
    let retry = || pace(situation, &jitter);

    match event {
        Reply { verdict: Applied, .. } => Answer,
        Reply { verdict: Rejected, .. } if no_doubt => Answer,
        Reply { verdict: KeyMismatch, .. } => Stop(ErrorKind::KeyMismatch),
        Reply { retry: true, .. } if harmless => retry(),
        Reply { verdict: Refused | Unprocessed, .. } if new_token_may_help && harmless => retry(),
        Reply { verdict: Refused | Unprocessed, .. } if no_doubt => Answer,
        Reply { retry: true, .. } => Stop(ErrorKind::NotRepeatable),
        Reply { retry: false, .. } => Stop(ErrorKind::NotRetryable),

        Redirect { allowed: true } => Follow,
        Redirect { allowed: false } => Stop(ErrorKind::Redirect),

        NotSent(fault) | Broken(fault) | AppliedUnread(fault) => match lasting(fault) {
            Some(kind) => Stop(kind),
            None if harmless => retry(),
            None => Stop(ErrorKind::NotRepeatable),
        },
    }
}

/// Whether a reply refuses the request itself. A wrong token, a throttled moment or anything that
/// the contract retries may pass.
pub(crate) fn is_lasting_refusal(event: Event, status: StatusCode) -> bool {
    use Verdict::{Refused, Unprocessed};
    matches!(event, Event::Reply { verdict: Refused | Unprocessed, retry: false })
        && !may_pass(status)
}

/// Whether a refusal is about the token or the moment, and not about the request.
pub(crate) fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 407 | 408 | 425 | 429)
}

/// Why to stop, for a fault that a repeat would meet again.
fn lasting(fault: Fault) -> Option<ErrorKind> {
    match fault {
        Fault::Unsendable => Some(ErrorKind::InvalidRequest),
        Fault::Tls | Fault::RequestBody | Fault::ProxyRefused | Fault::HeadersTooLarge => {
            Some(ErrorKind::NotRetryable)
        }
        Fault::ResponseTooLarge => Some(ErrorKind::ResponseTooLarge),
        Fault::Credentials
        | Fault::Dns
        | Fault::Connect
        | Fault::StreamRefused
        | Fault::ConnectionLost
        | Fault::MalformedReply
        | Fault::Timeout => None,
    }
}

/// A repeat would be harmless and might help. Is there room for it?
fn pace(situation: &Situation, jitter: impl Fn(Duration) -> Duration) -> Decision {
    let &Situation { time_left, window_left, retry_after, .. } = situation;
    // Callers who were told the same wait come back spread over a further quarter of it.
    let asked = retry_after.map_or(Duration::ZERO, |asked| {
        let room = time_left.min(window_left).saturating_sub(asked);
        asked + jitter((asked / 4).min(room / 2))
    });
    let wait = jitter(situation.backoff_ceiling).max(asked);
    // `Unknown` is costly, so a write in doubt waits for an empty budget to refill.
    let in_doubt = situation.known == Outcome::Unknown || situation.joined;

    Decision::Stop(if time_left.is_zero() {
        ErrorKind::Deadline
    } else if situation.shutting_down {
        ErrorKind::Shutdown
    } else if situation.attempts_left == 0 {
        ErrorKind::AttemptsExhausted
    } else if retry_after.is_some_and(|asked| asked >= time_left) {
        ErrorKind::RetryAfter
    } else if wait >= time_left {
        ErrorKind::Deadline
    } else if wait >= window_left {
        ErrorKind::Expired
    } else if !situation.has_budget && !in_doubt {
        ErrorKind::BudgetExhausted
    } else {
        return Decision::Retry(wait);
    })
}
