//! `onceward free`.

use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;

use super::choose::Within;
use super::json;
use super::stores::{StoreArgs, WhoAndWhy};
use crate::args::UsageError;

/// Free a settled name, so that a call under it is sent again
#[derive(Debug, clap::Args)]
#[command(after_help = "Where the journal serves an outbox, this needs --outbox.")]
pub struct Free {
    #[command(flatten)]
    stores: StoreArgs,

    #[command(flatten)]
    who: WhoAndWhy,

    #[command(flatten)]
    within: Within,

    /// Accept that it can then be applied a second time
    #[arg(long)]
    yes: bool,

    /// The operation's name, or its idempotency key
    name: String,
}

impl Free {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let admin = self.who.acts(&self.stores.admin().await?);
        let operation = self.within.find_one(&admin, &self.name).await?.swap_remove(0);
        let (name, state) = (operation.name(), operation.state());
        ensure!(
            self.yes,
            UsageError::new(format_args!(
                "{name} is {state}; once it is free, a rerun or a redelivery is sent as new. Add --yes to accept that"
            ))
        );
        let freed = admin.free(&operation).await?;
        let text =
            if freed { format!("Freed {name}.") } else { format!("{name} was free already.") };
        self.stores.report(json::changed(&operation, json!({ "freed": freed })), text)?;
        Ok(ExitCode::SUCCESS)
    }
}
