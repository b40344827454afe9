//! `onceward outbox retry`, `cancel` and `resolve`. None of them sends anything.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use onceward::{OutboxRow, Outcome, Revision};
use serde_json::json;

use super::Named;
use crate::journal::finding::FindingArgs;
use crate::journal::summary::roughly;

/// Skip the wait between attempts, and let a worker try again what it had given up
#[derive(Debug, clap::Args)]
pub struct Retry {
    #[command(flatten)]
    named: Named,
}

/// Stop a row, unless it has been or may have been applied
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 1 if nothing was stopped.")]
pub struct Cancel {
    #[command(flatten)]
    named: Named,
}

/// Record what you found out about a row that is stuck
#[derive(Debug, clap::Args)]
pub struct Resolve {
    #[command(flatten)]
    named: Named,

    /// The revision that `show` printed before you looked. Leave it out only if there was none
    #[arg(long)]
    revision: Option<Revision>,

    #[command(flatten)]
    finding: FindingArgs,
}

impl Retry {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (row, admin) = self.named.one_operation().await?;
        row.retry(&admin).await?;
        let text = match (row.waits_behind(), row.delayed_for()) {
            (Some(head), _) => format!("still waits behind {head}"),
            (_, Some(wait)) => format!("is still delayed, for {}", roughly(wait)),
            _ => "is due now".into(),
        };
        report(&self.named, &row, None, format_args!("{} {text}.", row.name()))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (row, admin) = self.named.one_operation().await?;
        let outcome = row.cancel(&admin).await?;
        let (words, code) = match outcome {
            Outcome::NotApplied => ("was not applied, and never will be", ExitCode::SUCCESS),
            Outcome::Applied => ("has been applied; nothing was stopped", ExitCode::FAILURE),
            Outcome::Unknown => ("may have been applied; nothing was stopped", ExitCode::FAILURE),
        };
        report(&self.named, &row, Some(outcome), format_args!("{} {words}.", row.name()))?;
        Ok(code)
    }
}

impl Resolve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let finding = self.finding.load()?;
        let (row, admin) = self.named.one_operation().await?;
        row.resolve(&admin, self.revision, finding).await?;
        let (name, outcome, note) = (row.name(), self.finding.outcome(), &self.finding.note);
        let text = format!("Resolved {name} as {outcome}: {note}");
        report(&self.named, &row, Some(outcome), text)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn report(
    named: &Named,
    row: &OutboxRow,
    outcome: Option<Outcome>,
    text: impl Display,
) -> io::Result<()> {
    let (name, origin, scope) = (row.name(), row.origin(), row.scope());
    let json = json!({ "name": name, "origin": origin, "scope": scope, "outcome": outcome });
    named.journal.report(json, text)
}
