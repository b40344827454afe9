//! `onceward erase`.

use std::process::ExitCode;

use serde_json::json;

use super::choose::Within;
use super::operations;
use super::stores::{StoreArgs, WhoAndWhy};
use crate::args::UsageError;
use crate::output;

/// Wipe requests, answers and histories, and keep what stops a second effect
#[derive(Debug, clap::Args)]
#[command(after_help = "\
An open operation can then no longer be sent, only resolved, and a row that is unsent is cancelled.
Exits with 1 if an outbox that --outbox did not give may hold more.")]
pub struct Erase {
    #[command(flatten)]
    stores: StoreArgs,

    #[command(flatten)]
    who: WhoAndWhy,

    #[command(flatten)]
    within: Within,

    /// Erase every operation of --scope, at every origin
    #[arg(long, requires = "scope", conflicts_with_all = ["name", "origin"])]
    all: bool,

    /// The operation's name, or its idempotency key
    #[arg(required_unless_present = "all")]
    name: Option<String>,
}

impl Erase {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let admin = self.who.acts(&self.stores.admin().await?);
        let erased = match (&self.name, &self.within.scope) {
            (Some(name), _) => {
                admin.erase(&self.within.find_one(&admin, name).await?[0]).await?.into()
            }
            (None, Some(scope)) => {
                let _spinner = output::spinner("erasing");
                admin.erase_scope(scope).await?
            }
            (None, None) => return Err(UsageError::new("--all needs --scope").into()),
        };
        self.stores
            .report(json!({ "erased": erased }), format_args!("Erased {}.", operations(erased)))?;
        Ok(ExitCode::SUCCESS)
    }
}
