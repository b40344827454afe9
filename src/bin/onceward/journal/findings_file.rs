//! A list of findings: the objects that `list --json` prints, each with `found` and `note` added.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, anyhow, bail, ensure};
use onceward::{OperationState, Outcome, Revision, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::choose::{self, Within};
use super::finding::Found;

#[derive(Deserialize)]
#[serde(expecting = "an object with name, revision, found and note")]
struct Entry {
    name: String,
    origin: Option<String>,
    scope: Option<String>,
    revision: Option<Revision>,
    found: String,
    note: Option<String>,
    answer: Option<Box<RawValue>>,
    answer_status: Option<u16>,
}

/// All of them or none, so that a mistake is found before anything is recorded.
pub fn read(path: &Path) -> anyhow::Result<Vec<Found>> {
    let mut bytes = Vec::new();
    match path == Path::new("-") {
        true => io::stdin().read_to_end(&mut bytes),
        false => fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    }?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8; save it so");

    let (mut all, mut outcomes) = (Vec::new(), HashMap::new());
    for raw in entries(&text).context("it is not JSON")? {
        let line = || {
            let before = &text[..raw.get().as_ptr().addr() - text.as_ptr().addr()];
            format!("line {}", before.matches('\n').count() + 1)
        };
        let found = parse(raw).with_context(line)?;
        let earlier = outcomes.insert((found.name.clone(), found.revision), found.outcome);
        if earlier.is_some_and(|earlier| earlier != found.outcome) {
            bail!("{}: {:?} has already been given the opposite finding", line(), found.name);
        }
        all.push(found);
    }
    ensure!(!all.is_empty(), "it holds no finding");
    Ok(all)
}

/// They follow each other, or stand in an array.
fn entries(text: &str) -> serde_json::Result<Vec<&RawValue>> {
    match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::Deserializer::from_str(text).into_iter().collect(),
    }
}

fn parse(raw: &RawValue) -> anyhow::Result<Found> {
    // Its line and column would count from the entry's start.
    let entry: Entry = serde_json::from_str(raw.get()).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        anyhow!(error.to_string().replace(&place, ""))
    })?;
    let outcome = match entry.found.parse() {
        Ok(OperationState::Applied) => Outcome::Applied,
        Ok(OperationState::NotApplied) => Outcome::NotApplied,
        _ => bail!("`found` is {:?}; write \"applied\" or \"not_applied\"", entry.found),
    };
    let note = entry.note.filter(|note| !note.trim().is_empty());
    let origin = entry.origin.as_deref().map(choose::origin).transpose();
    let status = StatusCode::from_u16(entry.answer_status.unwrap_or(200))?;
    ensure!(
        entry.answer.is_none() || outcome == Outcome::Applied,
        "only \"applied\" has an `answer`"
    );
    // A string is the body itself.
    let body = |raw: Box<RawValue>| {
        serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
    };
    Ok(Found {
        name: entry.name,
        within: Within {
            origin: origin.map_err(|why| anyhow!("`origin`: {why}"))?,
            scope: entry.scope,
        },
        revision: entry.revision,
        outcome,
        note: note.context("`note` is missing; say where you looked, and what you saw")?,
        answer: entry.answer.map(|answer| (status, String::into_bytes(body(answer)))),
    })
}
