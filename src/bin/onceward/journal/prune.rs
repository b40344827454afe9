//! `onceward prune`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use super::{JournalArgs, summary};
use crate::args::UsageError;
use crate::output;

/// Delete the settled operations whose time is up. Open ones always stay
#[derive(Debug, clap::Args)]
pub struct Prune {
    #[command(flatten)]
    journal: JournalArgs,

    /// Delete all that settled longer ago than this, however long they were to be kept
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,

    /// Accept that a call under one of their names will then be applied again
    #[arg(long, requires = "older_than")]
    yes: bool,
}

impl Prune {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            self.older_than.is_none() || self.yes,
            UsageError::new(
                "--older-than frees names early, so a rerun or a redelivery would be applied again; add --yes to accept that"
            )
        );
        let admin = self.journal.admin().await?;
        let spinner = output::spinner("pruning");
        let pruned = match self.older_than {
            Some(age) => admin.prune_older_than(age).await?,
            None => admin.prune().await?,
        };
        drop(spinner);
        let text = format!("Pruned {}.", summary::operations(pruned));
        self.journal.report(json!({ "pruned": pruned }), text)?;
        Ok(ExitCode::SUCCESS)
    }
}
