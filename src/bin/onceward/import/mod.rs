//! `onceward import`: from an OpenAPI file to a contract file.

mod draft;
mod keys;
mod load;
mod spec;
mod yaml;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use self::draft::Draft;
use self::keys::{KeyFinder, KeyNames};
use self::spec::Spec;
use crate::args;
use crate::output::{self, Escaped};

/// Turn an OpenAPI file into a contract file, to review and commit
#[derive(Debug, clap::Args)]
pub struct Import {
    /// A Swagger 2 or OpenAPI 3 file, in JSON or YAML
    file: PathBuf,

    /// How long the server keeps a key, such as `24h`. OpenAPI has no field for it
    #[arg(long, value_name = "DURATION", value_parser = args::retention)]
    retention: Duration,

    /// A key with an unusual name, or a pointer such as `/order/token` into the body
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Vec<String>,

    /// Print JSON in place of TOML
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let name = self.file.display();
        let spec = load::document(&self.file)
            .and_then(Spec::new)
            .with_context(|| format!("cannot import {name}"))?;
        let operations = spec.operations();
        let names = KeyNames::new(&self.key);
        let mut finder = KeyFinder::new(&spec, &names);
        let found = operations.iter().map(|operation| (operation, finder.find(operation)));
        let found: Vec<_> = found.collect();
        let keys = || found.iter().filter_map(|(_, key)| key.as_ref());
        for name in self.key.iter().filter(|name| !keys().any(|key| key.place.is_named(name))) {
            spec.warn(format_args!("--key {name} is not the key of any write"));
        }
        let draft = Draft::new(&spec, found, self.retention)?;

        let summary = format!("{} operations, {} keyed", operations.len(), draft.keyed);
        if self.json {
            output::verbatim(serde_json::to_string_pretty(&draft.contract)? + "\n")?;
        } else {
            let file = self.file.file_name().unwrap_or_default().display();
            let mut text = format!("# Imported from {}: {summary}.\n", Escaped(file));
            text +=
                "# Check each route and the retention against the provider's documentation.\n\n";
            text += &draft.contract.to_toml();
            if !draft.never_repeated.is_empty() {
                text += "\n# These declare no key, and so are never repeated:\n";
                text.extend(
                    draft.never_repeated.iter().map(|route| format!("#   {}\n", Escaped(route))),
                );
            }
            output::verbatim(text)?;
        }

        for warning in spec.into_warnings() {
            output::note(format_args!("warning: {warning}"));
        }
        let advice = if draft.keyed == 0 { "; name an unusual key with --key" } else { "" };
        output::note(format_args!("{summary}{advice}"));
        Ok(ExitCode::SUCCESS)
    }
}
