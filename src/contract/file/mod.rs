//! Contract files: TOML or JSON text, in and out.

mod convert;
mod format;
mod text;

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::de::DeValue;

use self::convert::{Flaw, Place};
use self::format::{Document, Retention, VersionOnly};
use super::Contract;
use crate::ConfigError;
use crate::types::json::Node;

impl Contract {
    /// Reads a contract file of up to 16 MiB, in TOML or JSON. An error names the file, line and
    /// column. For a file built into the program, use `include_str!(…).parse()`.
    ///
    /// ```
    /// use onceward::{Class, Contract, Method};
    ///
    /// let contract: Contract = r#"
    ///     extends = "stripe"
    ///
    ///     [[route]]
    ///     match = "POST /v1/invoices/create_preview"
    ///     class = "safe"
    /// "#.parse()?;
    /// assert_eq!(contract.classify(&Method::POST, "/v1/invoices/create_preview"), Class::Safe);
    /// # Ok::<(), onceward::ConfigError>(())
    /// ```
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = text::read(path, "a contract file").map_err(ConfigError::new)?;
        let mut source = Source::new(&text);
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            source.syntax = Syntax::Json;
        }
        source.contract().map_err(|error| ConfigError::new(format!("{}: {error}", path.display())))
    }

    /// The text of a TOML file that reads back as this contract, with any preset written out in
    /// full. For JSON, serialize the contract with `serde_json`.
    pub fn to_toml(&self) -> String {
        let mut document = Document::from(self);
        // `route = []` would clash with a `[[route]]` that someone adds later.
        document.route.take_if(|routes| routes.is_empty());
        toml::to_string(&document).expect("TOML has a form for every value in a contract")
    }
}

/// Reads a preset's file, and says whether its key table leaves the retention to the user. If so,
/// the contract has a retention of zero, which allows no repeat.
pub(super) fn read_preset(text: &str) -> Result<(Contract, bool), ConfigError> {
    let source = Source::new(text);
    let mut document: Document = source.read()?;
    let unstated = document.key.as_mut().filter(|key| key.retention.is_none());
    let needs_retention = unstated.is_some();
    if let Some(key) = unstated {
        key.retention = Some(Retention(Duration::ZERO));
    }
    Ok((source.build(document)?, needs_retention))
}

/// Reads the text of a contract file, in TOML or JSON.
impl FromStr for Contract {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Source::new(text).contract()
    }
}

/// Writes the structure of a contract file.
impl Serialize for Contract {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document::from(self).serialize(serializer)
    }
}

/// Reads the structure of a contract file, so that a contract can be part of your own settings.
impl<'de> Deserialize<'de> for Contract {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Document::deserialize(deserializer)?
            .build()
            .map_err(|Flaw { place, error }| D::Error::custom(format_args!("{place}: {error}")))
    }
}

#[derive(Clone, Copy)]
enum Syntax {
    Toml,
    Json,
}

struct Source<'a> {
    text: &'a str,
    syntax: Syntax,
}

impl<'a> Source<'a> {
    fn new(text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        // No TOML document starts with a brace.
        let syntax = if text.trim_start().starts_with('{') { Syntax::Json } else { Syntax::Toml };
        Self { text, syntax }
    }

    fn contract(&self) -> Result<Contract, ConfigError> {
        if self.text.trim().is_empty() {
            return Err(ConfigError::new(
                "the contract is empty; for HTTP's own rules, write extends = \"http\"",
            ));
        }
        // A newer file may also have unknown fields. Its version is the more useful error.
        let document: Document =
            self.read().map_err(|error| self.read::<VersionOnly>().err().unwrap_or(error))?;
        self.build(document)
    }

    fn build(&self, document: Document) -> Result<Contract, ConfigError> {
        document.build().map_err(|Flaw { place, error }| {
            self.error_at(self.offset_of(place), &error.to_string())
        })
    }

    fn read<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        match self.syntax {
            Syntax::Toml => toml::from_str(self.text).map_err(|error| {
                self.error_at(error.span().map(|span| span.start), error.message().trim_end())
            }),
            Syntax::Json => serde_json::from_str(self.text).map_err(|error| {
                let (line, column, message) = (error.line(), error.column(), error.to_string());
                let suffix = format!(" at line {line} column {column}");
                located(line, column, message.trim_end_matches(&suffix))
            }),
        }
    }

    fn offset_of(&self, Place { field, index }: Place) -> Option<usize> {
        match self.syntax {
            Syntax::Toml => {
                let root = DeValue::Table(toml::de::DeTable::parse(self.text).ok()?.into_inner());
                let value = root.get(field)?;
                Some(index.map_or(Some(value), |index| value.get_ref().get(index))?.span().start)
            }
            Syntax::Json => {
                let Ok(Node::Object(members)) = Node::parse(self.text) else { return None };
                let mut value = members.into_iter().find(|(name, _)| name == field)?.1;
                if let (Some(index), Ok(Node::Array(items))) = (index, Node::parse(value)) {
                    value = items.get(index)?;
                }
                // `value` is a slice of the text.
                Some(value.as_ptr().addr() - self.text.as_ptr().addr())
            }
        }
    }

    fn error_at(&self, offset: Option<usize>, message: &str) -> ConfigError {
        let Some(before) = offset.and_then(|offset| self.text.get(..offset)) else {
            return ConfigError::new(message);
        };
        let column = before.chars().rev().take_while(|&char| char != '\n').count() + 1;
        located(before.matches('\n').count() + 1, column, message)
    }
}

fn located(line: usize, column: usize, message: &str) -> ConfigError {
    ConfigError::new(format!("line {line}, column {column}: {message}"))
}
