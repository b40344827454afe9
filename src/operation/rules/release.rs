//! How a holder ends: it settles the record, or it releases its claim.

use std::time::Duration;

use super::quiet::time_until_quiet;
use crate::operation::{
    Closure, Entry, Event, FirstKey, Generation, HolderId, LastHeard, Open, Record, Replay,
    Settled, Snapshot, State, Step, Stuck,
};
use crate::types::response::Answer;
use crate::{Class, Verdict};

/// The server's last word on a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settlement {
    Applied,
    /// After an attempt whose request may still be on its way.
    AppliedAfterDoubt,
    Rejected,
    RejectedForGood,
}

/// Records it, for the generation that the run claimed. The first settle wins.
pub(crate) fn settle(
    found: Option<&Snapshot>,
    claimed: Generation,
    settlement: Settlement,
    answer: impl FnOnce() -> Option<Answer>,
) -> Step<()> {
    let found = found.filter(|found| found.record().revision.generation == claimed);
    let Some((found, open)) = found.and_then(|it| Some((it, it.record().open()?))) else {
        return Step::Leave(());
    };
    let answer = may_store_answer(found, open).then(answer).flatten();
    let settled = found.entry.settled(answer, |settled| match settlement {
        Settlement::Applied if open.holders.len() == 1 => State::Applied(settled),
        Settlement::Applied | Settlement::AppliedAfterDoubt => {
            State::Applied(with_strays(settled, found, open))
        }
        Settlement::Rejected => State::Rejected(settled),
        Settlement::RejectedForGood => State::Closed(settled.closed_as(Closure::Rejected)),
    });
    Step::Write(settled, ())
}

/// Notes for how long a late copy of a PUT or DELETE may still land. A key would stop it.
pub(super) fn with_strays(settled: Settled, found: &Snapshot, open: &Open) -> Settled {
    let wait = time_until_quiet(open, &found.times, Duration::ZERO).max(open.quiet_period());
    Settled { strays_for: (found.record().class == Class::Idempotent).then_some(wait), ..settled }
}

/// For a holder whose first send was answered as a repeat. If the key is derived and no other
/// holder can have sent it, another journal has. Says whether that is so.
pub(crate) fn sent_elsewhere(
    found: Option<&Snapshot>,
    holder: HolderId,
    verdict: Verdict,
    replay: impl FnOnce() -> Option<Replay>,
) -> Step<bool> {
    let is_alone = |&(found, open): &(&Snapshot, &Open)| {
        // A holder that has left may have been the first to get this failure.
        let may_be_ours = open.spent_key && verdict != Verdict::Applied;
        open.holders.len() == 1
            && !may_be_ours
            && matches!(found.record().first_key, FirstKey::InUse(_))
    };
    let Some((found, _)) = held(found, holder).filter(is_alone) else { return Step::Leave(false) };
    let entry = found.worked_on(|open| {
        open.holders[0].until = Duration::ZERO;
        open.stuck = Some(Stuck::SentElsewhere);
        open.replay = open.store_answer.then(replay).flatten().map(Box::new);
    });
    Step::Write(entry, true)
}

/// A run that ends without settling.
#[derive(Clone)]
pub(crate) struct Release {
    pub(crate) holder: HolderId,
    /// `None` if its claim was never acknowledged.
    pub(crate) claimed: Option<Generation>,
    /// Whether one of the run's own attempts may have had an effect.
    pub(crate) in_doubt: bool,
    /// Whether the server may have stored a refusal under the key.
    pub(crate) spent_key: bool,
    pub(crate) attempts: Vec<Event>,
    pub(crate) stuck: Option<Stuck>,
    /// A refusal with which to close the record, where its name would otherwise be free.
    pub(crate) refusal: Option<Answer>,
    /// Whether the run only took up a stored request, which a worker may be about to send anew.
    pub(crate) is_resuming: bool,
}

impl Release {
    /// For a run that has sent nothing.
    pub(crate) fn unsent(holder: HolderId, claimed: Option<Generation>) -> Self {
        Self {
            holder,
            claimed,
            in_doubt: false,
            spent_key: false,
            attempts: Vec::new(),
            stuck: None,
            refusal: None,
            is_resuming: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Released {
    /// It was the last holder, and the name is free or closed. Only this proves that nothing
    /// happened.
    Last,
    /// Another run has settled this operation.
    Settled,
    Unproven,
}

/// Removes the holder of a run that did nothing. That of a run in doubt stays for good.
pub(crate) fn release(found: Option<&Snapshot>, run: &Release) -> Step<Released> {
    let Some((found, open)) = held(found, run.holder) else {
        let settled = found.map(Snapshot::record).is_some_and(|record| {
            Some(record.revision.generation) == run.claimed && record.settled().is_some()
        });
        return Step::Leave(if settled { Released::Settled } else { Released::Unproven });
    };
    let record = found.record();
    let step = match &run.refusal {
        _ if run.in_doubt || open.holders.len() > 1 => {
            Step::Write(without_holder(found, run), Released::Unproven)
        }
        Some(refusal) => {
            let answer = may_store_answer(found, open).then(|| refusal.clone());
            let closed = |it: Settled| State::Closed(it.closed_as(Closure::Refused));
            Step::Write(found.entry.settled(answer, closed), Released::Last)
        }
        None => {
            let is_owed = record.is_queued() && run.is_resuming;
            let released = if is_owed { Released::Unproven } else { Released::Last };
            match is_worth_a_mark(record) {
                true => Step::Write(vacated(found, run.spent_key || open.spent_key), released),
                false => Step::Delete(released),
            }
        }
    };
    step.noting(run.attempts.iter().cloned())
}

fn without_holder(found: &Snapshot, run: &Release) -> Entry {
    found.worked_on(|open| {
        open.holders.retain(|holder| run.in_doubt || holder.id != run.holder);
        // It sends no more, as of the time that the store gives this write.
        for holder in open.holders.iter_mut().filter(|holder| holder.id == run.holder) {
            holder.until = Duration::ZERO;
        }
        open.last_heard = run.attempts.last().map(LastHeard::of).or(open.last_heard.take());
        open.spent_key |= run.spent_key;
        let lasting = open.stuck.filter(|stuck| stuck.forbids_repeats());
        open.stuck = lasting.or(run.stuck).or(open.stuck);
    })
}

/// Whether the next record of this name needs anything of this one.
pub(super) fn is_worth_a_mark(record: &Record) -> bool {
    record.first_key != FirstKey::Unused
        || record.is_paused()
        || record.is_queued()
        || !record.history.is_empty()
}

/// The record once its name is free again. If it was erased while a row waits for it, it is
/// closed, or a worker would send and store it anew.
pub(super) fn vacated(found: &Snapshot, spent_key: bool) -> Entry {
    let record = found.record();
    if record.is_erased() && record.is_queued() && record.is_open() {
        return found.entry.settled(None, |it| State::Closed(it.closed_as(Closure::Cancelled)));
    }
    let free = found.entry.settled(None, |_| State::Free { paused: record.is_paused() });
    free.with(|record| {
        record.contested = false;
        if spent_key {
            record.first_key = record.first_key.spent();
        }
    })
}

/// The open record that has this holder. A holder is in one generation only.
pub(super) fn held(found: Option<&Snapshot>, holder: HolderId) -> Option<(&Snapshot, &Open)> {
    let found = found?;
    Some((found, found.record().open().filter(|open| open.is_held_by(holder))?))
}

fn may_store_answer(found: &Snapshot, open: &Open) -> bool {
    open.store_answer && found.record().named
}
