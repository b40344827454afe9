//! Forms and queries, with nested values in brackets: `items[0][price]=5`.

use serde::Serialize;
use url::form_urlencoded::Serializer;

use crate::types::invalid::BadRequest;
use crate::types::json::Node;

pub(super) struct Encoded {
    pub(super) text: String,
    /// As release 0.1 spelled it, if that differs.
    pub(super) old_text: Option<String>,
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Result<Encoded, BadRequest> {
    // A flat value is encoded exactly as reqwest does it, which has no way to nest.
    if let Ok(text) = serde_urlencoded::to_string(value) {
        return Ok(Encoded { text, old_text: None });
    }
    let encoded = serde_json::to_string(value).and_then(|json| {
        let text = Form::encode(&json, Lists::AsNamed)?;
        let old_text = json.contains("[]\"").then(|| Form::encode(&json, Lists::AlwaysNumbered));
        Ok(Encoded { old_text: old_text.transpose()?.filter(|old| *old != text), text })
    });
    encoded.map_err(|error| BadRequest::new(format!("cannot encode the form or query: {error}")))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lists {
    /// The items of `k[]` are each `k[]`, and those of any other list are numbered.
    AsNamed,
    AlwaysNumbered,
}

struct Form<'a> {
    fields: Serializer<'a, String>,
    lists: Lists,
}

impl Form<'_> {
    fn encode(json: &str, lists: Lists) -> serde_json::Result<String> {
        let mut form = Self { fields: Serializer::new(String::new()), lists };
        let unfit = || serde::ser::Error::custom("it must be a struct, a map, or a list of pairs");
        match Node::parse(json)? {
            Node::Object(members) => {
                members.iter().try_for_each(|(name, value)| form.add(name, value))?;
            }
            Node::Array(pairs) => pairs.iter().try_for_each(|pair| {
                let (name, value): (String, &serde_json::value::RawValue) =
                    serde_json::from_str(pair).map_err(|_| unfit())?;
                form.add(&name, value.get())
            })?,
            Node::Null => {}
            Node::String(_) | Node::Scalar(_) => return Err(unfit()),
        }
        Ok(form.fields.finish())
    }

    fn add(&mut self, name: &str, json: &str) -> serde_json::Result<()> {
        let as_named = self.lists == Lists::AsNamed;
        match Node::parse(json)? {
            Node::Object(members) => {
                for (member, value) in members {
                    let name = match member.strip_suffix("[]").filter(|_| as_named) {
                        Some(list) => format!("{name}[{list}][]"),
                        None => format!("{name}[{member}]"),
                    };
                    self.add(&name, value)?;
                }
            }
            Node::Array(items) if as_named && name.ends_with("[]") => {
                items.iter().try_for_each(|value| self.add(name, value))?;
            }
            Node::Array(items) => {
                for (index, value) in items.iter().enumerate() {
                    self.add(&format!("{name}[{index}]"), value)?;
                }
            }
            Node::String(text) => drop(self.fields.append_pair(name, &text)),
            Node::Scalar(text) => drop(self.fields.append_pair(name, text)),
            Node::Null => {}
        }
        Ok(())
    }
}
