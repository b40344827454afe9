//! `onceward outbox`: the commands that need an outbox.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use humantime::format_duration;
use onceward::Action;
use serde_json::json;

use super::act::Act;
use super::choose::{self, Within};
use super::list::List;
use super::resolve::Resolve;
use super::show::Show;
use super::stores::{StoreArgs, WhoAndWhy};
use super::{counted, json};
use crate::args::UsageError;

/// See what an outbox owes, and change its rows
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the rows, oldest first. It needs no journal
    List(List),
    Show(Show),
    Resolve(Resolve),
    /// Have a worker take a row now. Nothing is repeated unless that is harmless
    Retry(Act),
    /// Stop a row for good, unless it has been or may have been applied
    #[command(after_help = "Exits with 1 if nothing was stopped.")]
    Cancel(Act),
    /// Delete a row that is unreadable or unheard, or whose name is another request's
    Discard {
        #[command(flatten)]
        act: Act,

        /// The id of an encryption key that is lost for good. The rows that it sealed can then be
        /// discarded, unless a running worker has it
        #[arg(long, value_name = "ID")]
        lost_key: Option<String>,
    },
    Reschedule(Reschedule),
    Rebind(Rebind),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let stores = match &self {
            Self::List(List { stores, .. })
            | Self::Show(Show { stores, .. })
            | Self::Resolve(Resolve { stores, .. })
            | Self::Retry(Act { stores, .. })
            | Self::Cancel(Act { stores, .. })
            | Self::Discard { act: Act { stores, .. }, .. }
            | Self::Reschedule(Reschedule { stores, .. })
            | Self::Rebind(Rebind { stores, .. }) => stores,
        };
        stores.outbox_place()?;
        match self {
            Self::List(command) => command.run_on_rows().await,
            Self::Show(command) => command.run().await,
            Self::Resolve(command) => command.run().await,
            Self::Retry(command) => command.run(Action::Retry).await,
            Self::Cancel(command) => command.run(Action::Cancel).await,
            Self::Discard { act, lost_key } => {
                let admin = act.stores.admin().await?;
                let admin = lost_key.map(|id| admin.with_lost_key(id)).unwrap_or(admin);
                act.run_with(&admin, Action::Discard).await
            }
            Self::Reschedule(command) => command.run().await,
            Self::Rebind(command) => command.run().await,
        }
    }
}

/// Move a row that has had no effect to another time
#[derive(Debug, clap::Args)]
pub struct Reschedule {
    #[command(flatten)]
    stores: StoreArgs,

    #[command(flatten)]
    who: WhoAndWhy,

    #[command(flatten)]
    within: Within,

    /// How long from now it is due, such as `3d`, or `0s` for at once
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Duration,

    /// The operation's name
    name: String,
}

impl Reschedule {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let admin = self.who.acts(&self.stores.admin().await?);
        let found = self.within.find_one(&admin, &self.name).await?;
        // Or a twin would send it at the old time.
        for operation in &found {
            let row = operation.row().context("it has no row in the outbox; it may have ended")?;
            row.reschedule(&admin, self.delay).await?;
        }
        let json = json::changed(&found[0], json!({ "due_in_seconds": self.delay.as_secs() }));
        let text = format!("{} is due in {}.", found[0].name(), format_duration(self.delay));
        self.stores.report(json, text)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Give an origin's rows to this journal, because theirs is lost or was restored from a backup
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Every row that was ever due may have been sent, so it becomes stuck until a look-up or a person
settles it. The new journal must exist: start a worker on it once, which is refused.")]
pub struct Rebind {
    #[command(flatten)]
    stores: StoreArgs,

    /// The origin, such as `https://api.stripe.com`
    #[arg(long, value_name = "URL", value_parser = choose::origin)]
    origin: String,

    /// Accept that its rows become stuck
    #[arg(long)]
    yes: bool,
}

impl Rebind {
    async fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            self.yes,
            UsageError::new(
                "every row of that origin that was ever due becomes stuck; if its journal is really lost, add --yes"
            )
        );
        let stuck = self.stores.admin().await?.rebind(&self.origin).await?;
        let text = format!("Rebound {}. Now stuck: {}.", self.origin, counted(stuck, "row"));
        self.stores.report(json!({ "origin": self.origin, "stuck": stuck }), text)?;
        Ok(ExitCode::SUCCESS)
    }
}
