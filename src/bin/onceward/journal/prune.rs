//! `onceward prune`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use onceward::Admin;
use serde_json::json;

use super::operations;
use super::stores::JournalArgs;
use crate::args::UsageError;
use crate::output;

/// Drop the answers and histories of settled operations whose time is up. Names and outcomes stay
#[derive(Debug, clap::Args)]
pub struct Prune {
    #[command(flatten)]
    journal: JournalArgs,

    /// Take all that settled longer ago than this, however long they were to be kept
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,

    /// Accept that a call under one of their names then gets no answer
    #[arg(long, requires = "older_than")]
    yes: bool,
}

impl Prune {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            self.older_than.is_none() || self.yes,
            UsageError::new(
                "--older-than drops answers early, so a rerun would learn only the outcome; add --yes to accept that"
            )
        );
        let admin = Admin::new(self.journal.open().await?);
        let spinner = output::spinner("pruning");
        let pruned = match self.older_than {
            Some(age) => admin.prune_older_than(age).await?,
            None => admin.prune().await?,
        };
        drop(spinner);
        let text = format!("Pruned {}.", operations(pruned));
        self.journal.report(json!({ "pruned": pruned }), text)?;
        Ok(ExitCode::SUCCESS)
    }
}
