//! A request, spelled as in curl.

mod data;
mod form;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onceward::Method;
use onceward::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderName, HeaderValue, REFERER, USER_AGENT,
};

use self::data::DataArgs;
pub use self::data::RESERVED;
pub use self::form::FormArgs;
use crate::args::{self, UsageError};
use crate::body::Body;

pub type Header = (HeaderName, HeaderValue);

#[derive(Debug, clap::Args)]
pub struct RequestArgs {
    /// The request's method
    #[arg(short = 'X', long, alias = "request", default_value = "POST", value_parser = args::method)]
    pub method: Method,

    /// A header, as "Name: value". "Name:" leaves it out, "Name;" sends it empty, and @FILE has one
    /// on each line
    #[arg(short = 'H', long, value_name = "HEADER")]
    header: Vec<String>,

    #[command(flatten)]
    data: DataArgs,

    /// Basic authentication
    #[arg(short, long, value_name = "USER:PASSWORD")]
    user: Option<String>,

    /// Cookies, as "name=value; other=value"
    #[arg(short = 'b', long, value_name = "COOKIES")]
    cookie: Option<String>,

    /// The User-Agent header
    #[arg(short = 'A', long, value_name = "NAME", default_value = args::USER_AGENT)]
    user_agent: String,

    /// The Referer header
    #[arg(short = 'e', long, value_name = "URL")]
    referer: Option<String>,

    /// Flags that are common in pasted commands, and change no write.
    #[arg(
        hide = true,
        action = clap::ArgAction::Count,
        short = 's',
        short_aliases = ['S', 'f', 'g', 'i', 'L', 'v'],
        long = "silent",
        aliases = ["show-error", "fail", "fail-with-body", "globoff", "include", "location", "verbose", "compressed"],
    )]
    _ignored: u8,
}

impl RequestArgs {
    pub fn read(&self) -> Result<(Vec<Header>, Body), UsageError> {
        let body = Body::new(self.data.read()?);
        let given = self.given_headers()?;
        let mut headers = Vec::new();
        for (name, value) in self.implied_headers(&body)? {
            if !given.iter().any(|(given, _)| *given == name) {
                headers.push(header(name, &value)?);
            }
        }
        headers.extend(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok((headers, body))
    }

    /// Those of `-H`. One without a value is to be left out.
    fn given_headers(&self) -> Result<Vec<(HeaderName, Option<HeaderValue>)>, UsageError> {
        let mut lines = Vec::new();
        for argument in &self.header {
            let Some(path) = argument.strip_prefix('@') else {
                lines.push(argument.clone());
                continue;
            };
            let text = String::from_utf8(data::read_text(path)?)
                .map_err(|_| UsageError::new(format_args!("{path} is not UTF-8 text")))?;
            lines.extend(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
        }
        lines.iter().map(|line| parse_header(line)).collect()
    }

    fn implied_headers(&self, body: &Body) -> Result<Vec<(HeaderName, String)>, UsageError> {
        const JSON: &str = "application/json";
        let content_type = match self.data.is_json() || body.is_json() {
            true => Some(JSON),
            false => self.data.is_given().then_some("application/x-www-form-urlencoded"),
        };
        if self.user.as_ref().is_some_and(|user| !user.contains(':')) {
            return Err(UsageError::new("write -u as USER:PASSWORD, or USER: for no password"));
        }
        if self.cookie.as_ref().is_some_and(|cookie| !cookie.contains('=')) {
            return Err(UsageError::new("write -b as name=value; cookie files are not read"));
        }
        let basic = self.user.as_ref().map(|it| format!("Basic {}", BASE64_STANDARD.encode(it)));
        let implied = [
            (AUTHORIZATION, basic),
            (USER_AGENT, Some(self.user_agent.clone()).filter(|name| !name.is_empty())),
            (ACCEPT, self.data.is_json().then(|| JSON.to_owned())),
            (REFERER, self.referer.clone()),
            (COOKIE, self.cookie.clone()),
            (CONTENT_TYPE, content_type.map(str::to_owned)),
        ];
        Ok(implied.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

/// Whether it says who is calling, as `--token-env` does.
pub fn is_credential((name, _): &Header) -> bool {
    matches!(name.as_str(), "authorization" | "x-api-key" | "api-key")
}

/// These mean something else on a read, so a read that checks on a write leaves them out.
pub fn describes_write(name: &HeaderName) -> bool {
    ["content-", "if-"].iter().any(|prefix| name.as_str().starts_with(prefix))
}

/// Not a parser for clap, whose error would print the value.
fn parse_header(line: &str) -> Result<(HeaderName, Option<HeaderValue>), UsageError> {
    let malformed = || UsageError::new("write each -H as \"Name: value\"");
    let (name, value) = match line.split_once(':') {
        Some((name, value)) => (name, Some(value.trim()).filter(|value| !value.is_empty())),
        None => (line.trim_end().strip_suffix(';').ok_or_else(malformed)?, Some("")),
    };
    let name = name.trim().parse().map_err(|_| malformed())?;
    match value {
        Some(value) => header(name, value).map(|(name, value)| (name, Some(value))),
        None => Ok((name, None)),
    }
}

fn header(name: HeaderName, value: &str) -> Result<Header, UsageError> {
    let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        UsageError::new(format_args!("{name} holds a line break or other control character"))
    })?;
    let mut header: Header = (name, value);
    let is_secret = is_credential(&header);
    header.1.set_sensitive(is_secret);
    Ok(header)
}
