//! What a person found out, from arguments or from a file.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use onceward::header::CONTENT_TYPE;
use onceward::{Finding, Outcome, Revision, StatusCode};
use serde::de::IgnoredAny;

use super::choose::Within;

/// A finding, and the operation that it is about.
pub struct Found {
    pub name: String,
    pub within: Within,
    pub revision: Option<Revision>,
    pub outcome: Outcome,
    pub note: String,
    pub answer: Option<(StatusCode, Vec<u8>)>,
}

impl Found {
    pub fn finding(&self) -> Finding {
        let Some((status, body)) = self.answer.clone() else {
            let is_applied = self.outcome == Outcome::Applied;
            return (if is_applied { Finding::applied } else { Finding::not_applied })(&self.note);
        };
        let is_json = serde_json::from_slice::<IgnoredAny>(&body).is_ok();
        let mut answer = http::Response::new(body);
        *answer.status_mut() = status;
        if is_json {
            answer
                .headers_mut()
                .insert(CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        }
        Finding::applied_with(&self.note, answer)
    }
}

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("finding").args(["applied", "not_applied"])))]
pub struct FindingArgs {
    /// The revision that `show` printed before you looked. If it has changed, nothing is recorded
    #[arg(long)]
    revision: Option<Revision>,

    /// The effect happened
    #[arg(long)]
    applied: bool,

    /// The effect did not happen. The same call, or its row, is then sent anew
    #[arg(long)]
    not_applied: bool,

    /// Where you looked, and what you saw
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    note: Option<String>,

    /// A file with the body that the same call is to get from now on
    #[arg(long, value_name = "FILE", conflicts_with = "not_applied")]
    answer: Option<PathBuf>,

    /// The status of that answer
    #[arg(long, value_name = "CODE", default_value = "200", requires = "answer")]
    status: StatusCode,
}

impl FindingArgs {
    pub fn load(self, name: String, within: Within) -> anyhow::Result<Found> {
        let read = |path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
        Ok(Found {
            name,
            within,
            revision: self.revision,
            outcome: if self.applied { Outcome::Applied } else { Outcome::NotApplied },
            note: self.note.unwrap_or_default(),
            answer: self.answer.as_ref().map(read).transpose()?.map(|body| (self.status, body)),
        })
    }
}
