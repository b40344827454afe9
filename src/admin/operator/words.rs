//! An operation's state, explained to the person who must settle it.

use super::OperationInfo;
use super::time_text::roughly;
use crate::{EventKind, JournalErrorKind, Obstacle, OperationState, OutboxRow, Outcome};

impl OperationInfo {
    /// Why it is in its [state](Self::state): its obstacle, its last failure, the row that it
    /// waits behind, the circuit breaker that holds it back, or why no worker takes it.
    pub fn reason(&self) -> Option<String> {
        let (state, record) = (self.state(), self.record());
        match (&self.record, self.row(), self.obstacle()) {
            (Err(error), ..) if error.kind() == JournalErrorKind::Unreadable => {
                Some(error.why().into())
            }
            (.., Some(obstacle)) => Some(obstacle.to_string()),
            (_, Some(row), _) if row.state() == state => row.reason().map(String::from),
            (_, Some(_), _) => Some("it has been decided, and a worker is to take it up".into()),
            _ if state.has_ended() => {
                let last = self.history().last();
                let note = record?.note().or_else(|| last?.note()).map(String::from);
                note.or_else(|| Some(last?.to_string()))
            }
            _ if record?.may_be_running() => Some("a call may be running".into()),
            _ => self.last_heard(),
        }
    }

    /// How the last attempt at an open operation ended, such as `502 Bad Gateway`.
    pub fn last_heard(&self) -> Option<String> {
        let record = self.record()?;
        match (record.last_status(), record.last_fault()) {
            (Some(status), Some(fault)) => Some(format!("{status}, then {fault}")),
            (Some(status), None) => Some(status.to_string()),
            (None, fault) => fault.map(|fault| fault.to_string()),
        }
    }

    /// What it is waiting for, in a few words, such as `attempt in 12s`. `None` once it has ended.
    pub fn next_step(&self) -> Option<String> {
        match (self.state(), self.row()) {
            (OperationState::Stuck, _) => Some("decide".into()),
            (OperationState::Unreadable, _) => Some("repair".into()),
            (_, Some(row)) => Some(next_attempt(row)),
            (OperationState::Waiting, None) if self.may_have_row => Some("worker".into()),
            (OperationState::Waiting, None) => {
                let record = self.record()?;
                let limit = record.expires_in().map(|left| format!(" within {}", roughly(left)));
                let recover = format!("recover{}", limit.unwrap_or_default());
                Some(match record.resting_for() {
                    _ if record.may_be_running() => "wait".into(),
                    Some(wait) => format!("back off for {}, then {recover}", roughly(wait)),
                    None => recover,
                })
            }
            _ => None,
        }
    }

    /// What has happened, in a plain sentence.
    pub fn headline(&self) -> &'static str {
        use OperationState::*;
        let is_foreign =
            matches!(self.obstacle(), Some(Obstacle::Mismatch | Obstacle::OtherAccount));
        let outcome = self.stored().filter(|it| it.is_final()).map(|it| it.outcome());
        let was_tried = self.history().iter().any(|it| it.kind() == EventKind::Attempt);
        match (self.state(), outcome) {
            (Unreadable, _) => "It cannot be read, so nothing is done with it.",
            (Applied, _) => "The provider applied it.",
            (Freed, _) => "It had ended, and then its name was freed for a new operation.",
            (NotApplied, None) => "It was not applied, and its name can be used again.",
            (NotApplied, _) => "It was not applied, and never will be.",
            (_, Some(_)) if is_foreign => "Another request or account has used its name.",
            (_, Some(Outcome::Applied)) => "The provider applied it, but the app has yet to hear.",
            (_, Some(_)) => "It was not applied, but the app has yet to hear.",
            _ if self.record.is_err() => "Only the workers' journal can say whether it was sent.",
            (Stuck, _) if self.is_open() || self.is_unaccounted() => {
                "It may have been applied, and nothing more is sent until someone decides."
            }
            _ if self.is_open() => "It may have been applied, and a later try may find out.",
            _ if was_tried => "It has been tried, and has had no effect so far.",
            _ => "It has not been sent yet.",
        }
    }

    /// What a person should do about it. `None` unless it
    /// [needs attention](OperationState::needs_attention).
    pub fn advice(&self) -> Option<&'static str> {
        match self.state() {
            OperationState::Stuck => Some(self.obstacle().map_or(LOOK_IT_UP, advice)),
            OperationState::Unheard => Some("Mend the app's handler. It is then told again."),
            OperationState::Unreadable => Some(
                "Give this process the key that is missing, upgrade it, or restore the data from a backup.",
            ),
            _ => None,
        }
    }
}

const LOOK_IT_UP: &str = "Look for it at the provider, and resolve it with what you find.";

fn advice(obstacle: Obstacle) -> &'static str {
    use Obstacle::*;
    match obstacle {
        Expired | NotRepeatable | StoredFailure | Refused | Unaccounted => LOOK_IT_UP,
        Unnamed => "Look for it at the provider, where there may be two effects, and resolve it.",
        NoPrecondition => {
            "If nothing newer was written, have the app resume it. Else resolve it as applied, noting that it was superseded."
        }
        ContractChanged => "Restore the contract, or look for it at the provider and resolve it.",
        RequestNotStored => {
            "Have the app make the same call again. If it was erased, look for it at the provider and resolve it."
        }
        OwnCredentials => "Have the app make the same call again, with the same credentials.",
        KeyMismatch => "Look for it at the provider, resolve it, and check how keys are made.",
        Paused => "Unpause it, once whoever paused it is done.",
        GaveUp => "Retry it once the provider is back, or look for it there and resolve it.",
        OtherAccount => {
            "Use its own account's secret. If that was only rotated, join the two with `onceward same-account`."
        }
        OtherBase => "Run a worker, or recover, with the base URL that it was made for.",
        SentElsewhere => {
            "Resolve it as applied if the provider's answer is this operation's. Else give each deployment its own scope."
        }
        Mismatch => "Discard it, and queue the request under another name if it is wanted.",
        Invalid => "Mend the contract and retry it, or cancel it.",
    }
}

fn next_attempt(row: &OutboxRow) -> String {
    match row.due_in() {
        _ if row.is_leased() => "running".into(),
        _ if row.waits_behind().is_some() && row.delayed_for().is_none() => "in line".into(),
        wait if wait.is_zero() => "due".into(),
        wait => format!("in {}", roughly(wait)),
    }
}
