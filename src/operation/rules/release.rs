//! How a holder ends: it settles the record, or it releases its claim.

use crate::operation::{
    Closure, Generation, HolderId, LastHeard, Lenient, Open, Snapshot, State, Step, Stuck,
};
use crate::types::response::Answer;

/// The server's last word on a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settlement {
    Applied,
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
        Settlement::Applied => State::Applied(settled),
        Settlement::Rejected => State::Rejected(settled),
        Settlement::RejectedForGood => State::Closed(settled.closed_as(Closure::Rejected)),
    });
    Step::Write(settled, ())
}

/// A run that ends without settling.
#[derive(Clone)]
pub(crate) struct Release {
    pub(crate) holder: HolderId,
    /// `None` if its claim was never acknowledged.
    pub(crate) claimed: Option<Generation>,
    /// Whether one of the run's own attempts may have had an effect.
    pub(crate) in_doubt: bool,
    pub(crate) last_heard: Option<LastHeard>,
    pub(crate) stuck: Option<Stuck>,
    /// A refusal with which to close the record, where it would otherwise be deleted.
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
            last_heard: None,
            stuck: None,
            refusal: None,
            is_resuming: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Released {
    /// It was the last holder, and the record is deleted or closed. Only this proves that nothing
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
            Some(record.revision.generation) == run.claimed && !record.is_open()
        });
        return Step::Leave(if settled { Released::Settled } else { Released::Unproven });
    };
    if !run.in_doubt && open.holders.len() == 1 {
        let Some(refusal) = &run.refusal else {
            let is_owed = open.queued && run.is_resuming;
            return Step::Delete(if is_owed { Released::Unproven } else { Released::Last });
        };
        let answer = may_store_answer(found, open).then(|| refusal.clone());
        let closed =
            found.entry.settled(answer, |it| State::Closed(it.closed_as(Closure::Refused)));
        return Step::Write(closed, Released::Last);
    }
    let entry = found.worked_on(|open| {
        open.holders.retain(|holder| run.in_doubt || holder.id != run.holder);
        // It sends no more, as of the time that the store gives this write.
        for holder in open.holders.iter_mut().filter(|holder| holder.id == run.holder) {
            holder.until = std::time::Duration::ZERO;
        }
        open.last_heard = run.last_heard.clone().or(open.last_heard.take());
        open.stuck = run.stuck.map(Lenient::Known).or(open.stuck.take());
    });
    Step::Write(entry, Released::Unproven)
}

/// The open record that has this holder. A holder is in one generation only.
pub(super) fn held(found: Option<&Snapshot>, holder: HolderId) -> Option<(&Snapshot, &Open)> {
    let found = found?;
    Some((found, found.record().open().filter(|open| open.is_held_by(holder))?))
}

fn may_store_answer(found: &Snapshot, open: &Open) -> bool {
    open.store_answer && found.record().named
}
