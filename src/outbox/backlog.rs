//! The figures for a dashboard.

use std::time::Duration;

/// How much is queued for one origin, or for one of its scopes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backlog {
    pub(super) origin: String,
    pub(super) scope: Option<String>,
    pub(super) rows: u64,
    pub(super) due: u64,
    pub(super) needs_attention: u64,
    pub(super) lag: Duration,
    pub(super) oldest: Duration,
}

impl Backlog {
    pub(super) fn empty(origin: String, scope: Option<String>) -> Self {
        let (scope, zero) = (scope.filter(|scope| !scope.is_empty()), Duration::ZERO);
        Self { origin, scope, rows: 0, due: 0, needs_attention: 0, lag: zero, oldest: zero }
    }

    /// The scheme, host and port, such as `https://api.stripe.com`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The scope, if it is from [`backlog_by_scope`](crate::Outbox::backlog_by_scope) and has one.
    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }

    /// All its rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The rows whose time has come, that no worker has, and that wait behind no other.
    pub fn due(&self) -> u64 {
        self.due
    }

    /// The rows that a worker left [stuck](crate::OperationState::Stuck),
    /// [unheard](crate::OperationState::Unheard) or [unreadable](crate::OperationState::Unreadable).
    pub fn needs_attention(&self) -> u64 {
        self.needs_attention
    }

    /// How long ago the oldest row first fell due, of those that workers should end by themselves.
    /// It grows when workers are too few, none takes some row, or the provider keeps failing.
    pub fn lag(&self) -> Duration {
        self.lag
    }

    /// How long ago the oldest row was queued.
    pub fn oldest(&self) -> Duration {
        self.oldest
    }
}
