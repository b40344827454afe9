//! `-d` and its relatives, which are joined in the order in which they were given.

use std::fs;
use std::io::{self, Read};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::args::UsageError;

pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Raw,
    Binary,
    UrlEncoded,
    Json,
}

const OPTIONS: [(Kind, &str, &str); 5] = [
    (
        Kind::Text,
        "data",
        "The body, or @FILE without its line breaks; @- is standard input. Several are joined with `&`. It is sent as JSON if it is JSON, else as a form, unless -H says otherwise",
    ),
    (Kind::Raw, "data-raw", "As -d, but a leading @ is only text"),
    (Kind::Binary, "data-binary", "As -d, but a file is sent byte for byte"),
    (Kind::UrlEncoded, "data-urlencode", "As -d, but encodes the value of NAME=VALUE or NAME@FILE"),
    (Kind::Json, "json", "As --data-binary, and asks for JSON in return"),
];

#[derive(Debug)]
pub struct DataArgs(Vec<(Kind, String)>);

impl DataArgs {
    pub fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn is_json(&self) -> bool {
        self.0.iter().any(|(kind, _)| *kind == Kind::Json)
    }

    pub fn read(&self) -> Result<Vec<u8>, UsageError> {
        let mut body = Vec::new();
        for (kind, argument) in &self.0 {
            if !body.is_empty() && *kind != Kind::Json {
                body.push(b'&');
            }
            body.extend(kind.read(argument)?);
        }
        Ok(body)
    }
}

impl Kind {
    fn read(self, argument: &str) -> Result<Vec<u8>, UsageError> {
        match (self, argument.strip_prefix('@')) {
            (Self::UrlEncoded, _) => url_encoded(argument).map(Vec::from),
            (Self::Raw, _) | (_, None) => Ok(argument.into()),
            (Self::Binary | Self::Json, Some(path)) => read_file(path),
            (Self::Text, Some(path)) => {
                Ok(read_text(path)?.into_iter().filter(|byte| !b"\r\n".contains(byte)).collect())
            }
        }
    }
}

fn url_encoded(argument: &str) -> Result<String, UsageError> {
    let (name, value) = match (argument.split_once('='), argument.split_once('@')) {
        (Some((name, value)), _) => (name, value.into()),
        (None, Some((name, path))) => (name, read_file(path)?),
        (None, None) => ("", argument.into()),
    };
    let value = percent_encode(&value, RESERVED).to_string().replace("%20", "+");
    Ok(if name.is_empty() { value } else { format!("{name}={value}") })
}

/// `-` is standard input.
pub fn read_file(path: &str) -> Result<Vec<u8>, UsageError> {
    let mut input = Vec::new();
    match path {
        "-" => io::stdin().read_to_end(&mut input).map(|_| input),
        _ => fs::read(path),
    }
    .map_err(|error| UsageError::new(format_args!("cannot read {path}: {error}")))
}

/// Without the byte-order mark that an editor may have put in front.
pub fn read_text(path: &str) -> Result<Vec<u8>, UsageError> {
    let bytes = read_file(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

// By hand, since derived fields would lose the order among the options.
impl Args for DataArgs {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.map(|(kind, name, help)| {
            let option = Arg::new(name).long(name).help(help).value_name("BODY");
            let option = option.action(ArgAction::Append).allow_hyphen_values(true);
            if kind == Kind::Text { option.short('d').alias("data-ascii") } else { option }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for DataArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for (kind, name, _) in OPTIONS {
            let values = matches.get_many::<String>(name).into_iter().flatten();
            let positions = matches.indices_of(name).into_iter().flatten();
            given.extend(positions.zip(values.map(|value| (kind, value.clone()))));
        }
        given.sort_by_key(|(position, _)| *position);
        Ok(Self(given.into_iter().map(|(_, part)| part).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
