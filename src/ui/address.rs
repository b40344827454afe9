//! Where a visitor is. All of it is in the query, so links work under any path.

use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use url::Url;

use super::layout::Problem;
use crate::{Action, Filter, OperationInfo};

/// The value of `state` that stands for stuck, unheard and unreadable.
pub(super) const ATTENTION: &str = "attention";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum View {
    #[default]
    Overview,
    List,
    Operation,
    Many,
}

/// A text that is empty sets no condition, as a form sends it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Address {
    pub(super) view: View,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) origin: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) scope: String,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) no_scope: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) name: String,
    /// Tells apart rows that have one name.
    pub(super) row: Option<i64>,
    pub(super) after: Option<String>,
    /// What is to be done to many, or has just been done to one.
    pub(super) action: Option<Action>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) resolved: bool,
}

impl Address {
    pub(super) fn list(state: impl ToString) -> Self {
        Self { view: View::List, state: state.to_string(), ..Self::default() }
    }

    pub(super) fn within(self, origin: &str, scope: &str) -> Self {
        Self { origin: origin.into(), scope: scope.into(), no_scope: scope.is_empty(), ..self }
    }

    pub(super) fn of(operation: &OperationInfo) -> Self {
        let (name, row) = (operation.name().into(), operation.row().map(|row| row.id()));
        Self { view: View::Operation, name, row, ..Self::default() }
            .within(operation.origin(), operation.scope().unwrap_or_default())
    }

    /// The same conditions, from the start.
    pub(super) fn as_view(&self, view: View, action: Option<Action>) -> Self {
        Self { view, action, after: None, ..self.clone() }
    }

    pub(super) fn filter(&self) -> Result<Filter, Problem> {
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let state = given(&self.state).filter(|state| state != ATTENTION);
        let after = self.after.as_deref().map(str::parse);
        // What is typed into the search box often comes with a space from where it was copied.
        let name = if self.view == View::Operation { &self.name } else { self.name.trim() };
        Ok(Filter {
            state: state.map(|state| state.parse()).transpose().map_err(Problem::bad_request)?,
            needs_attention: self.state == ATTENTION,
            origin: given(self.origin.trim()).map(origin_of),
            scope: given(&self.scope).or(self.no_scope.then(String::new)),
            name_or_key: given(name),
            after: after.transpose().map_err(Problem::bad_request)?,
            ..Filter::default()
        })
    }
}

/// From any URL of the API, or from its host alone.
fn origin_of(text: String) -> String {
    let url = if text.contains("://") { text.clone() } else { format!("https://{text}") };
    Url::parse(&url).map_or(text, |url| url.origin().ascii_serialization())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "?{}", serde_urlencoded::to_string(self).map_err(|_| fmt::Error)?)
    }
}
