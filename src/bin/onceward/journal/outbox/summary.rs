//! A row as the commands show it.

use onceward::{OutboxRow, RowState};
use serde::Serialize;

use crate::journal::summary::{roughly, timestamp};

/// What `--json` prints. It holds neither the request nor its context.
#[derive(Debug, Serialize)]
pub struct RowSummary<'a> {
    id: i64,
    name: &'a str,
    origin: &'a str,
    scope: Option<&'a str>,
    route: Option<&'a str>,
    state: RowState,
    reason: Option<&'a str>,
    queued_at: String,
    age_seconds: u64,
    due_in_seconds: u64,
    expires_in_seconds: Option<u64>,
    leased: bool,
    turns: u32,
}

impl<'a> RowSummary<'a> {
    pub fn of(row: &'a OutboxRow) -> Self {
        Self {
            id: row.id(),
            name: row.name(),
            origin: row.origin(),
            scope: row.scope(),
            route: row.route(),
            state: row.state(),
            reason: row.reason(),
            queued_at: timestamp(row.queued_at()),
            age_seconds: row.age().as_secs(),
            due_in_seconds: row.due_in().as_secs(),
            expires_in_seconds: row.expires_in().map(|left| left.as_secs()),
            leased: row.is_leased(),
            turns: row.attempts(),
        }
    }
}

pub fn next_turn(row: &OutboxRow) -> String {
    match row.due_in() {
        _ if row.is_leased() => "leased".to_owned(),
        wait if wait.is_zero() => "due".to_owned(),
        wait => format!("in {}", roughly(wait)),
    }
}
