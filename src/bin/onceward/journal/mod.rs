//! The operator's commands, on a journal and its outbox.

mod act;
mod backup;
mod choose;
mod erase;
mod finding;
mod findings_file;
mod free;
mod json;
mod keys;
mod list;
mod outbox;
mod prune;
mod recover;
mod rekey;
mod resolve;
mod same_account;
mod show;
mod stores;
mod summary;
#[path = "../../../admin/operator/time_text.rs"]
mod time_text;
mod ui;

use std::process::ExitCode;

use onceward::Action;

pub use self::stores::{IfMissing, beside, open};

/// The exit code for an operation that someone should look at.
const STILL_OPEN: u8 = 3;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    Summary(summary::Summary),
    /// List operations, by default those that have not ended
    #[command(visible_alias = "pending")]
    List(list::List),
    Show(show::Show),
    Resolve(resolve::Resolve),
    /// End a backoff, and try again what was given up. Nothing is repeated unless that is harmless
    Retry(act::Act),
    /// Keep workers, recovery and look-ups away from an operation, while you look into it
    #[command(
        after_help = "It does not stop an attempt under way, or the app's own call under that name."
    )]
    Pause(act::Act),
    /// Undo `pause`
    Unpause(act::Act),
    Recover(recover::Recover),
    #[command(subcommand)]
    Outbox(outbox::Command),
    Ui(ui::Serve),
    SameAccount(same_account::SameAccount),
    Free(free::Free),
    Erase(erase::Erase),
    Prune(prune::Prune),
    Backup(backup::Backup),
    Rekey(rekey::Rekey),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Summary(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Resolve(command) => command.run().await,
            Self::Retry(command) => command.run(Action::Retry).await,
            Self::Pause(command) => command.run(Action::Pause).await,
            Self::Unpause(command) => command.run(Action::Unpause).await,
            Self::Recover(command) => command.run().await,
            Self::Outbox(command) => command.run().await,
            Self::Ui(command) => command.run().await,
            Self::SameAccount(command) => command.run().await,
            Self::Free(command) => command.run().await,
            Self::Erase(command) => command.run().await,
            Self::Prune(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Rekey(command) => command.run().await,
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn operations(count: u64) -> String {
    counted(count, "operation")
}
