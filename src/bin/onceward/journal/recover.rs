//! `onceward recover`.

use std::fmt::Display;
use std::io;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use onceward::{
    Client, Error, ErrorKind, Journal, JournalErrorKind, Obstacle, Operation, Outcome, Recovery,
    Response,
};
use serde::Serialize;

use super::stores::JournalArgs;
use super::time_text::roughly;
use super::{STILL_OPEN, operations};
use crate::args::{ContractArgs, TokenArgs, UsageError};
use crate::output;

/// Send the open operations of one origin and scope again, where a repeat is harmless
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exits with 3 if an operation is still unknown, needs a decision or is damaged. One that a pass leaves
open rests for a while: later passes count it as unknown, and do not send it.")]
pub struct Recover {
    #[command(flatten)]
    journal: JournalArgs,

    /// The base URL that the app's client has
    #[arg(long, value_name = "BASE")]
    url: String,

    /// The scope that the app's client has. Without it, only operations that have none are taken
    #[arg(long, value_name = "ID")]
    scope: Option<String>,

    /// The account that the app's client declares, if the token is not the one that it had
    #[arg(long, value_name = "ID")]
    account: Option<String>,

    #[command(flatten)]
    contract: ContractArgs,

    #[command(flatten)]
    token: TokenArgs,

    /// Take those idle for this long, such as `5m`, even if they are resting. By default, those
    /// whose calls have all ended
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,

    /// How many to send at once
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,

    /// Only say what would be sent
    #[arg(long)]
    dry_run: bool,
}

/// A line of `--json`.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event<'a> {
    WouldResume { name: &'a str },
    Resumed { name: &'a str, outcome: Outcome, status: Option<u16>, error: Option<String> },
    NeedsDecision { name: &'a str, obstacle: Obstacle },
    Resting { name: &'a str, resting_for_seconds: u64 },
    Done(&'a Totals),
}

#[derive(Default, Serialize)]
struct Totals {
    would_resume: u64,
    applied: u64,
    not_applied: u64,
    /// Sent in vain, or resting.
    unknown: u64,
    needs_decision: u64,
    skipped: u64,
    unreadable: u64,
    /// Open at other origins or in other scopes.
    elsewhere: u64,
}

impl Recover {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let journal = self.journal.open().await?;
        let client = self.client(&journal)?;
        let due = self.survey(&client).await?;
        let totals = self.resume(&client, due).await?;
        self.journal.report(Event::Done(&totals), totals.sentence())?;
        Ok(match totals.unknown + totals.needs_decision + totals.unreadable {
            0 => ExitCode::SUCCESS,
            _ => ExitCode::from(STILL_OPEN),
        })
    }

    fn client(&self, journal: impl Journal) -> Result<Client, UsageError> {
        let mut client =
            Client::builder(&self.url).contract(self.contract.load()?).journal(journal);
        if let Some((name, value)) = self.token.header()? {
            client = client.default_header(name, value);
        }
        if let Some(account) = &self.account {
            client = client.account(account);
        }
        let client = client.build().map_err(UsageError::new)?;
        Ok(match self.scope.as_deref() {
            None | Some("") => client,
            Some(scope) => client.scoped(scope),
        })
    }

    /// Lists what the pass will leave open, and counts what it will send. Unlike `pending`, this
    /// knows today's contract and the token.
    async fn survey(&self, client: &Client) -> anyhow::Result<u64> {
        let (mut open, mut due) = (client.pending(), 0);
        while let Some(next) = open.next().await {
            let operation = match next {
                Err(error) if error.kind() == JournalErrorKind::Unreadable => {
                    output::note(error);
                    continue;
                }
                next => next?,
            };
            let (name, obstacle) = (operation.name(), operation.obstacle());
            let idle = |age| operation.idle_for() >= age;
            let recent = !self.older_than.map_or(!operation.may_be_running(), idle);
            match (obstacle, operation.resting_for().filter(|_| self.older_than.is_none())) {
                _ if recent && obstacle != Some(Obstacle::Paused) => Ok(()),
                (Some(obstacle), _) => {
                    let text = line("decide", name, obstacle);
                    self.journal.report(Event::NeedsDecision { name, obstacle }, text)
                }
                (None, Some(rest)) => self.report_rest(name, rest),
                (None, None) => {
                    due += 1;
                    Ok(())
                }
            }?;
        }
        Ok(due)
    }

    fn recovery<'a>(&self, client: &Client) -> Recovery<'a> {
        let recovery = client.recover().concurrency(self.concurrency.get());
        match self.older_than {
            Some(age) => recovery.older_than(age),
            None => recovery,
        }
    }

    async fn resume(&self, client: &Client, due: u64) -> anyhow::Result<Totals> {
        let bar = ProgressBar::new(due).with_finish(ProgressFinish::AndClear);
        // A failure to print must not cut off requests that are on their way.
        let (mut printed, mut would_resume) = (Ok(()), 0);
        let mut step = |print: &dyn Fn() -> io::Result<()>| {
            if printed.is_ok() {
                printed = bar.suspend(print);
            }
            bar.inc(1);
        };
        let recovered = if self.dry_run {
            let refuse = |operation: &Operation| {
                step(&|| self.report_plan(operation));
                would_resume += 1;
                false
            };
            self.recovery(client).filter(refuse).await?
        } else {
            let report = |operation: &Operation, result: Result<Response, Error>| {
                step(&|| self.report_result(operation, &result));
            };
            self.recovery(client).on_result(report).await?
        };
        printed?;
        Ok(Totals {
            would_resume,
            applied: recovered.applied(),
            not_applied: recovered.not_applied(),
            unknown: recovered.unknown(),
            needs_decision: recovered.needs_decision(),
            skipped: recovered.skipped() - would_resume,
            unreadable: recovered.unreadable(),
            elsewhere: recovered.elsewhere(),
        })
    }

    fn report_rest(&self, name: &str, rest: Duration) -> io::Result<()> {
        let detail = format!("for {} more; --older-than takes it sooner", roughly(rest));
        let event = Event::Resting { name, resting_for_seconds: rest.as_secs() };
        self.journal.report(event, line("resting", name, detail))
    }

    fn report_plan(&self, operation: &Operation) -> io::Result<()> {
        let (name, route) = (operation.name(), operation.route().unwrap_or_default());
        self.journal.report(Event::WouldResume { name }, line("would send", name, route))
    }

    fn report_result(
        &self,
        operation: &Operation,
        result: &Result<Response, Error>,
    ) -> io::Result<()> {
        let (outcome, response, error) = match result {
            Ok(response) if response.is_success() => (Outcome::Applied, Some(response), None),
            Ok(response) => (Outcome::NotApplied, Some(response), None),
            Err(error) => (error.outcome(), error.response(), Some(explain(error))),
        };
        let (name, status) = (operation.name(), response.map(Response::status));
        let detail = error.clone().or(status.map(|status| status.to_string())).unwrap_or_default();
        let event = Event::Resumed { name, outcome, status: status.map(u16::from), error };
        self.journal.report(event, line(outcome, name, detail))
    }
}

impl Totals {
    fn sentence(&self) -> String {
        let counts = [
            (self.would_resume, "to send"),
            (self.applied, "applied"),
            (self.not_applied, "not applied"),
            (self.unknown, "still unknown"),
            (self.needs_decision, "to decide"),
            (self.skipped, "too recent"),
            (self.unreadable, "damaged"),
        ];
        let parts = counts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = parts.map(|(count, what)| format!("{count} {what}")).collect();
        let here = if parts.is_empty() { "Nothing is open here".into() } else { parts.join(", ") };
        match self.elsewhere {
            0 => format!("{here}."),
            count => format!(
                "{here}. Other origins or scopes have {} open; see `list`.",
                operations(count)
            ),
        }
    }
}

fn line(label: impl Display, name: &str, detail: impl Display) -> String {
    format!("{label:<11}  {name}  {detail}")
}

/// An error's own message repeats the name, and advises a programmer.
fn explain(error: &Error) -> String {
    match error.attempts().last() {
        // True of every refused resume, and so no news.
        Some(last) if error.kind() == ErrorKind::OtherRun => last.to_string(),
        Some(last) => format!("{}; {last}", error.kind()),
        None => error.to_string(),
    }
}
