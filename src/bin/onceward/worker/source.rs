//! The text of the config file, so that each error can name its line.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::args::UsageError;

const MAX_MIB: u64 = 16;

pub struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        let (name, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes))
            .map_err(|error| UsageError::new(format_args!("cannot read {name}: {error}")))?;
        match UTF_8.decode(&bytes) {
            _ if bytes.len() as u64 > MAX_MIB << 20 => {
                Err(UsageError::new(format_args!("{name} is larger than {MAX_MIB} MiB")))
            }
            (_, _, true) => {
                Err(UsageError::new(format_args!("{name} is not UTF-8 text; save it as UTF-8")))
            }
            (text, _, false) => Ok(Self { path: path.to_owned(), text: text.into_owned() }),
        }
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
