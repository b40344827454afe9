//! Look-ups that the config file declares.
//!
//! A wrong "not applied" sends the request again, so a mistake in the file must read as "cannot
//! tell". The reference therefore comes from what was sent, an item counts only if it has that
//! reference, and only an empty list or a declared status means that there is none.

use std::sync::Arc;

use onceward::{
    BoxError, Bytes, Class, Client, ClientBuilder, Contract, Finding, Operation, Response, http,
};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;
use url::form_urlencoded;

use super::config::Text;
use super::source::Source;
use crate::args::UsageError;
use crate::curl;

const REFERENCE: &str = "{reference}";

type Sent = http::Request<Bytes>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with match, reference and get")]
pub struct LookUpTable {
    #[serde(rename = "match")]
    pattern: Text,
    reference: Pointer,
    get: Text,
    list: Option<Pointer>,
    field: Option<Pointer>,
    absent: Option<Spanned<u16>>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.is_empty() || text.starts_with('/') {
            true => Ok(Self(text)),
            false => Err(format!("write a JSON pointer, such as \"/{}\"", text.replace('.', "/"))),
        }
    }
}

pub struct LookUp {
    /// Calls the routes of the pattern safe, which no other write is.
    matcher: Contract,
    /// The pattern's placeholders, each with the number of its segment.
    placeholders: Vec<(usize, String)>,
    url: String,
    reference: Pointer,
    list: Option<Pointer>,
    field: Pointer,
    absent: Option<u16>,
}

pub fn declare(client: ClientBuilder, look_ups: Arc<[LookUp]>) -> ClientBuilder {
    if look_ups.is_empty() {
        return client;
    }
    client.look_up(async move |client: Client, operation: Operation| {
        let Some(sent) = operation.request() else { return Ok(None) };
        let Some(look_up) = look_ups.iter().find(|it| it.covers(&sent)) else { return Ok(None) };
        look_up.ask(&client, &sent).await.map(Some)
    })
}

impl LookUp {
    pub fn new(table: &LookUpTable, origin: &str, source: &Source) -> Result<Self, UsageError> {
        let LookUpTable { pattern, reference, get, list, field, absent } = table;
        let matcher = Contract::http().route(pattern.get_ref(), Class::Safe);
        let segments = pattern.get_ref().trim().split('/').map(str::to_owned).enumerate();
        let placeholders: Vec<_> =
            segments.filter(|(_, it)| it.starts_with('{') && it.ends_with('}')).collect();

        let path = get.get_ref();
        let known = placeholders.iter().map(|(_, name)| &**name).chain([REFERENCE]);
        if !path.starts_with('/') || !path.contains(REFERENCE) || path.contains('#') {
            return Err(
                source.error(get, "write a whole path, such as \"/v1/orders?ref={reference}\"")
            );
        }
        if known.fold(path.clone(), |rest, name| rest.replace(name, "")).contains(['{', '}']) {
            return Err(
                source.error(get, "a placeholder is neither {reference} nor a segment of match")
            );
        }
        if let Some(status) = absent.as_ref().filter(|it| !matches!(it.get_ref(), 204 | 404 | 410))
        {
            return Err(source.error(status, "only 204, 404 or 410 can mean that there is none"));
        }
        Ok(Self {
            matcher: matcher.map_err(|why| source.error(pattern, why))?,
            placeholders,
            url: format!("{origin}{path}"),
            reference: reference.clone(),
            list: list.clone(),
            field: field.as_ref().unwrap_or(reference).clone(),
            absent: absent.as_ref().map(|status| *status.get_ref()),
        })
    }

    fn covers(&self, sent: &Sent) -> bool {
        self.matcher.classify(sent.method(), sent.uri().path()) == Class::Safe
    }

    async fn ask(&self, client: &Client, sent: &Sent) -> Result<Finding, BoxError> {
        let reference = self.reference.in_body(sent.body());
        let reference = reference.ok_or_else(|| format!("the body has no {}", self.reference.0))?;
        let mut url = self
            .url
            .replace(REFERENCE, &utf8_percent_encode(&reference, curl::RESERVED).to_string());
        for (place, name) in &self.placeholders {
            url = url.replace(name, sent.uri().path().split('/').nth(*place).unwrap_or_default());
        }
        // The write's other headers may choose its account, or the API's version.
        let mut get = client.get(url);
        for (name, value) in sent.headers() {
            if !curl::describes_write(name) && !name.as_str().contains("idempoten") {
                get = get.header(name, value);
            }
        }
        self.judge(get.send().await?, &reference)
    }

    fn judge(&self, reply: Response, reference: &str) -> Result<Finding, BoxError> {
        let none = Finding::not_applied("the look-up found nothing with its reference");
        if self.absent == Some(reply.status().as_u16()) {
            return Ok(none);
        }
        let json: Value = reply.error_for_status()?.json()?;
        let items = match &self.list {
            None => std::slice::from_ref(&json),
            Some(Pointer(list)) => json
                .pointer(list)
                .and_then(Value::as_array)
                .ok_or_else(|| format!("the reply has no list at {list:?}"))?,
        };
        match items.iter().find(|item| self.field.in_json(item).is_some_and(|it| it == reference)) {
            Some(item) => {
                let answer = http::Response::builder().header("content-type", "application/json");
                Ok(Finding::applied_with("found by its reference", answer.body(item.to_string())?))
            }
            None if items.is_empty() => Ok(none),
            // The server may have ignored the filter, and ours may be on another page.
            None => Err(format!("the reply has only items with another {}", self.field.0).into()),
        }
    }
}

impl Pointer {
    /// In a form, `/meta/ref` is the field `meta[ref]`.
    fn in_body(&self, body: &[u8]) -> Option<String> {
        let value = serde_json::from_slice(body).map_or_else(
            |_| {
                let mut steps = self.0.split('/').skip(1);
                let first = steps.next()?.to_owned();
                let wanted = steps.fold(first, |name, step| format!("{name}[{step}]"));
                Some(form_urlencoded::parse(body).find(|(name, _)| *name == wanted)?.1.into())
            },
            |json| self.in_json(&json),
        );
        value.filter(|value| !value.is_empty())
    }

    fn in_json(&self, json: &Value) -> Option<String> {
        match json.pointer(&self.0)? {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        }
    }
}
