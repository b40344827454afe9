//! Finding a call's outcome inside another library's error.

use std::error::Error as StdError;
use std::sync::atomic::Ordering;

use super::Error;
use crate::Outcome;
use crate::types::causes::find;

impl Outcome {
    /// The outcome of the [`Error`] that `error` is, or has among its sources, as when an SDK has
    /// wrapped it.
    ///
    /// `None` is no proof that nothing happened: an SDK may have failed to parse a success. And a
    /// wrapper hides an error that it turns into text, or that it holds as `#[error(transparent)]`
    /// in place of `#[source]`.
    pub fn of(error: &(dyn StdError + 'static)) -> Option<Self> {
        let found = find::<Error>(error)?;
        (!found.0.is_cause.load(Ordering::Relaxed)).then(|| found.outcome())
    }
}

/// A credentials callback or a body may fail with the error of some other call. If a wrapper then
/// hides the outer error, that call's outcome must not pass for the operation's.
pub(super) fn mark_as_cause(cause: &(dyn StdError + 'static)) {
    if let Some(other_call) = find::<Error>(cause) {
        other_call.0.is_cause.store(true, Ordering::Relaxed);
    }
}
