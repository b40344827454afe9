//! `onceward summary`.

use std::io;
use std::process::ExitCode;

use onceward::{Attention, Outcome, ScopeSummary};
use serde_json::{Value, json};

use super::stores::StoreArgs;
use super::time_text::{roughly, timestamp};
use super::{STILL_OPEN, operations};
use crate::output;

/// Say what needs a person, and how much work each API and scope has
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits with 3 if anything needs a person.")]
pub struct Summary {
    #[command(flatten)]
    stores: StoreArgs,
}

impl Summary {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let summary = self.stores.viewer().await?.summary().await?;
        if self.stores.journal.json {
            output::json(&as_json(&summary))
        } else {
            describe(&summary)
        }?;
        Ok(if summary.attention.is_empty() { ExitCode::SUCCESS } else { STILL_OPEN.into() })
    }
}

fn ended(summary: &onceward::Summary, outcome: Outcome) -> usize {
    summary.endings.iter().filter(|ending| ending.outcome == outcome).count()
}

fn as_json(summary: &onceward::Summary) -> Value {
    let group = |Attention { oldest, count, .. }: &Attention| {
        json!({
            "count": count, "origin": oldest.origin(), "scope": oldest.scope(),
            "state": oldest.state(), "obstacle": oldest.obstacle(), "reason": oldest.reason(),
            "oldest": oldest.name(), "oldest_age_seconds": oldest.age().as_secs(),
        })
    };
    let scope = |it: &ScopeSummary| {
        json!({
            "origin": it.origin, "scope": Some(&it.scope).filter(|scope| !scope.is_empty()),
            "unfinished": it.unfinished, "needs_attention": it.needs_attention, "rows": it.rows,
            "due": it.due, "lag_seconds": it.lag.as_secs(), "open_breakers": it.open_breakers,
            "worker_is_running": it.worker.as_ref().is_some_and(|worker| worker.is_running()),
            "worker_last_seen": it.worker.as_ref().map(|worker| timestamp(worker.last_seen())),
        })
    };
    json!({
        "attention": summary.attention.iter().map(group).collect::<Value>(),
        "scopes": summary.scopes.iter().map(scope).collect::<Value>(),
        "is_partial": summary.is_partial,
        "recently_applied": ended(summary, Outcome::Applied),
        "recently_not_applied": ended(summary, Outcome::NotApplied),
    })
}

fn describe(summary: &onceward::Summary) -> io::Result<()> {
    let or_dash = |scope: &str| if scope.is_empty() { "-".to_owned() } else { scope.to_owned() };
    let at_least = if summary.is_partial { "at least " } else { "" };
    let count = summary.attention.iter().map(|group| group.count).sum();
    output::line(format_args!("Needing a person: {at_least}{}.", operations(count)))?;
    let groups = summary.attention.iter().map(|Attention { oldest, count, .. }| {
        [
            count.to_string(),
            or_dash(oldest.scope().unwrap_or_default()),
            oldest.origin().into(),
            roughly(oldest.age()),
            oldest.state().to_string(),
            oldest.reason().unwrap_or_default(),
        ]
    });
    section(["COUNT", "SCOPE", "ORIGIN", "OLDEST", "STATE", "WHY"], groups)?;
    let scopes = summary.scopes.iter().map(|it| {
        let (unfinished, due) = (it.unfinished.to_string(), it.due.to_string());
        [or_dash(&it.scope), it.origin.clone(), unfinished, due, roughly(it.lag), worker(it)]
    });
    section(["SCOPE", "ORIGIN", "UNFINISHED", "DUE", "LAG", "WORKER"], scopes)?;
    let Some(oldest) = summary.endings.last() else { return Ok(()) };
    output::verbatim(format_args!(
        "\nEnded in the last {}: {} applied, {} not applied.\n",
        roughly(oldest.ago),
        ended(summary, Outcome::Applied),
        ended(summary, Outcome::NotApplied),
    ))
}

fn section<const N: usize>(
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    output::verbatim("\n")?;
    output::table([headings.map(String::from)].into_iter().chain(rows))
}

fn worker(scope: &ScopeSummary) -> String {
    let seen = match &scope.worker {
        None if scope.rows == 0 => "-".to_owned(),
        None => "none seen".to_owned(),
        Some(worker) if worker.is_running() => "running".to_owned(),
        Some(worker) => {
            format!("last seen {} ago", roughly(worker.last_seen().elapsed().unwrap_or_default()))
        }
    };
    scope.open_breakers.iter().fold(seen, |text, breaker| format!("{text}; {breaker}"))
}
