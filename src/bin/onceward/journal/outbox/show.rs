//! `onceward outbox show`.

use std::io;
use std::process::ExitCode;

use onceward::{Operation, OutboxRow, Outcome};
use serde::Serialize;

use super::Named;
use super::summary::{RowSummary, next_turn};
use crate::journal::summary::{Summary, last_heard, roughly, timestamp};
use crate::output;

/// Show a row and its record in the journal, with the revision that `resolve` takes
#[derive(Debug, clap::Args)]
pub struct Show {
    #[command(flatten)]
    named: Named,

    /// Also print its context, which may be sensitive
    #[arg(long)]
    context: bool,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    row: RowSummary<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<&'a str>,
    operation: Option<Summary<'a>>,
}

impl Show {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (rows, admin) = self.named.rows().await?;
        for (index, row) in rows.iter().enumerate() {
            let operation = row.operation(&admin).await?;
            let context = row.context().filter(|_| self.context);
            if self.named.journal.json {
                let operation = operation.as_ref().map(Summary::of);
                output::json(&Details { row: RowSummary::of(row), context, operation })?;
            } else {
                output::verbatim(if index == 0 { "" } else { "\n" })?;
                describe(row, context, operation.as_ref())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(row: &OutboxRow, context: Option<&str>, record: Option<&Operation>) -> io::Result<()> {
    let open = record.filter(|record| record.outcome() == Outcome::Unknown);
    let expiry = |left: std::time::Duration| match left.is_zero() {
        true => "expired".to_owned(),
        false => format!("in {}", roughly(left)),
    };
    let fields = [
        ("name", Some(row.name().to_owned())),
        ("scope", row.scope().map(String::from)),
        ("origin", Some(row.origin().to_owned())),
        ("route", row.route().map(String::from)),
        ("context", context.map(String::from)),
        ("id", Some(row.id().to_string())),
        ("queued", Some(timestamp(row.queued_at()))),
        ("expires", row.expires_in().map(expiry)),
        ("turns", Some(row.attempts().to_string())),
        ("next turn", Some(next_turn(row))),
        ("state", Some(row.state().to_string())),
        ("why", row.reason().map(String::from)),
        ("journal", Some(record.map_or("no record".to_owned(), |it| it.outcome().to_string()))),
        ("key", record.and_then(Operation::key).map(String::from)),
        ("last heard", open.map(last_heard)),
        ("request id", record.and_then(Operation::request_id).map(String::from)),
        ("revision", open.map(|open| open.revision().to_string())),
    ];
    let mut present = fields.into_iter().filter_map(|(label, value)| Some((label, value?)));
    present.try_for_each(|(label, value)| output::line(format_args!("{label:<10}  {value}")))
}
