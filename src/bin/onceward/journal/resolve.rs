//! `onceward resolve`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use onceward::{Admin, Event, EventKind, JournalError, JournalErrorKind, OperationInfo};
use serde_json::json;

use super::choose::Within;
use super::finding::{FindingArgs, Found};
use super::stores::{StoreArgs, Who};
use super::{counted, findings_file, json};
use crate::args::UsageError;
use crate::output;

/// Record what you found out about an operation that is in doubt
#[derive(Debug, clap::Args)]
#[command(
    after_help = r#"--not-applied is refused while one of its requests could still reach the server, and the error says
for how long. The revision then changes, so run `show` and look again.

For --file, take the lines of `list --json`, and add to each "found": "applied" or "not_applied",
and a "note". "answer" and "answer_status" may be added too. Each is recorded on its own revision.
Exits with 1 if any was refused, after doing the rest. It can be run again."#
)]
pub struct Resolve {
    #[command(flatten)]
    pub stores: StoreArgs,

    #[command(flatten)]
    who: Who,

    #[command(flatten)]
    within: Within,

    #[command(flatten)]
    finding: FindingArgs,

    /// In place of a name: a JSON file of findings, or - for standard input
    #[arg(long, conflicts_with_all = ["name", "origin", "scope", "revision", "finding", "note", "answer"])]
    file: Option<PathBuf>,

    /// The operation's name, or its idempotency key
    #[arg(required_unless_present = "file", requires_all = ["finding", "note"])]
    name: Option<String>,
}

impl Resolve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { stores, who, within, finding, file, name } = self;
        let all = match &file {
            Some(path) => findings_file::read(path).with_context(|| path.display().to_string()),
            None => finding.load(name.unwrap_or_default(), within).map(|found| vec![found]),
        };
        let all = all.map_err(|error| UsageError::new(format_args!("{error:#}")))?;
        let admin = who.acts(&stores.admin().await?);

        let bar = ProgressBar::new(all.len() as u64).with_finish(ProgressFinish::AndClear);
        let mut refused = 0;
        for found in &all {
            let Found { name, outcome, note, .. } = found;
            match record(&admin, found).await {
                Ok(it) => {
                    let more = json!({ "key": it.key(), "outcome": outcome, "note": note });
                    let text = format!("Resolved {} as {outcome}: {note}", it.name());
                    bar.suspend(|| stores.report(json::changed(&it, more), text))?;
                }
                Err(error) if file.is_none() || is_fatal(&error) => return Err(error),
                Err(error) => {
                    refused += 1;
                    let (json, text) = (
                        json!({ "name": name, "error": error.to_string() }),
                        format!("Refused {name}: {error}"),
                    );
                    bar.suspend(|| stores.report(json, text))?;
                }
            }
            bar.inc(1);
        }
        drop(bar);
        if file.is_some() {
            let done = counted((all.len() - refused) as u64, "finding");
            output::note(format_args!("{done} recorded, {refused} refused."));
        }
        Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn is_fatal(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|it: &JournalError| it.kind() == JournalErrorKind::Unavailable)
}

async fn record(admin: &Admin, found: &Found) -> anyhow::Result<OperationInfo> {
    // A revision belongs to one record, so it also tells namesakes apart.
    let mut all = match found.revision {
        Some(_) => found.within.find(admin, &found.name).await?,
        None => found.within.find_one(admin, &found.name).await?,
    };
    if let Some(read) = all.iter().position(|it| it.revision() == found.revision) {
        let operation = all.swap_remove(read);
        admin.resolve(&operation, found.revision, found.finding()).await?;
        return Ok(operation);
    }
    ensure!(
        found.revision.is_some(),
        UsageError::new("give the --revision that `show` printed before you looked")
    );
    // So that a list which was stopped halfway can be run again.
    let is_this = |event: &Event| {
        (event.kind(), event.found(), event.note())
            == (EventKind::Resolved, Some(found.outcome), Some(&found.note))
    };
    match &all[..] {
        [only] if only.history().last().is_some_and(is_this) => Ok(all.swap_remove(0)),
        _ => bail!("it has changed since it was read. Run `show`, and look again"),
    }
}
