//! `-F`: a multipart form.

use std::path::Path;

use onceward::{Multipart, Part};

use super::data::read_file;
use crate::args::UsageError;

#[derive(Debug, clap::Args)]
pub struct FormArgs {
    /// A part of a multipart form: NAME=TEXT, NAME=<FILE for a file's text, or NAME=@FILE for an
    /// upload. Each may end in ;type=TYPE and ;filename=NAME
    #[arg(
        short = 'F',
        long,
        value_name = "PART",
        conflicts_with_all = ["data", "data-raw", "data-binary", "data-urlencode", "json"],
    )]
    form: Vec<String>,
}

impl FormArgs {
    pub fn read(&self) -> Result<Option<Multipart>, UsageError> {
        let form = self.form.iter().try_fold(Multipart::new(), |form, argument| {
            let (name, content) =
                argument.split_once('=').ok_or(UsageError::new("write each -F as NAME=VALUE"))?;
            Ok(form.part(name, part(content)?))
        })?;
        Ok((!self.form.is_empty()).then_some(form))
    }
}

fn part(argument: &str) -> Result<Part, UsageError> {
    let (marker, rest) = argument.split_at(usize::from(argument.starts_with(['@', '<'])));
    let (content, settings) = word(rest);
    let mut part = match marker {
        "" => Part::bytes(content),
        "<" => Part::bytes(read_file(&content)?),
        _ => {
            let name = Path::new(&content).file_name().unwrap_or_default().to_string_lossy();
            Part::bytes(read_file(&content)?).file_name(name).mime_str(media_type(&content))
        }
    };
    for setting in settings.split(';').map(str::trim).filter(|setting| !setting.is_empty()) {
        part = match setting.split_once('=') {
            Some(("type", media_type)) => part.mime_str(media_type),
            Some(("filename", name)) => part.file_name(word(name).0),
            // curl would cut the text there, with only a warning.
            _ => return Err(UsageError::new("in -F, put a value that holds `;` in double quotes")),
        };
    }
    Ok(part)
}

/// The text up to the first `;`, or between double quotes, and what follows it.
fn word(text: &str) -> (String, &str) {
    if let Some(quoted) = text.strip_prefix('"') {
        let (mut word, mut chars) = (String::new(), quoted.chars());
        while let Some(char) = chars.next() {
            match char {
                '"' => return (word, chars.as_str()),
                '\\' if chars.as_str().starts_with(['"', '\\']) => word.extend(chars.next()),
                _ => word.push(char),
            }
        }
    }
    let (word, rest) = text.split_once(';').unwrap_or((text, ""));
    (word.trim().to_owned(), rest)
}

/// curl guesses only these.
fn media_type(path: &str) -> &'static str {
    match &*path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase() {
        "gif" => "image/gif",
        "jpg" | "jpeg" => "image/jpeg",
        "png" => "image/png",
        "svg" => "image/svg+xml",
        "txt" => "text/plain",
        "htm" | "html" => "text/html",
        "pdf" => "application/pdf",
        "xml" => "application/xml",
        _ => "application/octet-stream",
    }
}
