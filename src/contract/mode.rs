//! Telling a test credential from a live one, where both go to one origin.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::Contract;

/// Whether a credential moves real money, where its first words or the [contract](Contract::modes) tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// The provider's sandbox.
    Test,
    /// The real thing.
    Live,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Test => "test",
            Self::Live => "live",
        })
    }
}

/// How the credentials of each mode begin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the lists test and live")]
pub(crate) struct Modes {
    pub(super) test: Vec<String>,
    pub(super) live: Vec<String>,
}

impl Contract {
    /// By the first of these secret headers that tells.
    pub(crate) fn mode_of(&self, secrets: &HeaderMap) -> Option<Mode> {
        let of = |secret: &str| {
            self.modes.as_ref().map_or_else(|| by_custom(secret), |it| it.of(secret))
        };
        secrets.values().find_map(|value| {
            let value = value.to_str().ok()?;
            match value.split_once(' ') {
                Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                    let pair = String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?;
                    pair.split(':').find_map(of)
                }
                Some((_, token)) => of(token.trim()),
                None => of(value),
            }
        })
    }
}

/// Many providers say it in a secret's first words: `test_…`, `rzp_live_…`, `xnd_production_…`.
fn by_custom(secret: &str) -> Option<Mode> {
    secret.split_inclusive(['_', '-']).take(2).find_map(|word| {
        let word = word.strip_suffix(['_', '-'])?;
        let is_in = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
        let test = is_in(&["test", "sandbox", "sbox", "development"]).then_some(Mode::Test);
        test.or(is_in(&["live", "prod", "production"]).then_some(Mode::Live))
    })
}

impl Modes {
    /// The longest prefix wins, so that `sk_` may stand for live beside `sk_test_`.
    fn of(&self, secret: &str) -> Option<Mode> {
        let test = self.test.iter().map(|prefix| (prefix, Mode::Test));
        let all = test.chain(self.live.iter().map(|prefix| (prefix, Mode::Live)));
        let matching = all.filter(|(prefix, _)| secret.starts_with(*prefix));
        Some(matching.max_by_key(|(prefix, _)| prefix.len())?.1)
    }
}
