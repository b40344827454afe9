//! The config file: which APIs there are, and how to call each. `reference.toml` shows it all.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use onceward::{Client, ClientBuilder, Contract, MemoryJournal, RetryPolicy, Url, Worker};
use serde::Deserialize;
use toml::Spanned;

use super::look_up::{self, LookUp, LookUpTable};
use super::source::Source;
use super::tls;
use super::token::{Placement, Token};
use crate::args::{self, USER_AGENT, UsageError};

pub type Text = Spanned<String>;
/// Gives a worker its settings.
pub type Tune = Box<dyn Fn(Worker) -> Worker>;

/// One credential at one API. Each has a client and a worker of its own, since only a client's
/// fixed credential keeps an operation to its account.
pub struct Sender {
    pub base: Url,
    /// Complete but for its journal.
    pub client: ClientBuilder,
    pub scope: Option<String>,
    pub tune: Tune,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    api: Vec<Spanned<Api>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[api]] table")]
struct Api {
    base_url: Text,
    contract: Option<Text>,
    retention: Option<Text>,

    token_env: Option<Text>,
    token_file: Option<Text>,
    token_scheme: Option<Text>,
    token_header: Option<Text>,
    token_query: Option<Text>,
    account: Option<Id>,
    #[serde(default)]
    headers: BTreeMap<String, String>,

    #[serde(default)]
    rows_from_rust: bool,
    concurrency: Option<NonZeroUsize>,
    rate_limit: Option<NonZeroU32>,
    timeout: Option<Period>,
    schedule: Option<Spanned<Vec<Period>>>,
    poll_every: Option<Period>,
    lease: Option<Period>,
    quiet_period: Option<Period>,
    store_answers: Option<bool>,
    keep_settled: Option<Period>,

    #[serde(default)]
    scope: BTreeMap<Id, Spanned<Login>>,
    #[serde(default)]
    look_up: Vec<LookUpTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with token_env or token_file")]
struct Login {
    token_env: Option<Text>,
    token_file: Option<Text>,
    account: Option<Id>,
}

/// Of a scope or an account.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Id(String);

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_valid = (1..=512).contains(&id.len()) && !id.contains(char::is_control);
        is_valid
            .then_some(Self(id))
            .ok_or("an id must be 1 to 512 bytes, without control characters")
    }
}

/// More than zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String", expecting = "a time such as \"30s\"")]
struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match args::duration(&text)? {
            Duration::ZERO => Err("the time must be more than zero".into()),
            period => Ok(Self(period)),
        }
    }
}

/// Checks all that can be checked without a database. There is at least one sender.
pub fn read(path: &Path) -> Result<Vec<Sender>, UsageError> {
    let source = Source::read(path)?;
    let (mut bases, mut senders) = (Vec::new(), Vec::new());
    for api in source.parse::<File>()?.api {
        let (start, api) = (api.span().start, api.into_inner());
        let base = api.base().map_err(|why| source.error(&api.base_url, why))?;
        if bases.iter().any(|earlier| overlap(earlier, &base)) {
            let why = "base_url overlaps that of an earlier [[api]], so a row could go to either";
            return Err(source.error(&api.base_url, why));
        }
        senders.extend(api.senders(&base, start, &source)?);
        bases.push(base);
    }
    if senders.is_empty() {
        return Err(source.error_at(0, "there is no [[api]]; `onceward worker --help` shows one"));
    }
    Ok(senders)
}

fn overlap(a: &Url, b: &Url) -> bool {
    let [a, b] = [a, b].map(|url| format!("{}/", url.as_str().trim_end_matches('/')));
    a.starts_with(&b) || b.starts_with(&a)
}

impl Api {
    fn base(&self) -> Result<Url, String> {
        let url = args::url(self.base_url.get_ref()).map_err(|why| format!("base_url: {why}"))?;
        match url.query().or(url.fragment()) {
            Some(_) => Err("base_url may not have a query or a #".into()),
            None => Ok(url),
        }
    }

    fn senders(
        &self,
        base: &Url,
        start: usize,
        source: &Source,
    ) -> Result<Vec<Sender>, UsageError> {
        let contract = self.contract(source)?;
        let placement =
            Placement::new(&self.token_scheme, &self.token_header, &self.token_query, source)?;
        let origin = base.origin().ascii_serialization();
        let look_ups = self.look_up.iter().map(|table| LookUp::new(table, &origin, source));
        let look_ups: Arc<[LookUp]> = look_ups.collect::<Result<_, _>>()?;
        if let Some(schedule) = self.schedule.as_ref().filter(|waits| waits.get_ref().is_empty()) {
            return Err(source.error(schedule, "the schedule needs at least one wait"));
        }

        let own = Token::new(&self.token_env, &self.token_file, &placement, source)?;
        let mut logins = Vec::new();
        if own.is_some() || self.scope.is_empty() {
            logins.push((None, own, &self.account));
        }
        for (scope, table) in &self.scope {
            let Login { token_env, token_file, account } = table.get_ref();
            let token = Token::new(token_env, token_file, &placement, source)?
                .ok_or_else(|| source.error(table, "a scope needs token_env or token_file"))?;
            logins.push((Some(scope.0.clone()), Some(token), account));
        }
        let placed_by = [&self.token_scheme, &self.token_header, &self.token_query];
        if let ([(_, None, _)], Some(field)) = (&logins[..], placed_by.into_iter().flatten().next())
        {
            return Err(source.error(field, "there is no token; add token_env or token_file"));
        }

        let client = || {
            let client = self.client(base).contract(contract.clone());
            look_up::declare(client, Arc::clone(&look_ups))
        };
        client()
            .journal(MemoryJournal::new())
            .build()
            .map_err(|why| source.error_at(start, why))?;
        let sender = |(scope, token, account): (_, Option<Token>, &Option<Id>)| {
            let client = set(client(), token, |client, token| token.give_to(client));
            let client = set(client, account.as_ref(), |client, id| client.account(&id.0));
            Sender { base: base.clone(), client, scope, tune: self.tune() }
        };
        Ok(logins.into_iter().map(sender).collect())
    }

    fn contract(&self, source: &Source) -> Result<Contract, UsageError> {
        let retention = self
            .retention
            .as_ref()
            .map(|text| args::retention(text.get_ref()).map_err(|why| source.error(text, why)));
        let name = self.contract.as_ref().map_or("http", |name| name.get_ref());
        let place = self.contract.as_ref().or(self.retention.as_ref()).unwrap_or(&self.base_url);
        args::contract(name, retention.transpose()?, "`retention`", source.directory())
            .map_err(|why| source.error(place, why))
    }

    fn client(&self, base: &Url) -> ClientBuilder {
        let mut client = tls::share(Client::builder(base)).user_agent(USER_AGENT);
        client = self
            .headers
            .iter()
            .fold(client, |client, (name, value)| client.default_header(name, value));
        client = set(client, self.rate_limit, |client, limit| client.rate_limit(limit.get()));
        client = set(client, self.timeout, |client, Period(timeout)| {
            client.retry(
                RetryPolicy::default().attempt_timeout(timeout).deadline(timeout.saturating_mul(3)),
            )
        });
        client = set(client, self.quiet_period, |client, period| client.quiet_period(period.0));
        client = set(client, self.keep_settled, |client, period| client.keep_settled(period.0));
        set(client, self.store_answers, ClientBuilder::store_answers)
    }

    fn tune(&self) -> Tune {
        let Self { rows_from_rust, concurrency, poll_every, lease, .. } = *self;
        let schedule = self.schedule.clone().map(Spanned::into_inner);
        let has_scopes = !self.scope.is_empty();
        Box::new(move |mut worker| {
            if !rows_from_rust {
                worker = worker.only_rows_from_sql();
            }
            // A scope that was left out must not be charged to the account of another token.
            if !has_scopes {
                worker = worker.all_scopes();
            }
            worker = set(worker, concurrency, |worker, rows| worker.concurrency(rows.get()));
            worker = set(worker, poll_every, |worker, period| worker.poll_every(period.0));
            worker = set(worker, lease, |worker, period| worker.lease(period.0));
            set(worker, schedule.as_ref(), |worker, waits| {
                worker.schedule(waits.iter().map(|wait| wait.0))
            })
        })
    }
}

/// A setting that the file leaves out keeps the library's default.
fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
