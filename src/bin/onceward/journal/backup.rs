//! `onceward backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use onceward::SqliteJournal;
use serde_json::json;

use super::stores::JournalArgs;
use crate::args::UsageError;
use crate::output;

/// Copy a SQLite journal, while the app goes on using it
#[derive(Debug, clap::Args)]
#[command(after_help = "A restored journal has forgotten every operation since its backup.
If it serves an outbox, run `onceward outbox rebind` before a worker starts.")]
pub struct Backup {
    #[command(flatten)]
    journal: JournalArgs,

    /// The file to write. It must not exist
    copy: PathBuf,
}

impl Backup {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let path = self.journal.place()?;
        let text = path.to_string_lossy();
        // The error for a missing file would quote a mistyped URL.
        ensure!(
            path.is_file() || !(text.contains("://") || output::may_hold_password(&text)),
            UsageError::new("backup is for a SQLite file; for PostgreSQL use pg_dump")
        );
        let journal = SqliteJournal::open_as_is(path).await?;
        let spinner = output::spinner("copying");
        journal.backup(&self.copy).await?;
        drop(spinner);
        let copy = self.copy.to_string_lossy();
        self.journal.report(json!({ "copy": copy }), format_args!("Backed up to {copy}."))?;
        Ok(ExitCode::SUCCESS)
    }
}
