//! A JSON document as a flat list of its values, to walk in any order after reading it once.
//!
//! serde cannot do this: it gives a number as written only to a caller who asks for raw text
//! before knowing the type, and raw text must be read again at each level of nesting.

use std::borrow::Cow;
use std::iter;

use serde_json::value::RawValue;

pub(crate) struct Outline<'a>(Vec<Token<'a>>);

/// A value, or a member's name.
struct Token<'a> {
    /// As written. For an object or an array, only the opening bracket.
    text: &'a str,
    /// How many of the tokens that follow are inside this one.
    nested: usize,
}

impl<'a> Outline<'a> {
    /// `None` if `text` is not JSON.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        // serde_json checks the grammar, so what follows has only to find where tokens end.
        let mut rest = serde_json::from_str::<&RawValue>(text).ok()?.get();
        let (mut tokens, mut open) = (Vec::<Token<'a>>::new(), Vec::new());
        while let Some(first) = rest.bytes().next() {
            let (text, after) = rest.split_at(token_length(rest.as_bytes())?);
            rest = after.trim_ascii_start();
            match first {
                b',' | b':' => {}
                b'}' | b']' => {
                    let start: usize = open.pop()?;
                    tokens[start].nested = tokens.len() - start - 1;
                }
                _ => {
                    open.extend(matches!(first, b'{' | b'[').then_some(tokens.len()));
                    tokens.push(Token { text, nested: 0 });
                }
            }
        }
        Some(Self(tokens))
    }

    pub(crate) fn root(&self) -> Item<'_> {
        Item(&self.0)
    }
}

fn token_length(json: &[u8]) -> Option<usize> {
    match json.first()? {
        b'{' | b'}' | b'[' | b']' | b',' | b':' => Some(1),
        b'"' => {
            let mut end = 1;
            loop {
                end += memchr::memchr2(b'"', b'\\', json.get(end..)?)?;
                if json[end] == b'"' {
                    return Some(end + 1);
                }
                end += 2;
            }
        }
        _ => {
            let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace();
            Some(json.iter().position(ends).unwrap_or(json.len()))
        }
    }
}

/// One value: its token, then those nested in it.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a>(&'a [Token<'a>]);

pub(crate) enum Kind<'a> {
    Object,
    Array,
    String,
    Null,
    /// A number or a boolean, as written.
    Scalar(&'a str),
}

impl<'a> Item<'a> {
    pub(crate) fn kind(self) -> Kind<'a> {
        match self.0[0].text {
            "{" => Kind::Object,
            "[" => Kind::Array,
            "null" => Kind::Null,
            text if text.starts_with('"') => Kind::String,
            text => Kind::Scalar(text),
        }
    }

    /// A string's text. `None` for another kind, or for an escape that is no character.
    pub(crate) fn string(self) -> Option<Cow<'a, str>> {
        let written = self.0[0].text;
        if written.contains('\\') {
            serde_json::from_str(written).ok().map(Cow::Owned)
        } else {
            written.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed)
        }
    }

    /// An array's elements.
    pub(crate) fn elements(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.0[1..];
        iter::from_fn(move || rest.split_off(..=rest.first()?.nested).map(Self))
    }

    /// An object's names and values, in their written order, repeated names included.
    pub(crate) fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = self.elements();
        iter::from_fn(move || items.next().zip(items.next()))
    }
}
