//! A server that keeps its contract and no more: it forgets a key the moment that it may.

use std::time::Duration;

use super::scenario::{Execution, Flaw, Kind, RETENTION, Scenario};
use super::trace::Sent;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reply {
    /// 200, naming the card.
    Receipt {
        card: u8,
        replayed: bool,
    },
    Status {
        status: u16,
        replayed: bool,
    },
    KeyMismatch,
}

impl Reply {
    pub(super) fn status(status: u16) -> Self {
        Self::Status { status, replayed: false }
    }

    /// The status, and whether it is marked as a replay.
    pub(super) fn head(self) -> (u16, bool) {
        match self {
            Self::Receipt { replayed, .. } => (200, replayed),
            Self::Status { status, replayed } => (status, replayed),
            Self::KeyMismatch => (400, false),
        }
    }

    pub(super) fn replay(self) -> Self {
        match self {
            Self::Receipt { card, .. } => Self::Receipt { card, replayed: true },
            Self::Status { status, .. } => Self::Status { status, replayed: true },
            Self::KeyMismatch => self,
        }
    }
}

struct KeyEntry {
    request: Sent,
    expires: Duration,
    /// `None` while its request is running.
    reply: Option<Reply>,
}

#[derive(Default)]
pub(super) struct Server {
    ledger: Vec<KeyEntry>,
    executed: usize,
    pub(super) effects: Vec<Sent>,
}

impl Server {
    /// Takes the request's key, or gives the reply for a key that is already taken.
    pub(super) fn begin(
        &mut self,
        sent: Sent,
        now: Duration,
        scenario: &Scenario,
    ) -> Option<Reply> {
        if sent.key.is_none() || scenario.flaw == Some(Flaw::ServerIgnoresKeys) {
            return None;
        }
        let retention = match scenario.flaw {
            Some(Flaw::ServerForgetsKeysEarly) => RETENTION / 2,
            _ => RETENTION,
        };
        self.ledger.retain(|entry| entry.expires > now);
        let Some(entry) = self.entry(sent, scenario) else {
            self.ledger.push(KeyEntry { request: sent, expires: now + retention, reply: None });
            return None;
        };
        // An own key can be older than its record, and so can one that a lost journal has sent. The
        // promises assume that a failure stored under it does not lapse while a newer record is open.
        let may_be_older = scenario.has_own_key()
            || scenario.loss.is_some()
            || !scenario.all_agree(|it| it.journal);
        if matches!(entry.reply, Some(Reply::Status { status: 400..500, .. }))
            && may_be_older
            && scenario.flaw != Some(Flaw::OwnKeyOutlivesItsStoredFailure)
        {
            entry.expires = now + retention;
        }
        Some(match entry.reply {
            _ if entry.request.card != sent.card => Reply::KeyMismatch,
            None => Reply::status(409),
            Some(reply) if scenario.marks_replays => reply.replay(),
            Some(reply) => reply,
        })
    }

    /// Executes a request that has begun.
    pub(super) fn finish(&mut self, sent: Sent, scenario: &Scenario) -> Reply {
        let reply = self.execute(sent, scenario);
        if let Some(entry) = self.entry(sent, scenario) {
            entry.reply = Some(reply);
        }
        reply
    }

    fn entry(&mut self, sent: Sent, scenario: &Scenario) -> Option<&mut KeyEntry> {
        self.ledger.iter_mut().find(|KeyEntry { request, .. }| {
            (request.account, request.key) == (sent.account, sent.key)
                && (request.credential == sent.credential || !scenario.auth.is_bound())
        })
    }

    fn execute(&mut self, sent: Sent, scenario: &Scenario) -> Reply {
        let receipt = Reply::Receipt { card: sent.card, replayed: false };
        let is_same = |it: &&Sent| (it.account, it.operation) == (sent.account, sent.operation);
        let last = self.effects.iter().rfind(is_same);
        match (scenario.kind, last) {
            (Kind::PutIfMatch, Some(_)) => return Reply::status(412),
            (Kind::Delete, Some(_)) => return Reply::status(404),
            (Kind::Put, Some(last)) if last.card == sent.card => return receipt,
            _ => {}
        }
        let execution = scenario.executions.get(self.executed).unwrap_or(&Execution::Succeeds);
        self.executed += 1;
        let (reply, acts) = match execution {
            Execution::Succeeds => {
                (receipt, scenario.flaw != Some(Flaw::ServerConfirmsWithoutActing))
            }
            Execution::Declined => (Reply::status(402), false),
            Execution::Invalid => {
                (Reply::status(400), scenario.flaw == Some(Flaw::ServerActsAndRefuses))
            }
            Execution::CrashesBeforeEffect => (Reply::status(500), false),
            Execution::CrashesAfterEffect => (Reply::status(500), true),
        };
        if acts && scenario.kind != Kind::Get {
            self.effects.push(sent);
        }
        reply
    }
}
