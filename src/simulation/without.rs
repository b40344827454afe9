//! The journal as it would be without one of our rules.

use std::sync::Arc;

use super::scenario::Rule;
use crate::operation::{Entry, FirstKey, Snapshot, State};

/// What is stored in place of `new`. `None` deletes the record.
pub(super) fn rewrite(rule: Rule, old: Option<&Snapshot>, mut new: Entry) -> Option<Entry> {
    let old = old.map(Snapshot::record);
    let was_rejected = old.is_some_and(|old| matches!(old.state, State::Rejected(_)));
    let record = Arc::make_mut(&mut new.record);
    match (rule, &mut record.state) {
        (Rule::MergedHoldersGetANewId, State::Open(open)) => {
            // A run that joins comes last, just after the holder into which it merged the others.
            let before = old.and_then(|old| old.open()).map_or(&[][..], |open| &open.holders);
            let merged = before.iter().find(|holder| !open.is_held_by(holder.id)).map(|it| it.id);
            if let ([.., into, _], Some(id)) = (&mut open.holders[..], merged)
                && before.iter().all(|holder| holder.id != into.id)
            {
                into.id = id;
            }
        }
        (Rule::PassLeavesAWorkersRecord, State::Open(_)) => record.row = None,
        (Rule::OnlyAClosedRecordEndsARow, State::Closed(_)) => return None,
        (Rule::ClosedIsAStateOfItsOwn, State::Closed(it)) => {
            record.state = State::Rejected(it.clone())
        }
        (Rule::RejectionIsClosedFirst, State::Closed(it)) if was_rejected => {
            record.state = State::Rejected(it.clone());
        }
        (Rule::RecordKnowsItsOwner, _) => record.owner = None,
        (Rule::RecordKeepsItsComparison, _) => record.comparison = None,
        (Rule::FirstKeyOutlivesAPassingRefusal, State::Free { .. }) => {
            record.first_key = record.first_key.spent();
        }
        (Rule::SpentKeyIsRemembered, State::Free { .. }) if record.first_key == FirstKey::Spent => {
            return None;
        }
        _ => {}
    }
    Some(new)
}
