//! `onceward list`, and `onceward outbox list`.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use humantime::format_duration;
use onceward::{OperationInfo, OperationState, OutboxRows};

use super::choose::FilterArgs;
use super::stores::StoreArgs;
use super::time_text::roughly;
use super::{STILL_OPEN, json, keys};
use crate::args::UsageError;
use crate::output::{self, LongTable};

const HEADINGS: [&str; 7] = ["NAME", "SCOPE", "ORIGIN", "AGE", "STATE", "NEXT", "WHY"];

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Exits with 3 if --fail-after is reached, and otherwise with 1 if one is unreadable. Either way it
lists them all first.")]
pub struct List {
    #[command(flatten)]
    pub stores: StoreArgs,

    #[command(flatten)]
    filter: FilterArgs,

    /// Exit with 3 if one has been open or due for this long, such as `15m`
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    fail_after: Option<Duration>,
}

struct Printed {
    table: Option<LongTable<7>>,
    count: u64,
    longest: Option<Duration>,
    has_unreadable: bool,
}

impl List {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.list(|_| true).await
    }

    /// Only the outbox's rows, which need no journal.
    pub async fn run_on_rows(self) -> anyhow::Result<ExitCode> {
        if self.stores.journal.journal.is_some() {
            return self.list(|operation| operation.row().is_some()).await;
        }
        let (mut rows, mut printed) = (self.rows().await?, self.start());
        while let Some(row) = rows.next().await {
            printed.add(&row?.into())?;
        }
        self.finish(printed)
    }

    async fn list(&self, is_wanted: fn(&OperationInfo) -> bool) -> anyhow::Result<ExitCode> {
        let mut listing = self.stores.viewer().await?.list(self.filter.filter());
        let mut printed = self.start();
        while let Some(operation) = listing.next().await.transpose()? {
            if is_wanted(&operation) {
                printed.add(&operation)?;
            }
        }
        self.finish(printed)
    }

    async fn rows(&self) -> anyhow::Result<OutboxRows> {
        let (filter, keys) = (self.filter.filter(), keys::from_env()?);
        ensure!(
            !filter.state.is_some_and(OperationState::has_ended),
            UsageError::new("an operation that has ended has no row; use `onceward list`")
        );
        let mut rows = self.stores.open_outbox().await?.rows();
        rows = keys.into_iter().fold(rows, OutboxRows::with_keys);
        rows = filter.state.into_iter().fold(rows, OutboxRows::in_state);
        rows = filter.origin.into_iter().fold(rows, OutboxRows::at_origin);
        rows = filter.scope.into_iter().fold(rows, OutboxRows::in_scope);
        Ok(if filter.needs_attention { rows.needing_attention() } else { rows })
    }

    fn start(&self) -> Printed {
        let table = (!self.stores.journal.json).then(|| LongTable::new(HEADINGS));
        Printed { table, count: 0, longest: None, has_unreadable: false }
    }

    fn finish(&self, printed: Printed) -> anyhow::Result<ExitCode> {
        match printed.table {
            Some(_) if printed.count == 0 && self.filter.filter() == Default::default() => {
                output::line("Nothing is open.")?;
            }
            Some(_) if printed.count == 0 => output::line("Nothing matches.")?,
            Some(mut table) => table.flush()?,
            None => {}
        }
        if let Some((age, limit)) = printed.longest.zip(self.fail_after).filter(|it| it.0 >= it.1) {
            let (age, limit) = (roughly(age), format_duration(limit));
            output::note(format_args!("The oldest has been open for {age}; the limit is {limit}."));
            return Ok(ExitCode::from(STILL_OPEN));
        }
        Ok(if printed.has_unreadable { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

impl Printed {
    fn add(&mut self, it: &OperationInfo) -> io::Result<()> {
        self.count += 1;
        self.longest = self.longest.max(it.overdue_for());
        if it.state() == OperationState::Unreadable && !self.has_unreadable {
            self.has_unreadable = true;
            output::note(format_args!(
                "{:?} is unreadable: {}",
                it.name(),
                it.reason().unwrap_or_default()
            ));
        }
        let Some(table) = &mut self.table else { return output::json(&json::operation(it)) };
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        table.push([
            it.name().into(),
            or_dash(it.scope().map(String::from)),
            it.origin().into(),
            roughly(it.age()),
            it.state().to_string(),
            or_dash(it.next_step()),
            or_dash(it.reason()),
        ])
    }
}
