//! Forms and queries, with nested values in brackets: `items[0][price]=5`.

use serde::Serialize;
use url::form_urlencoded::Serializer;

use crate::error::BadRequest;
use crate::json::Node;

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Result<String, BadRequest> {
    // A flat value is encoded exactly as reqwest does it, which has no way to nest.
    serde_urlencoded::to_string(value).or_else(|_| {
        let mut form = Serializer::new(String::new());
        serde_json::to_string(value).and_then(|json| add_fields(&mut form, &json)).map_err(
            |error| BadRequest::new(format!("cannot encode the form or query: {error}")),
        )?;
        Ok(form.finish())
    })
}

fn add_fields(form: &mut Serializer<'_, String>, json: &str) -> serde_json::Result<()> {
    let unfit = || serde::ser::Error::custom("it must be a struct, a map, or a list of pairs");
    match Node::parse(json)? {
        Node::Object(members) => {
            members.iter().try_for_each(|(name, value)| add(form, name, value))
        }
        Node::Array(pairs) => pairs.iter().try_for_each(|pair| {
            let (name, value): (String, &serde_json::value::RawValue) =
                serde_json::from_str(pair).map_err(|_| unfit())?;
            add(form, &name, value.get())
        }),
        Node::Null => Ok(()),
        Node::String(_) | Node::Scalar(_) => Err(unfit()),
    }
}

fn add(form: &mut Serializer<'_, String>, name: &str, json: &str) -> serde_json::Result<()> {
    match Node::parse(json)? {
        Node::Object(members) => {
            for (member, value) in members {
                add(form, &format!("{name}[{member}]"), value)?;
            }
        }
        Node::Array(items) => {
            for (index, value) in items.iter().enumerate() {
                add(form, &format!("{name}[{index}]"), value)?;
            }
        }
        Node::String(text) => drop(form.append_pair(name, &text)),
        Node::Scalar(text) => drop(form.append_pair(name, text)),
        Node::Null => {}
    }
    Ok(())
}
