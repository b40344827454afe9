//! `onceward resolve`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use onceward::header::CONTENT_TYPE;
use onceward::{Finding, Outcome, Revision, StatusCode};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{JournalArgs, Within};
use crate::args::UsageError;

/// Record what you found out about an open operation
#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("finding").required(true).args(["applied", "not_applied"])))]
pub struct Resolve {
    #[command(flatten)]
    journal: JournalArgs,

    #[command(flatten)]
    within: Within,

    /// The revision that `show` printed before you looked. If it has changed, nothing is recorded
    #[arg(long)]
    revision: Revision,

    /// The effect happened
    #[arg(long)]
    applied: bool,

    /// The effect did not happen. The record is deleted, and the same call will be sent anew
    #[arg(long)]
    not_applied: bool,

    /// Who looked, and what they saw
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    note: String,

    /// A file with the body that the same call is to get from now on
    #[arg(long, value_name = "FILE", conflicts_with = "not_applied")]
    answer: Option<PathBuf>,

    /// The status of that answer
    #[arg(long, value_name = "CODE", default_value = "200", requires = "answer")]
    status: StatusCode,

    /// The operation's name, or its idempotency key
    name: String,
}

impl Resolve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let finding = self.finding().map_err(|error| UsageError::new(format_args!("{error:#}")))?;
        let admin = self.journal.admin().await?;
        let found = self.within.find(&admin, &self.name).await?;
        // A revision belongs to one record, so it also tells namesakes apart.
        let read = found.iter().find(|operation| operation.revision() == self.revision);
        let operation = read.context(
            "that is not its revision: it has changed since it was read. Run `show`, and look again",
        )?;
        admin.resolve(operation, self.revision, finding).await?;

        let (name, note) = (operation.name(), &self.note);
        let outcome = if self.applied { Outcome::Applied } else { Outcome::NotApplied };
        self.journal.report(
            json!({
                "name": name,
                "origin": operation.origin(),
                "scope": operation.scope(),
                "key": operation.key(),
                "outcome": outcome,
                "note": note,
            }),
            format_args!("Resolved {name} as {outcome}: {note}"),
        )?;
        Ok(ExitCode::SUCCESS)
    }

    fn finding(&self) -> anyhow::Result<Finding> {
        let Some(path) = &self.answer else {
            let finding = if self.applied { Finding::applied } else { Finding::not_applied };
            return Ok(finding(&self.note));
        };
        let body = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut answer = http::Response::builder().status(self.status);
        if serde_json::from_slice::<IgnoredAny>(&body).is_ok() {
            answer = answer.header(CONTENT_TYPE, "application/json");
        }
        Ok(Finding::applied_with(&self.note, answer.body(body)?))
    }
}
