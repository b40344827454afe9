//! Sending, through the same client and contract that an application would use.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, ensure};
use onceward::header::LOCATION;
use onceward::{
    Client, Contract, ErrorKind, MemoryJournal, Method, Response, RetryPolicy, StatusCode, Url,
    Verdict,
};
use url::Position;
use uuid::Uuid;

use super::snapshot::Snapshot;
use crate::args::UsageError;
use crate::body::Body;
use crate::curl::{Header, describes_write};

/// One request, ready to be sent any number of times.
pub struct Probe {
    client: Client,
    method: Method,
    path_and_query: String,
    headers: Vec<Header>,
    ignored: Vec<String>,
}

impl Probe {
    pub fn new(
        contract: Contract,
        method: &Method,
        url: &Url,
        headers: Vec<Header>,
        ignored: &[String],
    ) -> Result<Self, UsageError> {
        let client = Client::builder(&url[..Position::BeforePath])
            .contract(contract)
            .journal(MemoryJournal::new())
            .build();
        Ok(Self {
            client: client.map_err(UsageError::new)?,
            method: method.clone(),
            path_and_query: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            headers,
            ignored: ignored.to_vec(),
        })
    }

    fn request(&self) -> onceward::RequestBuilder {
        // Each send has a new scope, so that the journal does not answer a repeat for the server.
        let client = self.client.scoped(Uuid::new_v4().to_string());
        let request = client.request(self.method.clone(), &self.path_and_query);
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub async fn send(&self, key: Option<&str>, body: &Body) -> Result<Reply, UsageError> {
        self.send_with(RetryPolicy::default().max_attempts(1), key, body).await
    }

    /// Some servers store an answer only after they have sent it, so this gives them time.
    pub async fn send_patiently(&self, key: &str, body: &Body) -> Result<Reply, UsageError> {
        let policy = RetryPolicy::default().max_attempts(4).base_delay(Duration::from_millis(500));
        self.send_with(policy, Some(key), body).await
    }

    async fn send_with(
        &self,
        policy: RetryPolicy,
        key: Option<&str>,
        body: &Body,
    ) -> Result<Reply, UsageError> {
        let mut request = self.request().retry(policy).body(body.bytes.clone());
        if let Some(key) = key {
            request = request.key(key);
        }
        match request.send().await {
            Ok(response) => Ok(Reply::of(&response, key, &self.ignored)),
            Err(error) => match error.response() {
                Some(response) => Ok(Reply::of(response, key, &self.ignored)),
                None if error.kind() == ErrorKind::InvalidRequest => Err(UsageError::new(error)),
                None => Ok(Reply::missing(&error)),
            },
        }
    }
}

pub struct Reply {
    pub verdict: Verdict,
    pub existing_id: Option<String>,
    pub snapshot: Snapshot,
    status: Option<StatusCode>,
    replayed: bool,
    /// The body, or why there is none.
    text: String,
}

impl Reply {
    fn of(response: &Response, key: Option<&str>, ignored: &[String]) -> Self {
        // An echo of the key would make two replies differ even where the effect is one.
        let masked =
            |text: &str| key.map_or_else(|| text.to_owned(), |key| text.replace(key, "KEY"));
        let text = response.text();
        let mut snapshot = Snapshot::of(&masked(&text), ignored);
        if let Some(location) = response.headers().get(LOCATION) {
            snapshot.set("Location", masked(&String::from_utf8_lossy(location.as_bytes())));
        }
        Self {
            verdict: response.verdict(),
            existing_id: response.existing_id().map(masked),
            snapshot,
            status: Some(response.status()),
            replayed: response.replayed(),
            text,
        }
    }

    fn missing(error: &onceward::Error) -> Self {
        let fault = error.attempts().last().and_then(|attempt| attempt.fault());
        Self {
            verdict: Verdict::Indeterminate,
            existing_id: None,
            snapshot: Snapshot::default(),
            status: None,
            replayed: false,
            text: fault.map_or_else(|| error.kind().to_string(), |fault| fault.to_string()),
        }
    }

    /// Whether the server was busy or failing, so that the reply says nothing about the key.
    pub fn is_temporary_failure(&self) -> bool {
        let throttled =
            self.status.is_some_and(|status| matches!(status.as_u16(), 408 | 425 | 429 | 500..));
        matches!(self.verdict, Verdict::Indeterminate | Verdict::Unprocessed)
            || (self.verdict == Verdict::Refused && throttled)
    }

    /// The start of the body, to follow the status in a message.
    pub fn excerpt(&self) -> String {
        let words: Vec<_> = self.text.split_whitespace().collect();
        if words.is_empty() { String::new() } else { format!(": {:.300}", words.join(" ")) }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(status) = self.status else { return f.write_str("no reply") };
        match self.verdict {
            Verdict::Applied if self.replayed => write!(f, "{status} (marked as a replay)"),
            Verdict::Applied | Verdict::Refused | Verdict::Indeterminate => write!(f, "{status}"),
            verdict => write!(f, "{status} ({verdict})"),
        }
    }
}

pub struct StateProbe(Probe);

impl StateProbe {
    pub fn new(url: &Url, headers: &[Header], ignored: &[String]) -> Result<Self, UsageError> {
        let headers = headers.iter().filter(|(name, _)| !describes_write(name)).cloned().collect();
        Probe::new(Contract::http(), &Method::GET, url, headers, ignored).map(Self)
    }

    /// Reads twice, to learn which fields change by themselves.
    pub async fn read(&self) -> anyhow::Result<Snapshot> {
        let earlier = self.read_once().await?;
        Ok(self.read_once().await?.steadied_by(&earlier))
    }

    async fn read_once(&self) -> anyhow::Result<Snapshot> {
        let request = self.0.request().retry(RetryPolicy::default().max_attempts(3));
        let response = request.send().await.context("cannot read the state")?;
        let status = response.status();
        let absent = matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE);
        ensure!(response.is_success() || absent, "cannot read the state: it got {status}");
        let mut snapshot = if absent {
            Snapshot::default()
        } else {
            Snapshot::of(&response.text(), &self.0.ignored)
        };
        snapshot.set("the status", status.to_string());
        Ok(snapshot)
    }
}
