//! What acknowledging an outcome records: a row of `onceward_outcomes`, and a mark that it was heard.

use std::borrow::Cow;
use std::time::Duration;

use serde::Serialize;

use super::row::escape;
use super::table::{RowId, millis};
use crate::operation::RecordId;
use crate::types::outcome::Outcome;

/// A longer answer is left out of the table.
pub(crate) const MAX_BODY: usize = 256 << 10;

/// One telling of an outcome.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Hearing {
    /// A digest of the name and the context.
    pub(crate) mark: String,
    /// Of the journal's record. Zero without one.
    pub(crate) generation: i64,
    pub(crate) job: RowId,
    /// The highest id in the table, at least of the rows that a worker can have had by then.
    pub(crate) newest_job: RowId,
    pub(crate) outcome: Outcome,
}

/// What the table remembers of the last hearing under one mark.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) generation: i64,
    pub(crate) newest_job: RowId,
    pub(crate) ended: bool,
}

#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) hearing: Hearing,
    /// The parameter of the acknowledging statement.
    pub(crate) text: String,
}

/// The columns of `onceward_outcomes` that are cleared in the end.
#[derive(Default)]
pub(crate) struct Details<'a> {
    pub(crate) context: Option<&'a str>,
    pub(crate) body: Option<String>,
    pub(crate) error: Option<String>,
}

impl Hearing {
    pub(crate) fn mark(name: &RecordId, context: Option<&str>) -> String {
        let mut hasher = name.hasher("onceward outcome");
        hasher.field([u8::from(context.is_some())]).field(context.unwrap_or_default());
        hex::encode(&hasher.finish().0[..16])
    }

    /// The rule of both databases' acknowledging statements. An ending follows an `Unknown`. Else
    /// only a name that was freed is news: it has another record, and a row that was queued since.
    pub(crate) fn is_news(&self, last: Option<Mark>) -> bool {
        last.is_none_or(|last| {
            (self.outcome != Outcome::Unknown && !last.ended)
                || (self.generation != last.generation && self.job > last.newest_job)
        })
    }

    /// Without `holds_unicode`, text is percent-encoded, which any database can hold.
    pub(crate) fn receipt(
        self,
        name: &RecordId,
        status: Option<u16>,
        (details, keep): (Details<'_>, Duration),
        holds_unicode: bool,
    ) -> Receipt {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            hearing: &'a Hearing,
            origin: Option<Cow<'a, str>>,
            scope: Option<Cow<'a, str>>,
            name: Option<Cow<'a, str>>,
            context: Option<Cow<'a, str>>,
            status: Option<u16>,
            body: Option<Cow<'a, str>>,
            error: Option<Cow<'a, str>>,
            keep_ms: i64,
        }
        let [origin, scope, name, context, body, error] = [
            Some(&*name.origin),
            name.scope(),
            Some(&*name.name),
            details.context,
            details.body.as_deref(),
            details.error.as_deref(),
        ]
        .map(|text| Some(as_column(text?, holds_unicode)));
        let keep_ms = millis(keep);
        let fields =
            Fields { hearing: &self, origin, scope, name, context, status, body, error, keep_ms };
        Receipt { text: serde_json::to_string(&fields).unwrap_or_default(), hearing: self }
    }
}

/// As `onceward_outcomes` holds it. PostgreSQL's text has no NUL.
pub(crate) fn as_column(text: &str, holds_unicode: bool) -> Cow<'_, str> {
    match text {
        _ if !holds_unicode && !text.is_ascii() => escape(text),
        _ if text.contains('\0') => {
            text.replace('\0', if holds_unicode { "\u{fffd}" } else { "?" }).into()
        }
        _ => text.into(),
    }
}
