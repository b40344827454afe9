//! A call as the user wrote it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::RetryPolicy;
use crate::types::invalid::BadRequest;
use crate::types::json::Pointer;
use crate::types::request::Request;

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
}

/// What the journal may hold.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Storage {
    pub(crate) request_body: bool,
    pub(crate) answer: bool,
}

/// The query and the form as release 0.1 encoded them, where that differs. Its records must
/// still match.
#[derive(Clone, Default)]
pub(crate) struct OldSpelling {
    pub(crate) query: Option<String>,
    pub(crate) form: Option<Bytes>,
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
