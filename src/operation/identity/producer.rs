//! Who queued a request, and so which clients may send it.

use std::sync::Arc;

use crate::Mode;
use crate::types::digest::Tag;

/// The client that queued a job. A job from SQL or in format 1 has none of these.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) base: Option<Tag>,
    pub(crate) mode: Option<Mode>,
    pub(crate) account: Option<Arc<str>>,
}

/// It decides which of its worker's default headers a job gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// It has every header that selects an account.
    Rust,
    /// From Rust, with those that its contract declared.
    Format1,
    /// It has had no client but its worker's.
    Sql,
}

/// Why a worker may not send a job. Each side is a base, a mode and an account, either as a
/// [`Producer`] has them or as the outbox's column spells them.
pub(crate) fn objection<B: PartialEq, M: PartialEq, A: PartialEq>(
    (base, mode, account): (&Option<B>, &Option<M>, &Option<A>),
    (own_base, own_mode, own_account): (&Option<B>, &Option<M>, &Option<A>),
) -> Option<&'static str> {
    if base.is_some() && base != own_base {
        Some("it is for another base URL")
    } else if mode.is_some() && own_mode.is_some() && mode != own_mode {
        Some("one is in test mode and the other live")
    } else if account.is_some() && account != own_account {
        Some("it is for another account")
    } else {
        None
    }
}
