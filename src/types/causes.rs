//! Walking from an error to its root cause.

use std::error::Error;
use std::io;

pub(crate) type Cause = dyn Error + 'static;

/// `error` and its sources. `io::Error::source` skips the error that it wraps, so this looks inside.
pub(crate) fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |&cause| {
        match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(inner) => Some(inner as &Cause),
            None => cause.source(),
        }
    })
}

pub(crate) fn find<E: Error + 'static>(error: &Cause) -> Option<&E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}
