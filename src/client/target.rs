//! From a base URL and a path to the URL that is sent. No error quotes one, for its query's sake.

use std::sync::Arc;

use url::{Position, Url};

use crate::types::invalid::BadRequest;

/// What the `http` crate can hold.
const MAX_URL_LENGTH: usize = 65_534;

#[derive(Clone)]
pub(super) struct Target {
    pub(super) url: Url,
    pub(super) origin: Arc<str>,
}

impl Target {
    pub(super) fn base(text: &str) -> Result<Self, BadRequest> {
        if !is_absolute(text) {
            return Err(BadRequest::new("the base URL must begin with http:// or https://"));
        }
        let base = Self::parse(text, None)?;
        if base.url.query().is_some() {
            return Err(BadRequest::new("the base URL may not have a query"));
        }
        Ok(base)
    }

    pub(super) fn resolve(base: Option<&Self>, path: &str) -> Result<Self, BadRequest> {
        match base {
            _ if is_absolute(path) => Self::parse(path, base),
            Some(_) if has_other_scheme(path) => {
                Err(BadRequest::new("an absolute URL must begin with http:// or https://"))
            }
            Some(base) if path.is_empty() || path.starts_with('?') => {
                Self::parse(&[base.url.as_str(), path].concat(), Some(base))
            }
            Some(base) => {
                // With `/.` before it, a path that begins with `//` is not taken for a host.
                let stem = base.url.path().trim_end_matches('/');
                let path = ["/.", stem, "/", path.strip_prefix('/').unwrap_or(path)].concat();
                Self::parse(&path, Some(base))
            }
            None => Err(BadRequest::new(
                "this client has no base URL, so the URL must begin with http:// or https://",
            )),
        }
    }

    fn parse(text: &str, base: Option<&Self>) -> Result<Self, BadRequest> {
        // The parser would drop tabs and line breaks without a word.
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err(BadRequest::new("the URL holds a line break or other control character"));
        }
        let relative_to = base.filter(|_| text.starts_with('/')).map(|base| &base.url);
        let parsed = Url::options().base_url(relative_to).parse(text);
        let mut url = parsed.map_err(|error| BadRequest::new(format!("bad URL: {error}")))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(BadRequest::new("a URL may not hold a user or password; use basic_auth"));
        }
        url.set_fragment(None);
        check_length(&url)?;
        // Without a user or a default port, this is the origin as the URL standard writes it.
        let origin = &url[..Position::AfterPort];
        let known = base.map(|base| &base.origin).filter(|known| ***known == *origin);
        Ok(Self { origin: known.map_or_else(|| origin.into(), Arc::clone), url })
    }
}

/// Refuses a path that the URL parser would lead somewhere else than it says, as an id of `..` or
/// `7#` would. `is_read` is asked only if it matters.
pub(super) fn check_path(text: &str, is_read: impl FnOnce() -> bool) -> Result<(), BadRequest> {
    const REMEDY: &str = "put ids into a path with param";
    let mut path = text.split(['?', '#']).next().unwrap_or_default().trim_end_matches(' ');
    while let Some(rest) = path.strip_prefix("../").or_else(|| path.strip_prefix("./")) {
        path = rest;
    }
    // In an http URL, the parser reads a backslash as a slash.
    if path.contains(['.', '%']) && path.split(['/', '\\']).any(is_dot_segment) {
        return Err(BadRequest::new(format!("the path has a `.` or `..` segment; {REMEDY}")));
    }
    let is_cut = text.contains('#') || text.ends_with(' ');
    if is_cut && !is_absolute(text) && !is_read() {
        return Err(BadRequest::new(format!(
            "the path has a `#` or ends in a space, and would be cut there; {REMEDY}"
        )));
    }
    Ok(())
}

fn is_dot_segment(segment: &str) -> bool {
    [".", "%2e", "..", ".%2e", "%2e.", "%2e%2e"]
        .iter()
        .any(|dots| segment.eq_ignore_ascii_case(dots))
}

pub(super) fn check_length(url: &Url) -> Result<(), BadRequest> {
    if url.as_str().len() > MAX_URL_LENGTH {
        return Err(BadRequest::new(format!("the URL is longer than {MAX_URL_LENGTH} bytes")));
    }
    Ok(())
}

pub(super) fn is_absolute(text: &str) -> bool {
    let begins = |with: &str| text.get(..with.len()).is_some_and(|s| s.eq_ignore_ascii_case(with));
    begins("http://") || begins("https://")
}

/// A colon alone is no sign: `things:search` is a path.
fn has_other_scheme(text: &str) -> bool {
    !text.starts_with('/') && text.split_once("://").is_some_and(|(s, _)| !s.contains(['/', '?']))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_path_goes_where_it_would_if_written_after_the_base(
            base in "https://api\\.example(/v1|/v1/|//|/a//b|)",
            path in r"[/\\a.@:?# ]{1,8}",
        ) {
            prop_assume!(!path.starts_with('?') && !has_other_scheme(&path));
            let rest = path.strip_prefix('/').unwrap_or(&path);
            let mut expected = Url::parse(&format!("{}/{rest}", base.trim_end_matches('/')))?;
            expected.set_fragment(None);

            let found = Target::resolve(Some(&Target::base(&base)?), &path)?;

            prop_assert_eq!(found.url, expected);
            prop_assert_eq!(&*found.origin, "https://api.example");
        }
    }
}
