//! `retry`, `pause`, `unpause`, `cancel` and `discard`, on one operation or on many.

use std::process::ExitCode;

use anyhow::ensure;
use futures_util::future::join_all;
use indicatif::{ProgressBar, ProgressFinish};
use onceward::{Action, Admin, JournalErrorKind};
use serde_json::json;

use super::choose::FilterArgs;
use super::stores::{StoreArgs, WhoAndWhy};
use super::{json, operations};
use crate::args::UsageError;
use crate::output;

/// So many share a commit.
const AT_ONCE: u64 = 16;

#[derive(Debug, clap::Args)]
pub struct Act {
    #[command(flatten)]
    pub stores: StoreArgs,

    #[command(flatten)]
    who: WhoAndWhy,

    #[command(flatten)]
    filter: FilterArgs,

    /// In place of a name: all that the filters match, where it is safe. It only counts them
    /// without --yes
    #[arg(long)]
    all: bool,

    /// Go ahead with --all
    #[arg(long, conflicts_with = "name")]
    yes: bool,

    /// The operation's name, or its idempotency key
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "state", "needs_attention"])]
    name: Option<String>,
}

impl Act {
    pub async fn run(self, action: Action) -> anyhow::Result<ExitCode> {
        self.run_with(&self.stores.viewer().await?, action).await
    }

    pub async fn run_with(&self, admin: &Admin, action: Action) -> anyhow::Result<ExitCode> {
        let admin = self.who.acts(admin);
        match &self.name {
            Some(name) => self.on_one(&admin, action, name).await,
            None => self.on_all(&admin, action).await,
        }
    }

    async fn on_one(&self, admin: &Admin, action: Action, name: &str) -> anyhow::Result<ExitCode> {
        // Of two rows with one name, only one may be fit to discard.
        let found = self.filter.within.find_one(admin, name).await?;
        let operation = found.iter().find(|it| it.check(action).is_ok()).unwrap_or(&found[0]);
        admin.act(operation, action).await?;
        let text = format!("{} {}.", past(action), operation.name());
        self.stores.report(json::changed(operation, json!({ "action": action })), text)?;
        Ok(ExitCode::SUCCESS)
    }

    async fn on_all(&self, admin: &Admin, action: Action) -> anyhow::Result<ExitCode> {
        let mut filter = self.filter.filter();
        filter.allows = Some(action);
        let (mut listing, mut count) = (admin.list(filter.clone()), 0);
        let spinner = output::spinner("counting");
        while let Some(operation) = listing.next().await.transpose()? {
            count += 1;
            filter.created_by = filter.created_by.max(Some(operation.created_at()));
        }
        drop(spinner);
        ensure!(
            self.yes || count == 0,
            UsageError::new(format_args!(
                "this would {action} {}; add --yes to go ahead",
                operations(count)
            ))
        );

        let bar = ProgressBar::new(count).with_finish(ProgressFinish::AndClear);
        let (mut listing, mut done) = (admin.list(filter), 0);
        while bar.position() < count && listing.position().is_some() {
            let batch = listing.page((count - bar.position()).min(AT_ONCE) as usize).await?;
            for result in join_all(batch.iter().map(|it| admin.act(it, action))).await {
                match result {
                    Ok(()) => done += 1,
                    Err(error) if error.kind() == JournalErrorKind::Unavailable => Err(error)?,
                    Err(error) => bar.suspend(|| output::note(error)),
                }
                bar.inc(1);
            }
        }
        drop(bar);
        let text = format!("{} {done} of {}.", past(action), operations(count));
        self.stores.report(json!({ "action": action, "matched": count, "done": done }), text)?;
        Ok(if done == count { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn past(action: Action) -> &'static str {
    match action {
        Action::Retry => "Retried",
        Action::Cancel => "Cancelled",
        Action::Pause => "Paused",
        Action::Unpause => "Unpaused",
        Action::Discard => "Discarded",
        _ => "Changed",
    }
}
