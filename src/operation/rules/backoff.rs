//! How long a record rests between passes of recovery.

use std::time::Duration;

use crate::operation::{Generation, Open, Snapshot, Step};

const SHORTEST: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(60 * 60);

/// The longest rest after one more pass. The rest is drawn from its upper half.
pub(crate) fn backoff_ceiling(open: &Open) -> Duration {
    let passes = open.backoff.as_ref().map_or(0, |backoff| backoff.passes);
    (SHORTEST * (2 << passes.min(8))).min(LONGEST)
}

/// Notes that a pass has left the record open. `window` is how much longer it may be sent, and at
/// most half of that is spent resting, so that it gets a last chance.
pub(crate) fn back_off(
    found: Option<&Snapshot>,
    read: Generation,
    rest: impl Fn(&Open) -> Duration,
    window: impl Fn(&Snapshot, &Open) -> Option<Duration>,
) -> Step<()> {
    let found = found.filter(|found| found.record().revision.generation == read);
    // A paused record keeps its revision.
    let open = found.and_then(|found| found.record().open()).filter(|open| !open.paused);
    let Some((found, open)) = found.zip(open) else { return Step::Leave(()) };
    let rest = rest(open).min(window(found, open).map_or(LONGEST, |window| window / 2));
    let entry = found.annotated_open(|open| {
        let backoff = open.backoff.get_or_insert_default();
        backoff.passes = backoff.passes.saturating_add(1);
        backoff.until = found.times.age().saturating_add(rest);
    });
    Step::Write(entry, ())
}
