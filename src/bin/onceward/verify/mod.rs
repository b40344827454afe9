//! `onceward verify`: whether a server keeps the promise that its contract makes.

mod judge;
mod probe;
mod snapshot;

use std::process::ExitCode;

use futures_util::future::try_join_all;
use onceward::{Class, Url, Verdict};
use uuid::Uuid;

use self::judge::{Finding, Identity};
use self::probe::{Probe, Reply, StateProbe};
use self::snapshot::Snapshot;
use crate::args::{self, ContractArgs, TokenArgs, UsageError};
use crate::body::Body;
use crate::curl::{self, RequestArgs};
use crate::output;

/// How many requests race under one key.
const BURST: usize = 8;
const COULD_NOT_TEST: u8 = 3;

/// Test that a server keeps its contract. This makes real writes, so aim it at a sandbox
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exits with 1 on a broken promise, and 3 if the test could not be finished."
)]
pub struct Verify {
    #[command(flatten)]
    contract: ContractArgs,

    #[command(flatten)]
    token: TokenArgs,

    #[command(flatten)]
    request: RequestArgs,

    /// A URL whose GET shows the request's effect, to compare after one run and after two
    #[arg(long, value_name = "URL", value_parser = args::url)]
    state: Option<Url>,

    /// A JSON field that may differ between runs, such as a version number
    #[arg(long, value_name = "NAME")]
    ignore: Vec<String>,

    /// Send the requests. Without it, only say what would be sent
    #[arg(long)]
    yes: bool,

    /// Where to send the request
    #[arg(value_parser = args::url)]
    url: Url,
}

impl Verify {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let contract = self.contract.load()?;
        let class = contract.classify(&self.request.method, self.url.path());
        let rule = contract.explain(&self.request.method, self.url.path());
        let request = format!("{} {}", self.request.method, self.url.path());
        if class != Class::Keyed && self.state.is_none() {
            return Err(UsageError::new(format_args!(
                "{request} is {class} and not keyed ({rule}), so only its state can show a second effect; give --state URL"
            ))
            .into());
        }

        let (mut headers, body) = self.request.read()?;
        if let Some((name, _)) = headers.iter().find(|header| curl::is_credential(header)) {
            return Err(UsageError::new(format_args!(
                "other users can read arguments, so give {name} with --token-env, and --token-header unless it is a bearer token"
            ))
            .into());
        }
        headers.extend(self.token.header()?);
        let state = self.state.as_ref().map(|state| {
            // The token and the headers are for the request's own origin.
            let shared = if state.origin() == self.url.origin() { &headers[..] } else { &[] };
            StateProbe::new(state, shared, &self.ignore)
        });
        let mut session = Session {
            state: state.transpose()?,
            probe: Probe::new(contract, &self.request.method, &self.url, headers, &self.ignore)?,
            findings: Vec::new(),
        };

        output::line(format_args!("{request} is {class}: {rule}"))?;
        if !self.yes {
            return self.describe(class);
        }
        let ran = match class {
            Class::Keyed => session.check_keys(&body).await,
            _ => session.check_state(class, &body).await,
        };
        session.conclude(ran)
    }

    fn describe(&self, class: Class) -> anyhow::Result<ExitCode> {
        let origin = self.url.origin().ascii_serialization();
        output::line(format_args!(
            "Nothing was sent. With --yes, these real writes would go to {origin}:"
        ))?;
        if class == Class::Keyed {
            output::line("  2 in turn under one key")?;
            output::line("  1 under a fresh key, as the control")?;
            output::line(format_args!("  {BURST} at once under a third key"))?;
            output::line("  1 with another body under the first key")?;
            output::line(format_args!(
                "That is 3 effects if the server honours keys, and {} if it does not.",
                BURST + 4
            ))?;
        } else {
            output::line("  2 in turn")?;
        }
        if let Some(state) = &self.state {
            output::line(format_args!(
                "The state would be read from {} between them.",
                state.path()
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Session {
    probe: Probe,
    state: Option<StateProbe>,
    findings: Vec<Finding>,
}

impl Session {
    async fn check_keys(&mut self, body: &Body) -> anyhow::Result<()> {
        let [key, control_key, burst_key] = [(); 3].map(|()| Uuid::new_v4().to_string());

        let before = self.read_state().await?;
        let first = self.send_first(Some(&key), body).await?;
        let after_one = self.read_state().await?;
        let repeat = self.probe.send_patiently(&key, body).await?;
        let after_two = self.read_state().await?;
        let control = self.probe.send(Some(&control_key), body).await?;
        let identity = Identity::learn(&first, &control);
        self.report("fresh key", judge::control(&identity, &control))?;
        self.report("same key twice", judge::repeat(&identity, &first, &repeat))?;
        if let (Some(before), Some(after_one), Some(after_two)) = (&before, &after_one, &after_two)
        {
            self.report("state after two", judge::second_run(before, after_one, after_two))?;
        }

        let after_control = self.read_state().await?;
        let burst =
            try_join_all((0..BURST).map(|_| self.probe.send(Some(&burst_key), body))).await?;
        self.report("same key at once", judge::burst(&identity, &burst))?;
        let after_burst = self.read_state().await?;
        if let (Some(before), Some(after_control), Some(after_burst)) =
            (&after_two, &after_control, &after_burst)
        {
            self.report("state after race", judge::growth(before, after_control, after_burst))?;
        }

        let Some(other) = body.altered() else {
            let finding = Finding::Unproven("the body has no value to change".to_owned());
            return self.report("another body", finding);
        };
        let reply = self.probe.send(Some(&key), &other).await?;
        let after_other = self.read_state().await?;
        let changes = after_burst.zip(after_other).map(|(before, after)| before.changes(&after));
        let changes = changes.unwrap_or_default();
        self.report("another body", judge::other_body(&identity, &first, &reply, &changes))
    }

    async fn check_state(&mut self, class: Class, body: &Body) -> anyhow::Result<()> {
        let before = self.read_state().await?.unwrap_or_default();
        self.send_first(None, body).await?;
        let after_one = self.read_state().await?.unwrap_or_default();
        if class == Class::Safe {
            return self.report("state after one", judge::no_effect(&before, &after_one));
        }
        let repeat = self.probe.send(None, body).await?;
        let after_two = self.read_state().await?.unwrap_or_default();
        let finding = match judge::second_run(&before, &after_one, &after_two) {
            Finding::Kept(_) if repeat.is_temporary_failure() => {
                Finding::Unproven(format!("the second run got {repeat}"))
            }
            finding => finding,
        };
        self.report("state after two", finding)
    }

    async fn send_first(&self, key: Option<&str>, body: &Body) -> anyhow::Result<Reply> {
        let reply = self.probe.send(key, body).await?;
        anyhow::ensure!(
            reply.verdict == Verdict::Applied,
            "the first request must succeed, but got {reply}{}",
            reply.excerpt()
        );
        Ok(reply)
    }

    async fn read_state(&self) -> anyhow::Result<Option<Snapshot>> {
        match &self.state {
            Some(state) => state.read().await.map(Some),
            None => Ok(None),
        }
    }

    fn report(&mut self, check: &str, finding: Finding) -> anyhow::Result<()> {
        match &finding {
            Finding::Kept(why) => output::line(format_args!("ok        {check}: {why}"))?,
            Finding::Broken(why) => output::line(format_args!("FAILED    {check}: {why}"))?,
            Finding::Unproven(why) => {
                output::line(format_args!("unproven  {check}: {why}, so this proves nothing"))?;
            }
        }
        self.findings.push(finding);
        Ok(())
    }

    fn conclude(self, ran: anyhow::Result<()>) -> anyhow::Result<ExitCode> {
        let count =
            |is: fn(&Finding) -> bool| self.findings.iter().filter(|found| is(found)).count();
        let kept = count(|finding| matches!(finding, Finding::Kept(_)));
        let broken = count(|finding| matches!(finding, Finding::Broken(_)));
        let unproven = self.findings.len() - kept - broken;
        let unless_broken = match ran {
            Err(error) if error.is::<UsageError>() && broken == 0 => return Err(error),
            Err(error) => {
                output::note(format_args!("error: the test could not go on: {error:#}"));
                ExitCode::from(COULD_NOT_TEST)
            }
            Ok(()) => {
                output::line(format_args!("{kept} ok, {broken} broken, {unproven} unproven"))?;
                if unproven > 0 && self.state.is_none() {
                    output::line("With --state URL, the effects themselves are compared.")?;
                }
                ExitCode::SUCCESS
            }
        };
        Ok(if broken > 0 { ExitCode::FAILURE } else { unless_broken })
    }
}
