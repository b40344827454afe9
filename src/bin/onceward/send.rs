//! `onceward send`: one named write, with its outcome as the exit code.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use onceward::{Client, Error, ErrorKind, Outcome, Response, RetryPolicy};

use crate::args::{self, ContractArgs, TokenArgs, UsageError};
use crate::curl::{self, FormArgs, RequestArgs};
use crate::journal::{self, IfMissing};
use crate::{USAGE, output};

const NOT_APPLIED: u8 = 1;
const UNKNOWN: u8 = 3;

/// Send one write, so that running the same command again cannot apply it twice
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Prints the answer's body, and the attempts on standard error. Exits with 0 if the write is applied,
1 if it provably is not, 3 if that is unknown or the journal will not open, and 2 if the command is
wrong and this run sent nothing.")]
pub struct Send {
    /// A SQLite file or a postgres:// URL. If it is encrypted, set ONCEWARD_KEYS
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    journal: PathBuf,

    /// Make the journal if there is none. Without this, a mistyped path is an error
    #[arg(long)]
    create: bool,

    #[command(flatten)]
    contract: ContractArgs,

    #[command(flatten)]
    token: TokenArgs,

    /// Names this one action, such as `payout/2026-12`. A run with the same name is the same write
    #[arg(long)]
    name: String,

    /// Any id for the account. While it stays the same, a new secret may finish what the old began
    #[arg(long, value_name = "ID")]
    account: Option<String>,

    /// The tenant within which the name holds
    #[arg(long, value_name = "ID")]
    scope: Option<String>,

    #[command(flatten)]
    request: RequestArgs,

    #[command(flatten)]
    form: FormArgs,

    /// The time for one attempt; 30s by default
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    attempt_timeout: Option<Duration>,

    /// The time for all attempts and waits; 90s by default
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    deadline: Option<Duration>,

    /// Where to send the request
    #[arg(required_unless_present = "url_option")]
    url: Option<String>,

    /// curl's other way to give it.
    #[arg(long = "url", hide = true, conflicts_with = "url")]
    url_option: Option<String>,
}

impl Send {
    /// Returns no error, since other commands exit with 1 for one, which here is a proof.
    pub async fn run(self) -> ExitCode {
        match self.send().await {
            Ok(Ok(response)) => answered(&response),
            Ok(Err(error)) => failed(error),
            Err(error) => {
                output::error(&error);
                ExitCode::from(if error.is::<UsageError>() { USAGE } else { UNKNOWN })
            }
        }
    }

    async fn send(&self) -> anyhow::Result<Result<Response, Error>> {
        let address = self.url.as_deref().or(self.url_option.as_deref()).unwrap_or_default();
        // Not parsed by clap, whose error would quote the query.
        let url =
            args::url(address).map_err(|why| UsageError::new(format_args!("bad URL: {why}")))?;
        ensure!(
            url.fragment().is_none(),
            UsageError::new("the URL has a `#`, and would be cut there; write it as %23")
        );
        let ((headers, body), form) = (self.request.read()?, self.form.read()?);
        let (mut credentials, headers): (Vec<_>, Vec<_>) =
            headers.into_iter().partition(curl::is_credential);
        if !credentials.is_empty() {
            output::note("note: other users can read arguments; --token-env keeps a secret out");
        }
        credentials.extend(self.token.header()?);
        let mut client = Client::builder(url.origin().ascii_serialization())
            .contract(self.contract.load()?)
            .retry(self.policy())
            .on_attempt(|attempt| output::note(attempt));
        if let Some(account) = &self.account {
            client = client.account(account);
        }
        for (name, value) in credentials {
            client = client.default_header(name, value);
        }

        let if_missing = if self.create { IfMissing::Create } else { IfMissing::Fail };
        let journal = journal::open(&self.journal, if_missing).await?;
        let mut client = client.journal(journal).build().map_err(UsageError::new)?;
        if let Some(scope) = &self.scope {
            client = client.scoped(scope);
        }
        let mut request = client.request(self.request.method.clone(), address);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let request = match form {
            Some(form) => request.multipart(form),
            None => request.body(body.bytes),
        };
        let sent = request.operation(&self.name).send().await;
        client.shutdown().await;
        Ok(sent)
    }

    fn policy(&self) -> RetryPolicy {
        let policy = RetryPolicy::default();
        let policy = self.attempt_timeout.map_or(policy, |timeout| policy.attempt_timeout(timeout));
        self.deadline.map_or(policy, |deadline| policy.deadline(deadline))
    }
}

fn answered(response: &Response) -> ExitCode {
    if response.attempts().is_empty() {
        output::note(format_args!(
            "nothing sent; the journal has the answer: {}",
            response.status()
        ));
    }
    if let Err(error) = output::body(response) {
        output::note(format_args!("cannot print the answer: {error}"));
    }
    if response.is_success() { ExitCode::SUCCESS } else { ExitCode::from(NOT_APPLIED) }
}

/// The last reply is not printed: it is no answer, and a script might take it for one.
fn failed(error: Error) -> ExitCode {
    let code = match error.outcome() {
        Outcome::Applied => ExitCode::SUCCESS,
        Outcome::NotApplied if error.kind() == ErrorKind::InvalidRequest => ExitCode::from(USAGE),
        Outcome::NotApplied => ExitCode::from(NOT_APPLIED),
        Outcome::Unknown => ExitCode::from(UNKNOWN),
    };
    output::error(&error.into());
    code
}
