//! The `onceward` command.

mod args;
mod body;
mod classify;
mod curl;
mod import;
mod journal;
mod migrate;
mod output;
mod presets;
mod send;
#[path = "../../contract/file/text.rs"]
mod text;
mod verify;
mod worker;

use std::process::ExitCode;

use clap::Parser;

use self::args::UsageError;

const USAGE: u8 = 2;

/// Checks what a server promises about repeated requests, and finishes operations left in doubt.
#[derive(Debug, Parser)]
#[command(name = "onceward", version)]
enum Command {
    Classify(classify::Classify),
    Import(import::Import),
    Migrate(migrate::Migrate),
    Presets(presets::Presets),
    Send(Box<send::Send>),
    Verify(Box<verify::Verify>),
    Worker(worker::Work),
    #[command(flatten)]
    Journal(journal::Command),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Classify(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Migrate(command) => command.run().await,
            Self::Presets(command) => command.run(),
            Self::Send(command) => Ok(command.run().await),
            Self::Verify(command) => command.run().await,
            Self::Worker(command) => command.run().await,
            Self::Journal(command) => command.run().await,
        }
    }
}

/// clap quotes an argument that it cannot place, such as a database URL without `--journal`.
fn refuse(error: &clap::Error) -> ExitCode {
    let message = output::without_passwords(error);
    if message == error.to_string() {
        error.exit();
    }
    message.lines().for_each(output::note);
    ExitCode::from(USAGE)
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(error) => return refuse(&error),
    };
    command.run().await.unwrap_or_else(|error| {
        output::error(&error);
        if error.is::<UsageError>() { ExitCode::from(USAGE) } else { ExitCode::FAILURE }
    })
}
