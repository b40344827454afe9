//! `onceward pending`.

use std::process::ExitCode;

use onceward::Operation;

use super::summary::{self, Summary};
use super::{JournalArgs, Within, visit_all};
use crate::output;

const HEADINGS: [&str; 6] = ["NAME", "SCOPE", "ORIGIN", "IDLE", "LAST HEARD", "NEXT"];

/// List the open operations, oldest first
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 1 if a record is damaged, after listing the others.")]
pub struct Pending {
    #[command(flatten)]
    journal: JournalArgs,

    #[command(flatten)]
    within: Within,
}

impl Pending {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let admin = self.journal.admin().await?;
        let spinner = (!self.journal.json).then(|| output::spinner("reading"));
        let mut rows = Vec::new();
        let damaged = visit_all(admin.pending(), |operation| {
            match self.within.holds(&operation) {
                true if self.journal.json => output::json(&Summary::of(&operation))?,
                true => rows.push(row(&operation)),
                false => {}
            }
            Ok(())
        })
        .await?;
        drop(spinner);

        if !rows.is_empty() {
            output::table([HEADINGS.map(String::from)].into_iter().chain(rows))?;
        } else if !self.journal.json && damaged.is_empty() {
            output::line("Nothing is open.")?;
        }
        damaged.iter().for_each(output::note);
        Ok(if damaged.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn row(operation: &Operation) -> [String; 6] {
    [
        operation.name().to_owned(),
        operation.scope().unwrap_or("-").to_owned(),
        operation.origin().to_owned(),
        summary::roughly(operation.idle_for()),
        summary::last_heard(operation),
        summary::next_step(operation),
    ]
}
