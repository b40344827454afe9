//! Between a file's fields and a contract. Reading goes through the builder, and so has its checks.

use std::collections::BTreeSet;
use std::fmt;

use http::HeaderName;

use super::format::{
    Document, HintTable, KeyTable, ReplyTable, Retention, RouteTable, Statuses, Texts, Version,
    WaitTable,
};
use crate::contract::Roles;
use crate::contract::key::KeyPlace;
use crate::contract::routes::{Route, Routes};
use crate::{Class, ConfigError, Contract, KeyRule, Preset, ReplyRule};

/// A top-level field, or one entry of it.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) field: &'static str,
    pub(super) index: Option<usize>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.field)?;
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

/// An error that shows only when the fields are put together, such as a keyed route with no key.
pub(super) struct Flaw {
    pub(super) place: Place,
    pub(super) error: ConfigError,
}

impl Document {
    pub(super) fn build(self) -> Result<Contract, Flaw> {
        let retention = self.key.as_ref().and_then(|key| key.retention);
        let mut declared = Routes::default();
        let built = Building(Contract::default())
            .field("extends", self.extends, |_, name| base(&name, retention))?
            .field("replay_header", self.replay_header, |so_far, name| so_far.replay_header(&name))?
            .field("request_id_header", self.request_id_header, |so_far, name| {
                so_far.request_id_header(&name)
            })?
            .list("account_headers", self.account_headers, |so_far, name| {
                so_far.account_header(&name)
            })?
            .list("secret_headers", self.secret_headers, |so_far, name| {
                so_far.secret_header(&name)
            })?
            .list("plain_headers", self.plain_headers, |so_far, name| so_far.plain_header(&name))?
            .list("secret_query", self.secret_query, |so_far, name| so_far.secret_query(&name))?
            .list("plain_query", self.plain_query, |so_far, name| so_far.plain_query(&name))?
            .field("modes", self.modes, Contract::with_modes)?
            .field("retry_hint", self.retry_hint, |so_far, hint| {
                so_far.retry_hint(&hint.header, hint.when_absent)
            })?
            .field("wait_header", self.wait_header, |so_far, wait| {
                so_far.wait_header(&wait.name, wait.unit)
            })?
            .field("key", self.key, |so_far, key| so_far.key(key.into_rule()?))?
            .list("route", self.route.unwrap_or_default(), |so_far, route| {
                so_far.with_route(route.declare(&mut declared)?)
            })?
            .list("reply", self.reply, |so_far, reply| so_far.reply(reply.into_rule()?))?;
        Ok(built.0.into_base())
    }
}

/// A contract under construction, which notes the place in the file of each error.
struct Building(Contract);

impl Building {
    fn field<T>(
        self,
        field: &'static str,
        value: Option<T>,
        apply: impl FnOnce(Contract, T) -> Result<Contract, ConfigError>,
    ) -> Result<Self, Flaw> {
        let Some(value) = value else { return Ok(self) };
        let place = Place { field, index: None };
        apply(self.0, value).map(Self).map_err(|error| Flaw { place, error })
    }

    fn list<T>(
        self,
        field: &'static str,
        values: Vec<T>,
        mut apply: impl FnMut(Contract, T) -> Result<Contract, ConfigError>,
    ) -> Result<Self, Flaw> {
        values.into_iter().enumerate().try_fold(self, |so_far, (index, value)| {
            let place = Place { field, index: Some(index) };
            apply(so_far.0, value).map(Self).map_err(|error| Flaw { place, error })
        })
    }
}

fn base(name: &str, retention: Option<Retention>) -> Result<Contract, ConfigError> {
    let preset = Preset::named(name)?;
    if preset.needs_retention() && retention.is_none() {
        return Err(ConfigError::new(format!(
            "the preset {name:?} needs a retention in the key table"
        )));
    }
    // The key table is applied next, and sets the retention.
    Ok(preset.contract().clone())
}

impl KeyTable {
    fn into_rule(self) -> Result<KeyRule, ConfigError> {
        let placed = match (self.header, self.query, self.body) {
            (None, None, None) => KeyRule::default(),
            (Some(name), None, None) => KeyRule::header(&name),
            (None, Some(name), None) => KeyRule::query(&name),
            (None, None, Some(pointer)) => KeyRule::body(&pointer),
            _ => return Err(ConfigError::new("a key has one place: header, query or body")),
        };
        Ok(KeyRule {
            place: placed.place,
            quoted: self.quoted,
            retention: self.retention.map(|retention| retention.0),
            max_length: self.max_length,
            bound_to_credential: self.bound_to_credential,
        })
    }

    fn of(rule: &KeyRule) -> Option<Self> {
        let mut table = Self {
            quoted: rule.quoted,
            retention: rule.retention.map(Retention),
            max_length: rule.max_length,
            bound_to_credential: rule.bound_to_credential,
            ..Self::default()
        };
        match &rule.place {
            Some(KeyPlace::Header(name)) => table.header = Some(name.to_string()),
            Some(KeyPlace::Query(name)) => table.query = Some(name.to_string()),
            Some(KeyPlace::Body(pointer)) => table.body = Some(pointer.to_string()),
            None => {}
        }
        (*rule != KeyRule::default()).then_some(table)
    }
}

impl RouteTable {
    /// A file's route may replace one of its preset, but not another of its own.
    fn declare(self, declared: &mut Routes) -> Result<Route, ConfigError> {
        let Self { pattern, class, key } = self;
        if key.is_some() && class != Class::Keyed {
            return Err(ConfigError::new(format!(
                "the route {pattern:?} has a key, but its class is {class}"
            )));
        }
        let route =
            Route { pattern: pattern.parse()?, class, key: key.unwrap_or_default().into_rule()? };
        match declared.insert(route.clone()) {
            Some(earlier) if earlier != route => Err(ConfigError::new(format!(
                "the route {pattern:?} contradicts the earlier \"{}\", which {}",
                earlier.pattern,
                if earlier.class == class {
                    "has another key".to_owned()
                } else {
                    format!("is {}", earlier.class)
                },
            ))),
            _ => Ok(route),
        }
    }
}

impl ReplyTable {
    fn into_rule(self) -> Result<ReplyRule, ConfigError> {
        let statuses = match self.status {
            None => Vec::new(),
            Some(Statuses::One(status)) => vec![status],
            Some(Statuses::Any(statuses)) if statuses.is_empty() => {
                return Err(ConfigError::new("bad reply rule: its list of statuses is empty"));
            }
            Some(Statuses::Any(statuses)) => statuses,
        };
        let rule = ReplyRule {
            route: self.route,
            statuses,
            contains: Texts::into_set(self.contains, "contains")?,
            json: self.json,
            retry: self.retry,
            existing_id: self.existing_id,
            ..ReplyRule::new(self.verdict)
        };
        let has_headers = Texts::into_set(self.has_header, "has_header")?;
        let rule = has_headers.iter().fold(rule, |rule, name| rule.has_header(name));
        Ok(self.header.iter().fold(rule, |rule, (name, value)| rule.header(name, value)))
    }

    fn of(rule: ReplyRule) -> Self {
        let ReplyRule {
            verdict,
            route,
            statuses,
            headers,
            has_headers,
            contains,
            json,
            retry,
            existing_id,
        } = rule;
        let status = match statuses[..] {
            [] => None,
            [status] => Some(Statuses::One(status)),
            _ => Some(Statuses::Any(statuses)),
        };
        let (has_header, contains) = (Texts::of(has_headers), Texts::of(contains));
        Self {
            route,
            status,
            header: headers,
            has_header,
            contains,
            json,
            verdict,
            retry,
            existing_id,
        }
    }
}

impl Texts {
    fn into_set(texts: Option<Self>, field: &str) -> Result<BTreeSet<String>, ConfigError> {
        match texts {
            None => Ok(BTreeSet::new()),
            Some(Self::One(text)) => Ok([text].into()),
            Some(Self::All(texts)) if texts.is_empty() => {
                Err(ConfigError::new(format!("bad reply rule: its list for {field} is empty")))
            }
            Some(Self::All(texts)) => Ok(texts),
        }
    }

    fn of(mut texts: BTreeSet<String>) -> Option<Self> {
        if texts.len() > 1 { Some(Self::All(texts)) } else { texts.pop_first().map(Self::One) }
    }
}

impl From<&Contract> for Document {
    fn from(contract: &Contract) -> Self {
        // Taken apart in full, so that a new field cannot be forgotten here.
        let Contract {
            key,
            routes,
            replies,
            replay_header,
            retry_hint,
            wait_header,
            request_id_header,
            roles,
            modes,
        } = contract;
        let Roles { account_headers, secret_headers, plain_headers, secret_query, plain_query } =
            (**roles).clone();
        let routes = routes.all().into_iter().map(|route| RouteTable {
            pattern: route.pattern.to_string(),
            class: route.class,
            key: KeyTable::of(&route.key),
        });
        Self {
            version: Some(Version::CURRENT),
            extends: Some("http".to_owned()),
            replay_header: replay_header.as_ref().map(HeaderName::to_string),
            request_id_header: request_id_header.as_ref().map(HeaderName::to_string),
            account_headers,
            secret_headers,
            plain_headers,
            secret_query,
            plain_query,
            modes: modes.as_deref().cloned(),
            retry_hint: retry_hint.as_ref().map(|hint| HintTable {
                header: hint.header.to_string(),
                when_absent: hint.when_absent,
            }),
            wait_header: wait_header
                .as_ref()
                .map(|wait| WaitTable { name: wait.header.to_string(), unit: wait.unit }),
            key: KeyTable::of(key),
            route: Some(routes.collect()),
            reply: replies.iter().map(|matcher| ReplyTable::of(matcher.rule.clone())).collect(),
        }
    }
}
