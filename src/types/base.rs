//! The path of a base URL. It may be a credential, as a chat webhook's is, so it is never stored
//! or shown.

use std::borrow::Cow;
use std::sync::Arc;

use super::digest::{Hasher, Tag};

/// Stands in a stored or shown path for the base URL's part.
const HIDDEN: &str = "/...";

pub(crate) struct Base {
    /// Without a slash at its end.
    path: String,
    pub(crate) tag: Tag,
    /// Whether it is more than a version, such as `/api/v2`.
    may_be_secret: bool,
}

impl Default for Base {
    fn default() -> Self {
        Self::of("")
    }
}

impl Base {
    pub(crate) fn of(path: &str) -> Self {
        let path = path.trim_end_matches('/');
        Self {
            tag: Hasher::default().field("onceward base").field(path).tag(),
            may_be_secret: !path.split('/').all(is_generic),
            path: path.to_owned(),
        }
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        below(path, &self.path).is_some()
    }

    pub(crate) fn hide<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let rest = self.may_be_secret.then(|| below(path, &self.path)).flatten();
        rest.map_or(path.into(), |rest| [HIDDEN, rest].concat().into())
    }

    /// Undoes [`hide`](Self::hide).
    pub(crate) fn restore<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let rest = self.may_be_secret.then(|| below(path, HIDDEN)).flatten();
        rest.map_or(path.into(), |rest| [&self.path, rest].concat().into())
    }

    /// For a method and a path, such as `POST /v1/charges`.
    pub(crate) fn hide_in_route(&self, route: Arc<str>) -> Arc<str> {
        let split = self.may_be_secret.then(|| route.split_once(' ')).flatten();
        split.map(|(method, path)| format!("{method} {}", self.hide(path)).into()).unwrap_or(route)
    }
}

fn below<'a>(path: &'a str, base: &str) -> Option<&'a str> {
    path.strip_prefix(base).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `api`, `v2`, `v1beta1`, `2.0` or `2010-04-01`.
fn is_generic(segment: &str) -> bool {
    let number = segment.strip_prefix('v').unwrap_or(segment);
    let number = number.trim_end_matches("beta1").trim_end_matches("beta");
    let mut parts = number.split(['.', '-']);
    let is_short = |part: &str| part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    matches!(segment, "api" | "rest") || (number.len() <= 10 && parts.all(is_short))
}
