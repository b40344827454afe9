//! `onceward migrate`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use onceward::Migration;

use crate::args::UsageError;
use crate::output;

const HELP: &str = "\
Stop the processes of the older release first: they fail once this is done, and send nothing.
Each store is migrated in one transaction, so this may be killed and run again. It needs no keys.";

/// Bring a journal and its outbox from an older release to today's format
#[derive(Debug, clap::Args)]
#[command(after_help = HELP)]
pub struct Migrate {
    #[command(flatten)]
    stores: Stores,

    /// Change nothing, and print the SQL for the tables' owner to run
    #[arg(long)]
    print: bool,
}

#[derive(Debug, clap::Args)]
#[group(required = true)]
struct Stores {
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    journal: Option<PathBuf>,

    /// The app's SQLite file or postgres:// URL, if it has an outbox
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_OUTBOX", hide_env_values = true)]
    outbox: Option<PathBuf>,
}

impl Migrate {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Stores { journal, outbox } = &self.stores;
        // The journal goes first, so that no old worker sends anything while the outbox changes.
        let stores = [
            journal.as_ref().map(|place| ("journal", place, Migration::of_journal(place))),
            outbox.as_ref().map(|place| ("outbox", place, Migration::of_outbox(place))),
        ];
        for (noun, place, migration) in stores.into_iter().flatten() {
            // The error for a missing file would quote a mistyped URL.
            let text = place.to_string_lossy();
            ensure!(
                migration.is_for_postgres() || place.is_file() || !output::may_hold_password(&text),
                UsageError::new(format_args!(
                    "--{noun} is neither a file nor a URL that begins with postgres://"
                ))
            );
            if self.print {
                output::verbatim(format_args!("{}", migration.script()?))?;
            } else if migration
                .run(move |step| output::note(format_args!("{noun}: {step}")))
                .await?
            {
                output::line(format_args!("Migrated the {noun}."))?;
            } else {
                output::line(format_args!("The {noun} is up to date."))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
