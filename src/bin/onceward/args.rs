//! Arguments that several commands share.

use std::time::Duration;
use std::{env, fmt};

use onceward::header::{AUTHORIZATION, HeaderName, HeaderValue};
use onceward::{Contract, Method, Url};
use serde_json::json;

/// The command cannot be run as it was given. It exits with 2, as clap's own errors do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

#[derive(Debug, clap::Args)]
pub struct ContractArgs {
    /// A preset such as `stripe`, or a contract file (any name with a dot or a slash)
    #[arg(long, value_name = "NAME|FILE")]
    contract: String,

    /// How long the server keeps a key, such as `24h`, for a preset that needs it
    #[arg(long, value_name = "DURATION", value_parser = retention)]
    retention: Option<Duration>,
}

impl ContractArgs {
    pub fn load(&self) -> Result<Contract, UsageError> {
        let name = &self.contract;
        if name.contains('.') || name.contains(std::path::is_separator) {
            return match self.retention {
                None => Contract::from_file(name).map_err(UsageError::new),
                Some(_) => {
                    Err(UsageError::new("--retention is for presets; a file states its own"))
                }
            };
        }
        Contract::preset(name, self.retention).map_err(|error| {
            let works_with = |retention| Contract::preset(name, retention).is_ok();
            let remedy = if works_with(None) {
                "leave out --retention"
            } else if works_with(Some(Duration::MAX)) {
                "give it with --retention"
            } else {
                "for a file, write ./NAME"
            };
            UsageError::new(format_args!("{error}; {remedy}"))
        })
    }
}

/// A token is never an argument, which every user of the machine could read.
#[derive(Debug, clap::Args)]
pub struct TokenArgs {
    /// The environment variable that holds the bearer token
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,

    /// Send the token as the whole value of this header, such as `X-API-Key`
    #[arg(long, value_name = "NAME", requires = "token_env")]
    token_header: Option<HeaderName>,
}

impl TokenArgs {
    /// The header that carries the token, marked as sensitive so that it is never stored.
    pub fn header(&self) -> Result<Option<(HeaderName, HeaderValue)>, UsageError> {
        let Some(variable) = &self.token_env else { return Ok(None) };
        // The name stays out of messages, in case the token was given in its place.
        let unusable =
            |why| UsageError::new(format_args!("the variable that --token-env names {why}"));
        let token = env::var(variable).unwrap_or_default();
        let (name, value) = match (&self.token_header, token.trim()) {
            (_, "") => return Err(unusable("is unset or empty")),
            (Some(name), token) => (name.clone(), token.to_owned()),
            (None, token) => (AUTHORIZATION, format!("Bearer {token}")),
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| unusable("holds text unfit for a header"))?;
        value.set_sensitive(true);
        Ok(Some((name, value)))
    }
}

pub fn retention(text: &str) -> Result<Duration, String> {
    // What a contract file would refuse is refused here too.
    serde_json::from_value::<Contract>(json!({"key": {"retention": text}}))
        .map_err(|error| error.to_string())?;
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("a key that is kept for no time protects nothing".to_owned()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

pub fn method(text: &str) -> Result<Method, http::method::InvalidMethod> {
    text.to_ascii_uppercase().parse()
}

pub fn url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        Err("it must start with http:// or https://".to_owned())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("give credentials with --token-env, not in the URL".to_owned())
    } else {
        Ok(url)
    }
}
