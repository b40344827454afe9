//! The commands that work on a journal, and the arguments that they share.

mod backup;
mod erase;
mod finding;
mod keys;
mod outbox;
mod pause;
mod pending;
mod prune;
mod recover;
mod rekey;
mod resolve;
mod show;
mod summary;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use onceward::{
    Admin, Journal, JournalErrorKind, Migration, Operation, Operations, PostgresJournal,
    SqliteJournal, Url,
};
use serde::Serialize;

use crate::args::UsageError;
use crate::output;

/// The exit code for an operation that someone should look at.
const STILL_OPEN: u8 = 3;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Pending(pending::Pending),
    Show(show::Show),
    Recover(recover::Recover),
    /// Keep recovery, workers and look-ups away from an open operation, while you look into it
    #[command(
        after_help = "It does not stop an attempt under way, or the app's own call under that name."
    )]
    Pause(pause::Pause),
    /// Undo `pause`
    Unpause(pause::Pause),
    Resolve(resolve::Resolve),
    Erase(erase::Erase),
    Prune(prune::Prune),
    #[command(subcommand)]
    Outbox(outbox::Command),
    Backup(backup::Backup),
    Rekey(rekey::Rekey),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Pending(command) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Recover(command) => command.run().await,
            Self::Pause(command) => command.set(true).await,
            Self::Unpause(command) => command.set(false).await,
            Self::Resolve(command) => command.run().await,
            Self::Erase(command) => command.run().await,
            Self::Prune(command) => command.run().await,
            Self::Outbox(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Rekey(command) => command.run().await,
        }
    }
}

#[derive(Debug, clap::Args)]
struct JournalArgs {
    /// A SQLite file or a postgres:// URL. It must exist. If it is encrypted, set ONCEWARD_KEYS
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    journal: PathBuf,

    /// Print JSON, one object on each line
    #[arg(long)]
    json: bool,
}

impl JournalArgs {
    async fn open(&self) -> anyhow::Result<Box<dyn Journal>> {
        open(&self.journal, IfMissing::FailAndNeverMigrate).await
    }

    async fn admin(&self) -> anyhow::Result<Admin> {
        Ok(Admin::new(self.open().await?))
    }

    /// Prints one line, for a program or for a person.
    fn report(&self, json: impl Serialize, text: impl Display) -> io::Result<()> {
        if self.json { output::json(&json) } else { output::line(text) }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum IfMissing {
    Fail,
    /// For an operator, whose command must not stop the processes of an older release.
    FailAndNeverMigrate,
    Create,
}

/// `place` is a file or a URL.
pub async fn open(place: &Path, if_missing: IfMissing) -> anyhow::Result<Box<dyn Journal>> {
    let (text, keys) = (place.to_string_lossy(), keys::from_env()?);
    if Migration::of_journal(place).is_for_postgres() {
        let journal = match if_missing {
            IfMissing::Fail => PostgresJournal::connect_existing(text).await?,
            IfMissing::FailAndNeverMigrate => PostgresJournal::connect_as_is(text).await?,
            IfMissing::Create => PostgresJournal::connect(text).await?,
        };
        return Ok(Box::new(match keys {
            Some(keys) => journal.with_keys(keys)?,
            None => journal,
        }));
    }
    // The error for a missing file would quote a mistyped URL.
    ensure!(
        place.is_file() || !output::may_hold_password(&text),
        UsageError::new("--journal is neither a file nor a URL that begins with postgres://")
    );
    let journal = match if_missing {
        IfMissing::Fail => SqliteJournal::open_existing(place).await?,
        IfMissing::FailAndNeverMigrate => SqliteJournal::open_as_is(place).await?,
        IfMissing::Create => SqliteJournal::open(place).await?,
    };
    Ok(Box::new(match keys {
        Some(keys) => journal.with_keys(keys)?,
        None => journal,
    }))
}

/// Names live within an origin and a scope, so one name may be several operations.
#[derive(Debug, clap::Args)]
struct Within {
    /// Only operations sent to this origin, such as `https://api.stripe.com`
    #[arg(long, value_name = "URL", value_parser = origin)]
    origin: Option<String>,

    /// Only operations of this scope; '' for those that have none
    #[arg(long, value_name = "ID")]
    scope: Option<String>,
}

impl Within {
    fn holds(&self, operation: &Operation) -> bool {
        self.includes(operation.origin(), operation.scope())
    }

    fn is_everything(&self) -> bool {
        self.origin.is_none() && self.scope.is_none()
    }

    fn includes(&self, origin: &str, scope: Option<&str>) -> bool {
        self.origin.as_ref().is_none_or(|only| only == origin)
            && self.scope.as_ref().is_none_or(|only| only == scope.unwrap_or(""))
    }

    /// At least one operation.
    async fn find(&self, admin: &Admin, name_or_key: &str) -> anyhow::Result<Vec<Operation>> {
        let _spinner = output::spinner("searching");
        let mut found = admin.find(name_or_key).await?;
        ensure!(!found.is_empty(), "no operation has the name or key \"{name_or_key}\"");
        found.retain(|operation| self.holds(operation));
        ensure!(!found.is_empty(), "\"{name_or_key}\" is at another origin or in another scope");
        Ok(found)
    }

    /// For a change, which never guesses between namesakes.
    async fn find_one(&self, admin: &Admin, name_or_key: &str) -> anyhow::Result<Operation> {
        let [operation] = self.find(admin, name_or_key).await?.try_into().map_err(|all: Vec<_>| {
            UsageError::new(format_args!(
                "{} operations have that name or key; `show` lists them. Choose with --origin and --scope",
                all.len()
            ))
        })?;
        Ok(operation)
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let origin = Url::parse(text).ok().map(|url| url.origin()).filter(|origin| origin.is_tuple());
    origin.map(|origin| origin.ascii_serialization()).ok_or("write a URL with http:// or https://")
}

/// Visits each operation that can be read, names each other on standard error, and counts those.
async fn visit_all(
    mut operations: Operations,
    mut visit: impl FnMut(Operation) -> io::Result<()>,
) -> anyhow::Result<u64> {
    let mut damaged = 0;
    while let Some(next) = operations.next().await {
        match next {
            Ok(operation) => visit(operation)?,
            Err(error) if error.kind() == JournalErrorKind::Unreadable => {
                output::note(error);
                damaged += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(damaged)
}
