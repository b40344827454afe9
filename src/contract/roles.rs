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
const SECRET_WORDS: [&str; 6] = ["auth", "authorization", "authentication", "jwt", "hmac", "dpop"];
/// These count at the end of a word too, as in `X-AuthToken`.
const SECRET_ENDINGS: [&str; 9] = [
    "token",
    "secret",
    "password",
    "passphrase",
    "signature",
    "credential",
    "credentials",
    "apikey",
    "accesskey",
];
/// The words that make a `key` after them secret.
const KINDS_OF_KEY: [&str; 12] = [
    "api",
    "subscription",
    "access",
    "private",
    "app",
    "application",
    "license",
    "client",
    "functions",
    "master",
    "admin",
    "account",
];
const SECRET_FIELDS: [&str; 14] = [
    "apikey",
    "hapikey",
    "apitoken",
    "apisecret",
    "accesstoken",
    "authtoken",
    "authkey",
    "oauthtoken",
    "privatetoken",
    "clientsecret",
    "secret",
    "secretkey",
    "password",
    "subscriptionkey",
];
const PARTIES: [&str; 15] = [
    "tenant",
    "org",
    "organization",
    "organisation",
    "account",
    "subaccount",
    "merchant",
    "workspace",
    "project",
    "company",
    "team",
    "customer",
    "store",
    "shop",
    "realm",
];
/// What may follow a party in a header's name.
const IDENTIFIERS: [&str; 8] = ["id", "uuid", "sid", "name", "slug", "code", "number", "domain"];
const DELEGATIONS: [&str; 3] = ["on-behalf-of", "impersonat", "as-user"];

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
            || (names_a_party(name.as_str())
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
            let is_secret = !value.is_empty() && self.is_secret_field(name, key);
            is_secret.then(|| secrets.push((name.into(), value.into()))).map(|()| String::new())
        });
        (blanked, secrets)
    }

    fn is_secret_field(&self, written: &str, key: Option<&KeyPlace>) -> bool {
        let name = percent_decode_str(written).decode_utf8_lossy();
        if matches!(key, Some(KeyPlace::Query(key)) if **key == *name) {
            return false;
        }
        let name = name.to_ascii_lowercase();
        lists(&self.secret_query, &name)
            || (SECRET_FIELDS.contains(&&*name.replace(['-', '_'], ""))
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

fn names_a_secret(name: &str) -> bool {
    let ends_in = |word: &str, endings: &[&str]| endings.iter().any(|end| word.ends_with(end));
    let mut before = "";
    words(name).any(|word| {
        let before = std::mem::replace(&mut before, word);
        SECRET_WORDS.contains(&word)
            || ends_in(word, &SECRET_ENDINGS)
            || (word == "key" && ends_in(before, &KINDS_OF_KEY))
    }) && !name.contains("idempoten")
}

fn names_a_party(name: &str) -> bool {
    let last = words(name).rfind(|word| !IDENTIFIERS.contains(word)).unwrap_or_default();
    PARTIES.contains(&last.strip_suffix("id").unwrap_or(last))
        || DELEGATIONS.iter().any(|words| name.contains(words))
}
