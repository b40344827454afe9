//! A path with placeholders, such as `/customers/{id}`.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::target::{Target, check_length, check_path, is_absolute};
use crate::types::invalid::BadRequest;

/// All but the characters that RFC 3986 leaves unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Template {
    /// What was written, up to its query.
    path: String,
    /// Each name with its escaped value.
    values: Vec<(String, String)>,
}

impl Template {
    /// `None` if the path has no placeholder.
    pub(super) fn of(written: &str) -> Option<Self> {
        let path = written.split(['?', '#']).next().filter(|path| path.contains('{'))?;
        // No value may choose the host.
        let authority = is_absolute(path).then(|| path.split(['/', '\\']).nth(2)).flatten();
        let in_path = authority.is_none_or(|authority| !authority.contains('{'));
        in_path.then(|| Self { path: path.to_owned(), values: Vec::new() })
    }

    /// No error quotes the value, which may be a customer's.
    pub(super) fn set(this: Option<&mut Self>, name: &str, value: &str) -> Result<(), BadRequest> {
        let Some(this) = this.filter(|this| this.path.contains(&format!("{{{name}}}"))) else {
            return Err(BadRequest::new(format!("the path has no placeholder named {name:?}")));
        };
        if matches!(value, "" | "." | "..") {
            return Err(BadRequest::new(format!(
                "the value of {name:?} is empty, `.` or `..`, which no path can hold as a segment"
            )));
        }
        this.values.retain(|(earlier, _)| earlier != name);
        this.values.push((name.to_owned(), utf8_percent_encode(value, ESCAPED).to_string()));
        Ok(())
    }

    /// Fills the path of `url`, and gives the whole path as a template. Without any value, the
    /// braces are part of the path.
    pub(super) fn fill(
        &self,
        base: Option<&Target>,
        url: &mut Url,
    ) -> Result<Option<Arc<str>>, BadRequest> {
        if self.values.is_empty() {
            return Ok(None);
        }
        let mut pieces = self.path.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
            let value = self.values.iter().find(|(given, _)| given == name);
            let unfilled = || BadRequest::new(format!("no param fills the placeholder {name:?}"));
            filled.extend([&value.ok_or_else(unfilled)?.1, rest]);
        }
        check_path(&filled, || false)?;
        let template = url.path().replace("%7B", "{").replace("%7D", "}");
        url.set_path(Target::resolve(base, &filled)?.url.path());
        check_length(url)?;
        Ok(Some(template.into()))
    }
}
