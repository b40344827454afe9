//! A call as the user wrote it.

use std::sync::Arc;
use std::time::Duration;

use crate::operation::Fingerprint;
use crate::operation::identity::{OldSpelling, Source};
use crate::types::invalid::BadRequest;
use crate::types::json::Pointer;
use crate::types::request::Request;
use crate::{Mode, RetryPolicy};

const MAX_NAME_LENGTH: usize = 512;

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) request: Request,
    pub(crate) origin: Arc<str>,
    pub(crate) scope: Arc<str>,
    pub(crate) options: Options,
    /// The first mistake in writing it.
    pub(crate) problem: Option<BadRequest>,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) key: Option<Arc<str>>,
    /// The whole path as a template, where parameters were filled into it.
    pub(crate) route: Option<Arc<str>>,
    pub(crate) policy: Option<RetryPolicy>,
    pub(crate) valid_for: Option<Duration>,
    pub(crate) ignored: Vec<Pointer>,
    pub(crate) storage: Option<Storage>,
    pub(crate) remember_refusal: bool,
    /// Whether a successful reply's body is left for the caller to read.
    pub(crate) download: bool,
    pub(crate) old_spelling: OldSpelling,
    /// Whether another library wrote it, which may draw a key for each of its calls.
    pub(crate) from_sdk: bool,
    pub(crate) job: Option<AsJob>,
}

/// What a call that comes from a row brings with it.
#[derive(Clone, Copy)]
pub(crate) struct AsJob {
    pub(super) source: Source,
    pub(super) fingerprint: Fingerprint,
    /// Its producer's.
    pub(super) mode: Option<Mode>,
}

/// What the journal may hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Storage {
    pub(crate) request_body: bool,
    pub(crate) answer: bool,
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), BadRequest> {
    if name.is_empty() || name.len() > MAX_NAME_LENGTH {
        let length = name.len();
        Err(BadRequest::new(format!(
            "{what} must be 1 to {MAX_NAME_LENGTH} bytes long, not {length}"
        )))
    } else if name.contains(char::is_control) {
        Err(BadRequest::new(format!("{what} may not hold a line break or other control character")))
    } else {
        Ok(())
    }
}
