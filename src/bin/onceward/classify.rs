//! `onceward classify`.

use std::process::ExitCode;

use onceward::{Method, Url};

use crate::args::{self, ContractArgs};
use crate::output;

/// Print a request's class, then the rule behind it
#[derive(Debug, clap::Args)]
pub struct Classify {
    #[command(flatten)]
    contract: ContractArgs,

    /// The request's method
    #[arg(value_parser = args::method)]
    method: Method,

    /// The URL's whole path, such as `/v1/charges`, or the URL
    #[arg(value_parser = path)]
    path: String,
}

impl Classify {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let contract = self.contract.load()?;
        output::line(contract.classify(&self.method, &self.path))?;
        output::line(contract.explain(&self.method, &self.path))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn path(text: &str) -> Result<String, &'static str> {
    match Url::parse(text) {
        Ok(url) if url.has_host() => Ok(url.path().to_owned()),
        _ if text.starts_with('/') => Ok(text.to_owned()),
        _ => Err("write a path that starts with \"/\", or a whole URL"),
    }
}
