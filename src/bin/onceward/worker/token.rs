//! Where a credential comes from, and where it goes on a request. No error shows one, nor the
//! name that was given for one, which may be the secret itself by mistake.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onceward::header::{AUTHORIZATION, HeaderName, HeaderValue};
use onceward::{ClientBuilder, Credentials};
use tokio::task::spawn_blocking;

use super::config::Text;
use super::source::Source;
use crate::args::UsageError;

#[derive(Clone)]
pub enum Placement {
    Scheme(String),
    Basic,
    Header(HeaderName),
    Query(String),
}

#[derive(Clone)]
pub enum Secret {
    Header(HeaderName, HeaderValue),
    Query(String, String),
}

pub enum Token {
    Fixed(Secret),
    File(PathBuf, Placement),
}

impl Placement {
    pub fn new(
        scheme: &Option<Text>,
        header: &Option<Text>,
        query: &Option<Text>,
        source: &Source,
    ) -> Result<Self, UsageError> {
        if let Some(second) = [scheme, header, query].into_iter().flatten().nth(1) {
            let why = "give only one of token_scheme, token_header and token_query";
            return Err(source.error(second, why));
        }
        let Some(text) = scheme.as_ref().or(header.as_ref()).or(query.as_ref()) else {
            return Ok(Self::Scheme("Bearer".into()));
        };
        let word = text.get_ref().trim();
        let name: HeaderName = word
            .parse()
            .map_err(|_| source.error(text, "write one word, such as Basic or X-API-Key"))?;
        Ok(match name.as_str() {
            _ if header.is_some() => Self::Header(name),
            _ if query.is_some() => Self::Query(word.into()),
            "basic" => Self::Basic,
            "bearer" => Self::Scheme("Bearer".into()),
            _ => Self::Scheme(word.into()),
        })
    }

    fn place(&self, token: &str) -> Result<Secret, &'static str> {
        let token = token.trim_start_matches('\u{feff}').trim();
        let (name, value) = match self {
            _ if token.is_empty() => return Err("is empty"),
            _ if token.contains(char::is_control) => return Err("has more than one line"),
            Self::Query(name) => return Ok(Secret::Query(name.clone(), token.into())),
            Self::Header(name) => (name.clone(), token.into()),
            Self::Scheme(scheme) => (AUTHORIZATION, format!("{scheme} {token}")),
            Self::Basic if !token.contains(':') => {
                return Err("must hold user:password, or user: for no password");
            }
            Self::Basic => (AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(token))),
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| "holds text unfit for a header")?;
        value.set_sensitive(true);
        Ok(Secret::Header(name, value))
    }

    fn read(&self, path: &Path) -> Result<Secret, String> {
        let text = fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"));
        let secret = text.and_then(|text| Ok(self.place(&text)?));
        secret.map_err(|why| format!("the file that token_file names {why}"))
    }
}

impl Token {
    pub fn new(
        variable: &Option<Text>,
        file: &Option<Text>,
        placement: &Placement,
        source: &Source,
    ) -> Result<Option<Self>, UsageError> {
        match (variable, file) {
            (None, None) => Ok(None),
            (Some(_), Some(file)) => {
                Err(source.error(file, "give token_env or token_file, not both"))
            }
            (Some(variable), None) => {
                let token = env::var(variable.get_ref()).map_err(|_| "is not set");
                let secret = token.and_then(|token| placement.place(&token)).map_err(|why| {
                    source.error(variable, format_args!("the variable that token_env names {why}"))
                })?;
                Ok(Some(Self::Fixed(secret)))
            }
            (None, Some(file)) => {
                let path = source.directory().join(file.get_ref());
                placement.read(&path).map_err(|why| source.error(file, why))?;
                Ok(Some(Self::File(path, placement.clone())))
            }
        }
    }

    pub fn give_to(self, client: ClientBuilder) -> ClientBuilder {
        if let Self::Fixed(Secret::Header(name, value)) = self {
            return client.default_header(name, value);
        }
        let token = Arc::new(self);
        client.credentials(move |_| {
            let token = Arc::clone(&token);
            async {
                Ok(match spawn_blocking(move || token.current()).await?? {
                    Secret::Header(name, value) => Credentials::new().header(name, value),
                    Secret::Query(name, value) => Credentials::new().query(name, value),
                })
            }
        })
    }

    fn current(&self) -> Result<Secret, String> {
        match self {
            Self::Fixed(secret) => Ok(secret.clone()),
            Self::File(path, placement) => placement.read(path),
        }
    }
}
