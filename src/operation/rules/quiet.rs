//! The quiet period: how long after its last holder a request may still reach the server.

use std::time::Duration;

use crate::operation::{Entry, Open, Record, Revision, Snapshot, Times};

/// The age at which a holder last wrote.
pub(crate) fn last_worked(open: &Open, times: &Times) -> Duration {
    open.last_worked.unwrap_or(times.updated.since(times.created))
}

/// How much longer one of the record's requests may still arrive. `at_least` is the quiet period
/// of whoever asks.
pub(crate) fn time_until_quiet(open: &Open, times: &Times, at_least: Duration) -> Duration {
    let ended = open.running_until().max(last_worked(open, times));
    ended.saturating_add(open.quiet_period().max(at_least)).saturating_sub(times.age())
}

/// How much longer a late copy of a settled record's request could undo a later write.
pub(crate) fn strays_for(found: &Snapshot) -> Duration {
    let at_settling = found.record().settled().and_then(|settled| settled.strays_for);
    at_settling.unwrap_or_default().saturating_sub(found.times.idle())
}

/// The revision that a person is shown. It changes once no request can arrive any more, since
/// what they found before then may have stopped being true.
pub(crate) fn shown_revision(record: &Record, times: &Times) -> Revision {
    match record.open() {
        Some(open) if !time_until_quiet(open, times, Duration::ZERO).is_zero() => {
            record.revision.provisional()
        }
        _ => record.revision,
    }
}

impl Snapshot {
    /// The next revision of an open record, from a holder. The quiet period starts again.
    pub(super) fn worked_on(&self, change: impl FnOnce(&mut Open)) -> Entry {
        self.entry.revised(|record| {
            if let Some(open) = record.open_mut() {
                open.last_worked = None;
                change(open);
            }
        })
    }

    /// The next revision, from someone who sends nothing. The quiet period runs on.
    pub(super) fn annotated(&self, change: impl FnOnce(&mut Record)) -> Entry {
        self.entry.revised(|record| {
            if let Some(open) = record.open_mut() {
                open.last_worked = Some(last_worked(open, &self.times));
            }
            change(record);
        })
    }

    /// As [`annotated`](Self::annotated), for a change to an open record.
    pub(super) fn annotated_open(&self, change: impl FnOnce(&mut Open)) -> Entry {
        self.annotated(|record| record.open_mut().map_or((), change))
    }
}
