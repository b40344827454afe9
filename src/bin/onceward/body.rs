//! A body as `-d` gives it, and another like it for `verify`.

use onceward::Bytes;
use serde_json::Value;
use url::form_urlencoded;

pub struct Body {
    pub bytes: Bytes,
    /// Present if the bytes are a JSON object or array.
    json: Option<Value>,
}

impl Body {
    pub fn new(bytes: Vec<u8>) -> Self {
        let json = serde_json::from_slice(&bytes).ok();
        Self {
            json: json.filter(|json: &Value| json.is_object() || json.is_array()),
            bytes: bytes.into(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json.is_some()
    }

    /// This body with one value changed: a number if there is one, since the request is then the
    /// likeliest to stay valid.
    pub fn altered(&self) -> Option<Self> {
        let text = match self.json.clone() {
            Some(mut json) => {
                let changed = alter_json(&mut json, next_number) || alter_json(&mut json, longer);
                changed.then(|| json.to_string())?
            }
            None => {
                alter_form(&self.bytes, next_number).or_else(|| alter_form(&self.bytes, longer))?
            }
        };
        Some(Self::new(text.into()))
    }
}

type Change = fn(&str) -> Option<String>;

/// `10` becomes `11`, and `10.50` becomes `11.50`.
fn next_number(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    text.parse::<f64>().ok()?;
    Some(format!("{}{fraction}", whole.parse::<i64>().ok()?.checked_add(1)?))
}

fn longer(text: &str) -> Option<String> {
    Some(format!("{text}x"))
}

fn alter_json(value: &mut Value, change: Change) -> bool {
    let changed = match value {
        Value::Object(members) => {
            return members.values_mut().any(|value| alter_json(value, change));
        }
        Value::Array(items) => return items.iter_mut().any(|value| alter_json(value, change)),
        Value::String(text) => change(text).map(Value::String),
        Value::Number(number) => change(&number.to_string()).and_then(|text| text.parse().ok()),
        Value::Bool(_) | Value::Null => None,
    };
    changed.map(|changed| *value = changed).is_some()
}

fn alter_form(bytes: &[u8], change: Change) -> Option<String> {
    let mut fields: Vec<_> = form_urlencoded::parse(bytes).into_owned().collect();
    fields.iter_mut().find_map(|(_, value)| change(value).map(|changed| *value = changed))?;
    Some(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
}
