//! Which workers may take a row. It is in a column, so that the others pass it by unread.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::contract::Mode;
use crate::operation::identity::objection;
use crate::types::digest::{Hasher, Tag};

/// More bases than this at one origin would make a lane too long for its index.
const MAX_DECLINED: usize = 12;

/// As text it is words such as `base:1f0c9a7d52e4b386 mode:live key:2026`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Audience {
    pub(crate) is_sql: bool,
    pub(crate) base: Option<String>,
    pub(crate) mode: Option<String>,
    /// A digest, since an account's id may be long, or private.
    pub(crate) account: Option<String>,
    /// The id of the key that sealed it.
    pub(crate) key: Option<String>,
    /// For a row with no base: those that its URL was found not to lie under.
    pub(crate) declined: Vec<String>,
}

/// The rows that one worker takes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Takes {
    pub(crate) origin: Arc<str>,
    /// `None` is every scope.
    pub(crate) scope: Option<Arc<str>>,
    pub(crate) sources: Sources,
    /// That of the rows which its own client would queue.
    pub(crate) own: Audience,
    /// The ids of the keys in its ring.
    pub(crate) keys: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sources {
    #[default]
    Both,
    Sql,
    Rust,
}

impl Audience {
    pub(crate) fn of(base: Option<Tag>, mode: Option<Mode>, account: Option<&str>) -> Self {
        let digest = |account| Hasher::default().field("onceward audience").field(account).tag();
        Self {
            base: base.map(|it| it.to_string()),
            mode: mode.map(|it| it.to_string()),
            account: account.map(|it| digest(it).to_string()),
            ..Self::default()
        }
    }

    pub(crate) fn parse(text: &str) -> Self {
        let mut audience = Self::default();
        for word in text.split(' ') {
            match word.split_once(':').map(|(name, value)| (name, value.to_owned())) {
                Some(("base", base)) => audience.base = Some(base),
                Some(("mode", mode)) => audience.mode = Some(mode),
                Some(("account", account)) => audience.account = Some(account),
                Some(("key", key)) => audience.key = Some(key),
                Some(("not", base)) => audience.declined.push(base),
                _ => audience.is_sql |= word == "sql",
            }
        }
        audience
    }

    pub(crate) fn declined_by(mut self, worker: &Takes) -> Self {
        self.declined.splice(0..0, worker.own.base.clone());
        self.declined.truncate(MAX_DECLINED);
        self
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { is_sql, base, mode, account, key, declined } = self;
        let named = [("base", base), ("mode", mode), ("account", account), ("key", key)];
        let named = named.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let words = named.chain(declined.iter().map(|base| ("not", base)));
        let words = words.map(|(name, value)| format!("{name}:{value}"));
        f.write_str(
            &is_sql.then(|| "sql".into()).into_iter().chain(words).collect::<Vec<_>>().join(" "),
        )
    }
}

impl Takes {
    pub(crate) fn covers(&self, origin: &str, scope: &str) -> bool {
        *self.origin == *origin && self.scope.as_deref().is_none_or(|own| own == scope)
    }

    /// Why it leaves a row of its origin and scope for another worker, if it does.
    pub(crate) fn objection(&self, row: &Audience) -> Option<&'static str> {
        let [theirs, own] = [row, &self.own].map(|it| (&it.base, &it.mode, &it.account));
        let is_declined = self.own.base.as_ref().is_some_and(|base| row.declined.contains(base));
        let lacks_key = row.key.as_ref().is_some_and(|key| !self.keys.contains(key));
        match self.sources {
            Sources::Sql if !row.is_sql => Some("it was queued from Rust"),
            Sources::Rust if row.is_sql => Some("it was queued from SQL"),
            _ if is_declined => Some("its URL is not under the worker's base URL"),
            _ => objection(theirs, own)
                .or(lacks_key.then_some("it is sealed with a key that the worker lacks")),
        }
    }
}
