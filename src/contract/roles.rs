//! What a header or a query field is: a secret, the choice of an account, or neither.

use std::borrow::Cow;

use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::KeyPlace;
use crate::types::headers::secret;

// Records are compared by these lists, so a change to one needs a new kind of fingerprint.
const SECRET_WORDS: &str = "auth authorization authentication jwt hmac dpop";
/// These count at the end of a word too, as in `X-AuthToken`.
const SECRET_ENDINGS: &str =
    "token secret password passphrase signature credential credentials apikey accesskey";
/// A name that ends in `key` is secret, unless it has one of these.
const PLAIN_KEYS: &str = "retry request partition cache routing dedup sort order object message \
    operation transaction unique surrogate websocket public";
const SECRET_FIELDS: &str = "apikey hapikey apitoken apisecret accesstoken accesskey appkey auth \
    authtoken authkey oauthtoken privatetoken refreshtoken token clientsecret consumersecret secret \
    secretkey password subscriptionkey";
const PARTIES: &str = "tenant org organization organisation account subaccount merchant workspace \
    project company team customer store shop realm seller business entity";
/// What may follow a party in a header's name.
const IDENTIFIERS: &str = "id ids uuid sid name slug code number domain";
const DELEGATIONS: &str = "on-behalf-of impersonat as-user for-user select-user location-id sudo";

/// What a contract says of names, in lower case. It outranks what a name says of itself. As JSON
/// it is part of a stored record.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Roles {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) account_headers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) secret_headers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) plain_headers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) secret_query: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) plain_query: Vec<String>,
}

/// Query fields as they are written, still percent-encoded.
pub(crate) type Fields = Vec<(String, String)>;

impl Roles {
    /// A declared account header never is, since a repeat without it would reach another account.
    pub(crate) fn is_secret(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        !self.declares_account(name)
            && (value.is_sensitive()
                || [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, SET_COOKIE].contains(name)
                || lists(&self.secret_headers, name.as_str())
                || (names_a_secret(name.as_str()) && !lists(&self.plain_headers, name.as_str())))
    }

    pub(crate) fn is_secret_by_name_alone(&self, name: &HeaderName) -> bool {
        ![AUTHORIZATION, PROXY_AUTHORIZATION].contains(name)
            && !lists(&self.secret_headers, name.as_str())
            && names_a_secret(name.as_str())
    }

    pub(crate) fn declares_account(&self, name: &HeaderName) -> bool {
        lists(&self.account_headers, name.as_str())
    }

    pub(crate) fn is_account(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        self.declares_account(name)
            || (!value.is_sensitive()
                && names_a_party(name.as_str())
                && !lists(&self.plain_headers, name.as_str())
                && !self.is_secret(name, value))
    }

    /// Moves out every header that has a secret value.
    pub(crate) fn take_secrets(&self, headers: &mut HeaderMap) -> HeaderMap {
        let mut secrets = HeaderMap::new();
        loop {
            let next = headers.iter().find(|(name, value)| self.is_secret(name, value));
            let Some(name) = next.map(|(name, _)| name.clone()) else { return secrets };
            for value in headers.get_all(&name) {
                let (name, value) = secret((name.clone(), value.clone()));
                secrets.append(name, value);
            }
            headers.remove(name);
        }
    }

    /// The URL with its secret fields left empty, and those fields. They keep their places, since
    /// a signature may cover the query as it was written.
    pub(crate) fn split_query<'a>(
        &self,
        url: &'a Url,
        key: Option<&KeyPlace>,
    ) -> (Cow<'a, Url>, Fields) {
        let mut secrets = Fields::new();
        let blanked = rewrite_query(url, |name, value| {
            let is_secret = !value.is_empty() && self.is_secret_field(name, value, key);
            is_secret.then(|| secrets.push((name.into(), value.into()))).map(|()| String::new())
        });
        (blanked, secrets)
    }

    fn is_secret_field(&self, written: &str, value: &str, key: Option<&KeyPlace>) -> bool {
        let name = percent_decode_str(written).decode_utf8_lossy();
        if matches!(key, Some(KeyPlace::Query(key)) if **key == *name) {
            return false;
        }
        let name = name.to_ascii_lowercase();
        // Elsewhere than at Google, `key` is as likely to be data.
        let is_googles = name == "key" && value.starts_with("AIza");
        lists(&self.secret_query, &name)
            || ((is_googles || has(SECRET_FIELDS, &name.replace(['-', '_'], "")))
                && !lists(&self.plain_query, &name))
    }
}

/// Undoes [`Roles::split_query`].
pub(crate) fn fill_query(url: &mut Url, secrets: &Fields) {
    let mut secrets = secrets.clone();
    let filled = rewrite_query(url, |name, value| {
        let place = secrets.iter().position(|(secret, _)| secret == name && value.is_empty())?;
        Some(secrets.remove(place).1)
    });
    if let Cow::Owned(filled) = filled {
        *url = filled;
    }
}

/// `change` gives a field's new value, if it has one. No other byte changes.
fn rewrite_query<'a>(
    url: &'a Url,
    mut change: impl FnMut(&str, &str) -> Option<String>,
) -> Cow<'a, Url> {
    let Some(query) = url.query() else { return Cow::Borrowed(url) };
    let rewrite = |field: &'a str| {
        let changed =
            field.split_once('=').and_then(|(name, old)| Some((name, change(name, old)?)));
        changed.map_or(Cow::Borrowed(field), |(name, new)| format!("{name}={new}").into())
    };
    let rewritten = query.split('&').map(rewrite).collect::<Vec<_>>().join("&");
    let mut url = Cow::Borrowed(url);
    if rewritten != query {
        url.to_mut().set_query(Some(&rewritten));
    }
    url
}

fn lists(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed == name)
}

fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(['-', '_', '.'])
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn names_a_secret(name: &str) -> bool {
    let is_secret = |word: &str| {
        has(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
    };
    let is_key = name.ends_with("key") && !PLAIN_KEYS.split(' ').any(|word| name.contains(word));
    !is_standard(name)
        && !name.contains("idempoten")
        && (is_key
            || name.ends_with("session")
            || name.contains("api-key")
            || words(name).any(is_secret))
}

fn names_a_party(name: &str) -> bool {
    let last = || words(name).rfind(|word| !has(IDENTIFIERS, word)).unwrap_or_default();
    !is_standard(name)
        && (has(PARTIES, last().trim_end_matches("id"))
            || DELEGATIONS.split(' ').any(|words| name.contains(words)))
}

/// Nearly every message has these, so they skip the lists.
fn is_standard(name: &str) -> bool {
    matches!(name, "content-type" | "content-length" | "date" | "accept" | "user-agent" | "server")
}
