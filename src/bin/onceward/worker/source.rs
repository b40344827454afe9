//! The text of the config file, so that each error can name its line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::args::UsageError;

pub struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        let text = crate::text::read(path, "a config file").map_err(UsageError::new)?;
        Ok(Self { path: path.to_owned(), text })
    }

    /// toml's own message is not used whole, since it quotes the line, which may hold a secret.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, UsageError> {
        toml::from_str(&self.text).map_err(|error| {
            self.error_at(error.span().unwrap_or_default().start, error.message().trim_end())
        })
    }

    /// What paths in the file are relative to.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn error<T>(&self, value: &Spanned<T>, cause: impl Display) -> UsageError {
        self.error_at(value.span().start, cause)
    }

    pub fn error_at(&self, offset: usize, cause: impl Display) -> UsageError {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        UsageError::new(format_args!("{}: line {line}: {cause}", self.path.display()))
    }
}
