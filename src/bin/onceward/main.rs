//! The `onceward` command.

mod args;
mod classify;
mod import;
mod output;
mod verify;

use std::process::ExitCode;

use clap::Parser;

use self::args::UsageError;

/// Shows, imports and checks what a server promises about repeated requests.
#[derive(Debug, Parser)]
#[command(name = "onceward", version)]
enum Command {
    Classify(classify::Classify),
    Import(import::Import),
    Verify(Box<verify::Verify>),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Classify(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Verify(command) => command.run().await,
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    Command::parse().run().await.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        if error.is::<UsageError>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}
