//! An operation as `--json` prints it.

use std::time::Duration;

use onceward::{Event, Operation, OperationInfo};
use serde_json::{Value, json};

use super::time_text::timestamp;

/// It holds no body and no context. A field that does not apply is null.
pub fn operation(it: &OperationInfo) -> Value {
    let (record, row) = (it.record(), it.row());
    let seconds = |time: Option<Duration>| time.map(|time| time.as_secs());
    let expires_in = row.map_or_else(|| record?.expires_in(), |row| row.expires_in());
    json!({
        "name": it.name(),
        "origin": it.origin(),
        "scope": it.scope(),
        "state": it.state(),
        "obstacle": it.obstacle(),
        "reason": it.reason(),
        "revision": it.revision(),
        "key": it.key(),
        "route": it.route(),
        "created_at": timestamp(it.created_at()),
        "age_seconds": it.age().as_secs(),
        "expires_in_seconds": seconds(expires_in),

        "class": record.map(Operation::class),
        "mode": record.and_then(Operation::mode),
        "outcome": record.map(Operation::outcome),
        "closed": record.map(Operation::is_closed),
        "updated_at": record.map(|record| timestamp(record.updated_at())),
        "may_be_running": record.map(Operation::may_be_running),
        "resting_for_seconds": seconds(record.and_then(Operation::resting_for)),
        "last_status": record.and_then(Operation::last_status).map(u16::from),
        "last_fault": record.and_then(Operation::last_fault),
        "request_id": record.and_then(Operation::request_id),
        "answer_status": record.and_then(Operation::response).map(|it| it.status().as_u16()),
        "note": record.and_then(Operation::note),

        "id": row.map(|row| row.id()),
        "due_in_seconds": seconds(row.map(|row| row.due_in())),
        "leased": row.map(|row| row.is_leased()),
        "attempts": row.map(|row| row.attempts()),
        "order_key": row.and_then(|row| row.order_key()),
        "waits_behind": row.and_then(|row| row.waits_behind()),
        "followers": row.map(|row| row.followers()),
    })
}

pub fn event(event: &Event) -> Value {
    json!({
        "at": timestamp(event.at()),
        "kind": event.kind(),
        "status": event.status().map(u16::from),
        "fault": event.fault(),
        "duration_ms": event.duration().map(|took| took.as_millis()),
        "request_id": event.request_id(),
        "found": event.found(),
        "by": event.by(),
        "note": event.note(),
        "dropped_before": event.dropped_before(),
    })
}

/// For a change: which operation it was, and `more`.
pub fn changed(it: &OperationInfo, mut more: Value) -> Value {
    more["name"] = it.name().into();
    more["origin"] = it.origin().into();
    more["scope"] = it.scope().into();
    more
}
