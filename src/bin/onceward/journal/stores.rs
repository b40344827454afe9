//! Opening the journal and the outbox that a command is pointed at.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::ensure;
use onceward::{Admin, Journal, Migration, Outbox, PostgresJournal, SqliteJournal};
use serde::Serialize;

use super::keys;
use crate::args::UsageError;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct JournalArgs {
    /// A SQLite file or a postgres:// URL. It must exist. If it is encrypted, set ONCEWARD_KEYS
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    pub journal: Option<PathBuf>,

    /// Print JSON, one object on each line
    #[arg(long)]
    pub json: bool,
}

impl JournalArgs {
    pub fn place(&self) -> Result<&Path, UsageError> {
        let missing = || UsageError::new("give the journal with --journal, or in ONCEWARD_JOURNAL");
        self.journal.as_deref().ok_or_else(missing)
    }

    pub async fn open(&self) -> anyhow::Result<Box<dyn Journal>> {
        open(self.place()?, IfMissing::FailAndNeverMigrate).await
    }

    /// Prints one line, for a program or for a person.
    pub fn report(&self, json: impl Serialize, text: impl Display) -> io::Result<()> {
        if self.json { output::json(&json) } else { output::line(text) }
    }
}

#[derive(Debug, clap::Args)]
pub struct StoreArgs {
    #[command(flatten)]
    pub journal: JournalArgs,

    /// The app's SQLite file or postgres:// URL, if it has an outbox. Without --journal, the
    /// journal is where `onceward worker` keeps it
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_OUTBOX", hide_env_values = true)]
    pub outbox: Option<PathBuf>,
}

impl StoreArgs {
    pub async fn admin(&self) -> anyhow::Result<Admin> {
        let place = match self.journal.place() {
            Ok(place) => place.to_owned(),
            Err(missing) => self.workers_journal().ok_or(missing)?,
        };
        let admin = Admin::new(open(&place, IfMissing::FailAndNeverMigrate).await?);
        Ok(match self.outbox {
            Some(_) => admin.with_outbox(self.open_outbox().await?),
            None => admin,
        })
    }

    fn workers_journal(&self) -> Option<PathBuf> {
        let place = beside(self.outbox.as_deref()?).ok()?;
        (Migration::of_journal(&place).is_for_postgres() || place.exists()).then_some(place)
    }

    /// For a command that shows operations, and so should say which it cannot.
    pub async fn viewer(&self) -> anyhow::Result<Admin> {
        let admin = self.admin().await?;
        if admin.lacks_outbox().await? {
            output::note("This journal serves an outbox. Its rows are shown only with --outbox.");
        }
        Ok(admin)
    }

    pub fn outbox_place(&self) -> Result<&Path, UsageError> {
        let missing = || UsageError::new("give the outbox with --outbox, or in ONCEWARD_OUTBOX");
        self.outbox.as_deref().ok_or_else(missing)
    }

    pub async fn open_outbox(&self) -> anyhow::Result<Outbox> {
        let place = self.outbox_place()?;
        if Migration::of_outbox(place).is_for_postgres() {
            return Ok(Outbox::postgres_as_is(place.to_string_lossy()).await?);
        }
        check_is_no_url(place, "--outbox")?;
        Ok(Outbox::sqlite_as_is(place).await?)
    }

    pub fn report(&self, json: impl Serialize, text: impl Display) -> io::Result<()> {
        self.journal.report(json, text)
    }
}

#[derive(Debug, clap::Args)]
pub struct Who {
    /// Who decides, for the history. By default, your login name
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Who {
    pub fn acts(&self, admin: &Admin) -> Admin {
        let logins = ["SUDO_USER", "USER", "LOGNAME", "USERNAME"].map(|name| env::var(name).ok());
        let name = self.by.iter().chain(logins.iter().flatten()).find(|name| !name.is_empty());
        admin.acting_as(name.map_or("someone at the command line", String::as_str))
    }
}

#[derive(Debug, clap::Args)]
pub struct WhoAndWhy {
    #[command(flatten)]
    who: Who,

    /// Why, for the history
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

impl WhoAndWhy {
    pub fn acts(&self, admin: &Admin) -> Admin {
        self.who.acts(admin).with_note(self.note.as_deref().unwrap_or_default())
    }
}

#[derive(Debug, Clone, Copy)]
pub enum IfMissing {
    Fail,
    /// For an operator, whose command must not stop the processes of an older release.
    FailAndNeverMigrate,
    Create,
}

/// Where a worker keeps the journal of this outbox, unless it is told of another place.
pub fn beside(outbox: &Path) -> io::Result<PathBuf> {
    if Migration::of_outbox(outbox).is_for_postgres() {
        return Ok(outbox.into());
    }
    // Every path to the app's file must lead to one journal.
    let mut name = outbox.canonicalize()?.into_os_string();
    name.push(".onceward");
    Ok(name.into())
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
    check_is_no_url(place, "--journal")?;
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

/// The error for a missing file would quote a mistyped URL, with its password.
fn check_is_no_url(place: &Path, option: &str) -> anyhow::Result<()> {
    ensure!(
        place.is_file() || !output::may_hold_password(&place.to_string_lossy()),
        UsageError::new(format_args!(
            "{option} is neither a file nor a URL that begins with postgres://"
        ))
    );
    Ok(())
}
