//! The counts of a pass of recovery.

use crate::{Error, ErrorKind, Operation, Outcome, Response};

/// How many open operations a [`Recovery`](crate::Recovery) met, by what became of them.
#[derive(Debug, Clone, Copy, Default, Eq)]
pub struct Recovered {
    applied: u64,
    not_applied: u64,
    unknown: u64,
    needs_decision: u64,
    skipped: u64,
    unreadable: u64,
    elsewhere: u64,
}

impl Recovered {
    /// Resumed or looked up, and now known to be applied.
    pub fn applied(&self) -> u64 {
        self.applied
    }

    /// Resumed or looked up, and now known not to be.
    pub fn not_applied(&self) -> u64 {
        self.not_applied
    }

    /// Still in doubt: resumed in vain, or backing off after an earlier pass.
    pub fn unknown(&self) -> u64 {
        self.unknown
    }

    /// Not resumed, because of an [`Obstacle`](crate::Obstacle).
    pub fn needs_decision(&self) -> u64 {
        self.needs_decision
    }

    /// Too recent, filtered out, or gone since they were listed.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Damaged records, which are logged and left as they are.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }

    /// Open in the same journal, but under another base URL or in another scope. Some other pass must
    /// take them.
    pub fn elsewhere(&self) -> u64 {
        self.elsewhere
    }

    pub(super) fn add(&mut self, count: Count) {
        *match count {
            Count::Resumed(Outcome::Applied) => &mut self.applied,
            Count::Resumed(Outcome::NotApplied) => &mut self.not_applied,
            Count::Resumed(Outcome::Unknown) | Count::BackingOff => &mut self.unknown,
            Count::NeedsDecision => &mut self.needs_decision,
            Count::Skipped => &mut self.skipped,
            Count::Unreadable => &mut self.unreadable,
            Count::Elsewhere => &mut self.elsewhere,
        } += 1;
    }
}

/// Compares what the pass met, and so leaves out [`elsewhere`](Self::elsewhere). A pass that met
/// nothing equals the default.
impl PartialEq for Recovered {
    fn eq(&self, other: &Self) -> bool {
        let met = |it: &Self| {
            [it.applied, it.not_applied, it.unknown, it.needs_decision, it.skipped, it.unreadable]
        };
        met(self) == met(other)
    }
}

/// What a pass made of one open operation.
#[derive(Debug, Clone, Copy)]
pub(super) enum Count {
    Resumed(Outcome),
    BackingOff,
    NeedsDecision,
    Skipped,
    Unreadable,
    Elsewhere,
}

impl Count {
    pub(super) fn of(listed: &Operation, result: &Result<Response, Error>) -> Self {
        let error = match result {
            Ok(response) => return Self::Resumed(response.outcome),
            Err(error) => error,
        };
        match (error.outcome(), error.kind()) {
            (_, ErrorKind::NotFound) => Self::Skipped,
            (_, ErrorKind::Paused | ErrorKind::CredentialChanged) => Self::NeedsDecision,
            (Outcome::Unknown, _) if listed.obstacle().is_some() => Self::NeedsDecision,
            (outcome, _) => Self::Resumed(outcome),
        }
    }
}
