//! Why a row that has not ended waits, and for how long.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;

use super::Sent;
use super::owed::{OriginHealth, Turn, Wait};
use crate::engine::Engine;
use crate::engine::run::Run;
use crate::operation::{Open, Snapshot, rules};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, Fault, JournalError, Obstacle, Outcome};

/// A row in doubt gets a turn when this much of its time for sending is left, outage or not.
pub(super) const LAST_CHANCE: Duration = Duration::from_secs(2 * 60);
/// With less than this left, there is no time for another try.
const TOO_LITTLE: Duration = Duration::from_secs(2);
/// So that the next turn comes after a moment that it waits for, and not just before.
const SLACK: Duration = Duration::from_millis(50);

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// For a row whose own request is open. `window` is how much longer it may be sent.
    pub(super) fn wait_in_doubt(
        &self,
        run: &Run,
        (found, open): (&Snapshot, &Open),
        window: Result<Duration, Obstacle>,
        sent: Sent,
        was_let_through: bool,
    ) -> Turn {
        let running = open.running_until().saturating_sub(found.times.age());
        let has_look_up = self.settings.look_up.is_some() && !open.paused;
        let quiet_in = rules::time_until_quiet(open, &found.times, self.settings.quiet_period);
        let next_look = Some(quiet_in + SLACK).filter(|_| has_look_up && !quiet_in.is_zero());
        let report = CallReport { key: found.record().key.clone(), ..run.report() };
        let denied = denial(&sent);
        let mut wait = Wait::after(report, sent, ErrorKind::Queued);

        let kind = match (window, denied) {
            (Err(obstacle), _) => obstacle.error_kind(),
            (Ok(_), Some(kind)) => kind,
            (Ok(window), None) => {
                wait.at_most = Some(before_expiry(window));
                return Turn::Waits(wait);
            }
        };
        if !running.is_zero() {
            Turn::Waits(Wait { at_most: Some(running + SLACK), ..wait })
        } else if has_look_up && !was_let_through {
            Turn::Waits(wait)
        } else {
            let error = wait.error.with_kind(kind);
            let error = match window {
                Err(obstacle) if !is_said_by_its_kind(obstacle) => error.with_detail(obstacle),
                _ => error,
            };
            Turn::Stuck(Wait { error, at_most: next_look, ..wait })
        }
    }
}

fn is_said_by_its_kind(obstacle: Obstacle) -> bool {
    use Obstacle::*;
    matches!(obstacle, NotRepeatable | Expired | KeyMismatch | Paused)
}

/// The latest time for the next turn: at the last chance, and then at half of what is left.
fn before_expiry(window: Duration) -> Duration {
    match window {
        _ if window < TOO_LITTLE => window + SLACK,
        _ => (window / 2).max(window.saturating_sub(LAST_CHANCE / 2)),
    }
}

/// Why the record let this turn send nothing, where only the request could show that.
fn denial(sent: &Sent) -> Option<ErrorKind> {
    let kind = sent.as_ref()?.as_ref().err()?.kind();
    matches!(kind, ErrorKind::RequestNotStored | ErrorKind::CredentialChanged).then_some(kind)
}

/// For a row whose name is free. `was_freed` if a look-up has just found it not applied.
pub(super) fn unsent(
    report: CallReport,
    sent: Sent,
    valid_left: Duration,
    was_freed: bool,
) -> Turn {
    let wait = Wait::after(report, sent, ErrorKind::Queued);
    let at_once = was_freed && wait.origin == OriginHealth::NotAsked;
    let at_most = if at_once { Duration::ZERO } else { valid_left + SLACK };
    Turn::Waits(Wait { at_least: wait.at_least.min(at_most), at_most: Some(at_most), ..wait })
}

pub(super) fn for_journal(report: CallReport, sent: Sent, cause: JournalError) -> Turn {
    let wait = Wait::after(report, sent, ErrorKind::Journal);
    // The row may be near its last chance, which only the journal could tell.
    Turn::Waits(Wait { error: wait.error.because(cause), at_most: Some(LAST_CHANCE / 4), ..wait })
}

/// The other request may yet turn out to have done nothing.
pub(super) fn for_other_request(report: CallReport) -> Turn {
    Turn::Waits(Wait::after(report, None, ErrorKind::Mismatch))
}

pub(super) fn too_old(report: CallReport) -> Turn {
    Turn::Stuck(Wait::after(report, None, ErrorKind::TooOld))
}

pub(super) fn invalid(report: CallReport, problem: &dyn Display) -> Turn {
    let wait = Wait::after(report, None, ErrorKind::InvalidRequest);
    Turn::Stuck(Wait { error: wait.error.with_detail(problem), ..wait })
}

pub(super) fn report_of(sent: &Sent) -> Option<&CallReport> {
    Some(sent.as_ref()?.as_ref().map_or_else(Error::report, |response| &response.call))
}

impl Wait {
    fn after(report: CallReport, sent: Sent, kind: ErrorKind) -> Self {
        let error = match sent {
            None => Error::new(kind, Outcome::Unknown, report),
            Some(Err(error)) if error.kind() == ErrorKind::Shutdown => error,
            Some(Err(error)) => error.with_kind(kind),
            Some(Ok(response)) => Error::new(kind, Outcome::Unknown, response.call.clone())
                .with_response(Some(response)),
        };
        let error = error.with_outcome(Outcome::Unknown);
        let at_least = error.retry_after().unwrap_or_default();
        Self { origin: health(&error), at_least, at_most: None, error }
    }
}

fn health(error: &Error) -> OriginHealth {
    let Some(attempt) = error.attempts().last() else { return OriginHealth::NotAsked };
    match (attempt.status(), attempt.fault()) {
        (None, Some(Fault::Credentials | Fault::Unsendable | Fault::RequestBody)) => {
            OriginHealth::NotAsked
        }
        (Some(status), _)
            if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS =>
        {
            OriginHealth::Answered
        }
        _ => OriginHealth::Failing,
    }
}
