//! `onceward outbox list`.

use std::process::ExitCode;

use onceward::{OutboxRow, RowState};

use super::OutboxArgs;
use super::summary::{RowSummary, next_turn};
use crate::journal::Within;
use crate::journal::summary::roughly;
use crate::output::{self, LongTable};

const HEADINGS: [&str; 7] = ["NAME", "SCOPE", "ORIGIN", "AGE", "NEXT TURN", "STATE", "WHY"];

/// List what is owed, since when, and why it waits, oldest first
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 1 if a row is unreadable, after listing them all.")]
pub struct List {
    #[command(flatten)]
    outbox: OutboxArgs,

    #[command(flatten)]
    within: Within,

    /// Only rows that are stuck, unheard or unreadable
    #[arg(long)]
    needs_attention: bool,

    /// Print JSON, one object on each line
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut rows = self.outbox.rows(None).await?;
        if self.needs_attention {
            rows = rows.needing_attention();
        }
        let (mut table, mut any, mut code) = (LongTable::new(HEADINGS), false, ExitCode::SUCCESS);
        while let Some(row) = rows.next().await {
            let row = row?;
            if !self.within.includes(row.origin(), row.scope()) {
                continue;
            }
            any = true;
            if row.state() == RowState::Unreadable {
                code = ExitCode::FAILURE;
            }
            if self.json {
                output::json(&RowSummary::of(&row))?;
            } else {
                table.push(cells(&row))?;
            }
        }
        table.flush()?;
        if !any && !self.json {
            output::line(if self.needs_attention {
                "No row needs attention."
            } else {
                "Nothing is owed."
            })?;
        }
        Ok(code)
    }
}

fn cells(row: &OutboxRow) -> [String; 7] {
    [
        row.name().to_owned(),
        row.scope().unwrap_or("-").to_owned(),
        row.origin().to_owned(),
        roughly(row.age()),
        next_turn(row),
        row.state().to_string(),
        row.reason().unwrap_or("-").to_owned(),
    ]
}
