//! Arguments that several commands share.

use std::path::Path;
use std::time::Duration;
use std::{env, fmt};

use onceward::header::{AUTHORIZATION, HeaderName, HeaderValue};
use onceward::{Contract, Method, Url};

pub const USER_AGENT: &str = concat!("onceward/", env!("CARGO_PKG_VERSION"));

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
        contract(&self.contract, self.retention, "--retention", Path::new(""))
            .map_err(UsageError::new)
    }
}

/// `name` is a preset, or a file in `directory`. `option` is how the user gives a retention.
pub fn contract(
    name: &str,
    retention: Option<Duration>,
    option: &str,
    directory: &Path,
) -> Result<Contract, String> {
    if name.contains('.') || name.contains(std::path::is_separator) {
        return match retention {
            None => Contract::from_file(directory.join(name)).map_err(|error| error.to_string()),
            Some(_) => Err(format!("{option} is for presets; a file states its own")),
        };
    }
    Contract::preset(name, retention).map_err(|error| {
        let works_with = |retention| Contract::preset(name, retention).is_ok();
        if works_with(None) {
            format!("{error}; leave out {option}")
        } else if works_with(Some(Duration::MAX)) {
            format!("{error}; give it with {option}")
        } else {
            format!("{error}; for a file, write ./NAME")
        }
    })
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

pub fn duration(text: &str) -> Result<Duration, String> {
    crate::text::duration(text, r#"a time such as "30s", "24h" or "7d""#)
}

pub fn retention(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("a key that is kept for no time protects nothing".to_owned()),
        retention => Ok(retention),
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
        Err("give credentials by a variable, not in the URL".to_owned())
    } else {
        Ok(url)
    }
}
