//! `onceward rekey`.

use std::process::ExitCode;

use anyhow::ensure;
use onceward::{JournalError, JournalErrorKind};
use serde_json::json;

use super::stores::StoreArgs;
use super::{counted, keys};
use crate::args::UsageError;
use crate::output;

const HELP: &str = "\
The keys come from ONCEWARD_KEYS=id:BASE64,id:BASE64. Run this once every process has the same first
key. The app may go on working, and this may be stopped and run again.

Exits with 1 if something could not be opened, after doing the rest. Keep the old keys until it
exits with 0.";

/// Encrypt a journal and its outbox with the first key of ONCEWARD_KEYS
#[derive(Debug, clap::Args)]
#[command(after_help = HELP)]
pub struct Rekey {
    #[command(flatten)]
    stores: StoreArgs,
}

impl Rekey {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(
            keys::from_env()?.is_some(),
            UsageError::new(format_args!("set {} to id:BASE64,id:BASE64", keys::VARIABLE))
        );
        let admin = self.stores.admin().await?;
        let spinner = output::spinner("rekeying");
        // The outbox goes first, since it checks the first key against both.
        let rows = match admin.outbox() {
            Some(outbox) => unless_stopped(outbox.rekey(&admin).await)?.map(Some),
            None => Ok(None),
        };
        let operations = admin.rekey().await;
        drop(spinner);

        let (Ok(operations), Ok(rows)) = (&operations, &rows) else {
            let errors = [operations.err(), rows.err()].into_iter().flatten();
            errors.for_each(|error| output::error(&error.into()));
            return Ok(ExitCode::FAILURE);
        };
        let rest = match rows {
            Some(rows) => format!(" and {} of the outbox.", counted(*rows, "row")),
            None => ". If the app has an outbox, its rows need --outbox.".to_owned(),
        };
        let text = format!("Rekeyed {}{rest}", super::operations(*operations));
        self.stores.report(json!({ "operations": operations, "rows": rows }), text)?;
        ensure!(
            !admin.lacks_outbox().await?,
            "this journal serves an outbox, whose rows still need the old keys; run it again with --outbox"
        );
        Ok(ExitCode::SUCCESS)
    }
}

/// The inner error is for a run that reached its end, but could not open everything.
fn unless_stopped(
    rekeyed: Result<u64, JournalError>,
) -> Result<Result<u64, JournalError>, JournalError> {
    match rekeyed {
        Err(error) if error.kind() != JournalErrorKind::Unreadable => Err(error),
        rekeyed => Ok(rekeyed),
    }
}
