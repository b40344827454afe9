//! `onceward outbox`, and the arguments that its commands share.

mod change;
mod list;
mod show;
mod summary;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use onceward::{Admin, Migration, Outbox, OutboxRow, OutboxRows};

use super::{JournalArgs, Within, keys};
use crate::args::UsageError;
use crate::output;

/// See what an outbox owes, and deal with a row that is stuck
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    List(list::List),
    Show(show::Show),
    Retry(change::Retry),
    Cancel(change::Cancel),
    Resolve(change::Resolve),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(command) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Retry(command) => command.run().await,
            Self::Cancel(command) => command.run().await,
            Self::Resolve(command) => command.run().await,
        }
    }
}

#[derive(Debug, clap::Args)]
struct OutboxArgs {
    /// The app's SQLite file, or its postgres:// URL. It must have an outbox. If that is
    /// encrypted, set ONCEWARD_KEYS
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_OUTBOX", hide_env_values = true)]
    outbox: PathBuf,
}

impl OutboxArgs {
    /// Every row, or those of one name.
    async fn rows(&self, name: Option<&str>) -> anyhow::Result<OutboxRows> {
        let keys = keys::from_env()?;
        let outbox = open(&self.outbox).await?;
        let rows = name.map_or_else(|| outbox.rows(), |name| outbox.rows_named(name));
        Ok(match keys {
            Some(keys) => rows.with_keys(keys),
            None => rows,
        })
    }
}

/// `place` is a file or a URL. An outbox of an older format is left for `onceward migrate`.
pub async fn open(place: &Path) -> anyhow::Result<Outbox> {
    let text = place.to_string_lossy();
    if Migration::of_outbox(place).is_for_postgres() {
        return Ok(Outbox::postgres_as_is(text).await?);
    }
    // The error for a missing file would quote a mistyped URL.
    ensure!(
        place.is_file() || !output::may_hold_password(&text),
        UsageError::new("--outbox is neither a file nor a URL that begins with postgres://")
    );
    Ok(Outbox::sqlite_as_is(place).await?)
}

/// The rows of one name, and the workers' journal.
#[derive(Debug, clap::Args)]
struct Named {
    #[command(flatten)]
    outbox: OutboxArgs,

    #[command(flatten)]
    journal: JournalArgs,

    #[command(flatten)]
    within: Within,

    /// The operation's name
    name: String,
}

impl Named {
    /// At least one row.
    async fn rows(&self) -> anyhow::Result<(Vec<OutboxRow>, Admin)> {
        let name = &self.name;
        let (mut rows, mut found) = (self.outbox.rows(Some(name)).await?, Vec::new());
        while let Some(row) = rows.next().await {
            found.push(row?);
        }
        ensure!(!found.is_empty(), "no row has the name \"{name}\"; it may have ended");
        found.retain(|row| self.within.includes(row.origin(), row.scope()));
        ensure!(!found.is_empty(), "\"{name}\" is at another origin or in another scope");
        Ok((found, self.journal.admin().await?))
    }

    /// A row that was queued twice is still one operation.
    async fn one_operation(&self) -> anyhow::Result<(OutboxRow, Admin)> {
        let (mut rows, admin) = self.rows().await?;
        let row = rows.swap_remove(0);
        ensure!(
            rows.iter().all(|other| (other.origin(), other.scope()) == (row.origin(), row.scope())),
            "\"{}\" is queued at several origins or scopes; choose with --origin and --scope",
            self.name
        );
        Ok((row, admin))
    }
}
