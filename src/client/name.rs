//! Naming a write from outside the code that makes it.

use std::sync::Arc;

tokio::task_local! {
    static CURRENT: Option<OperationName>;
}

/// A request extension that [names](crate::RequestBuilder::operation) a write sent through the
/// middleware or the tower service. It outranks [`with_operation`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OperationName(pub(super) Arc<str>);

impl OperationName {
    /// A name that [`operation`](crate::RequestBuilder::operation) would not take fails the write, unsent.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(name.as_ref().into())
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(Clone::clone).ok().flatten()
    }
}

/// [Names](crate::RequestBuilder::operation) the write that `future` makes without a name of its
/// own: through an SDK, the middleware, the tower service or a client itself.
///
/// One name is one write, so wrap one call:
///
/// - Reads are unaffected.
/// - The same write again is the same operation, and has no second effect. That holds for an
///   SDK's own retry, even under a new idempotency key, and also for an equal write that was meant
///   as another.
/// - A different write fails unsent, with [`Mismatch`](crate::ErrorKind::Mismatch), unless the
///   first was refused or rejected. Each origin and scope has its own names, so a write to
///   another is an operation there.
///
/// The innermost of several names holds. A task that `future` spawns needs its own.
pub fn with_operation<F: IntoFuture>(
    name: impl AsRef<str>,
    future: F,
) -> impl Future<Output = F::Output> {
    within(Some(OperationName::new(name)), future.into_future())
}

pub(crate) fn within<F: Future>(
    name: Option<OperationName>,
    future: F,
) -> impl Future<Output = F::Output> {
    CURRENT.scope(name, future)
}
