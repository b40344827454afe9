//! Whether to try again, and when. Nothing here does I/O or reads a clock.

mod backoff;
mod budget;
mod decision;
mod policy;
mod retry_after;
#[cfg(test)]
mod tests;

pub(crate) use self::backoff::Backoff;
pub(crate) use self::budget::{Budgets, Success};
pub(crate) use self::decision::{
    Decision, Event, Situation, decide, is_lasting_refusal, learn, may_pass,
};
pub use self::policy::RetryPolicy;
pub(crate) use self::retry_after::retry_after;
