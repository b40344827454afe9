//! `onceward same-account`.

use std::process::ExitCode;

use onceward::Admin;
use serde_json::json;

use super::stores::JournalArgs;

/// Say that two secrets are one account's, as after a rotation
#[derive(Debug, clap::Args)]
#[command(after_help = "\
A client with either secret can then finish the other's operations, and take their answers as its
own. It cannot be undone. Copy the command from the error that asks for it.")]
pub struct SameAccount {
    #[command(flatten)]
    journal: JournalArgs,

    /// The first id in the error. It is no secret
    a: String,

    /// The second
    b: String,
}

impl SameAccount {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { journal, a, b } = &self;
        Admin::new(journal.open().await?).same_account(a, b).await?;
        journal.report(
            json!({ "same_account": [a, b] }),
            format_args!("{a} and {b} are one account."),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
