//! The values of a pickle as what they are expected to be, and as text.

use std::borrow::Cow;

use super::pickle::{Content, Object, Value};
use crate::{Error, Result, error, limits, text};

/// A value is shown up to about this many bytes.
const SHOWN_BYTES: usize = 1000;

impl<'a> Value<'a> {
    pub(super) fn unexpected(self, expected: &str) -> Error {
        const QUOTED_CHARS: usize = 60;
        match self.shown() {
            Ok(found) => error!(
                Damaged,
                "expected {expected}, found {}",
                String::from_iter(found.chars().take(QUOTED_CHARS))
            ),
            Err(reason) => reason,
        }
    }

    pub(super) fn number(self) -> Result<u64> {
        let Content::Int(Some(number @ 0..=0x7fff_ffff_ffff_ffff)) = self.content()? else {
            return Err(self.unexpected("a number from 0 up"));
        };
        Ok(number as u64)
    }

    /// A tuple of numbers, or a `torch.Size`.
    pub(super) fn numbers(self) -> Result<Vec<u64>> {
        let items = match self.content()? {
            Content::Object(Object { arguments, .. }) if let [only] = arguments[..] => only.items()?,
            _ => self.items()?,
        };
        limits::check("dimensions", items.len() as u64, limits::RANK)?;
        items.into_iter().map(Self::number).collect()
    }

    pub(super) fn text(self) -> Result<Cow<'a, str>> {
        if let Content::Text(text) = self.content()? { Ok(text) } else { Err(self.unexpected("a string")) }
    }

    pub(super) fn global(self) -> Result<Cow<'a, str>> {
        if let Content::Global(name) = self.content()? { Ok(name) } else { Err(self.unexpected("a type")) }
    }

    pub(super) fn items(self) -> Result<Vec<Self>> {
        if let Content::Sequence(items) = self.content()? {
            Ok(items)
        } else {
            Err(self.unexpected("a list"))
        }
    }

    /// Those of a dict, or of an object that is one.
    pub(super) fn entries(self) -> Result<Vec<(Self, Self)>> {
        match self.content()? {
            Content::Dict(entries) | Content::Object(Object { entries, .. }) => Ok(entries),
            _ => Err(self.unexpected("a dict")),
        }
    }

    pub(super) fn object(self) -> Result<Object<'a>> {
        if let Content::Object(object) = self.content()? {
            Ok(object)
        } else {
            Err(self.unexpected("an object"))
        }
    }

    /// The attributes with these `names` of an object. One that is `None` counts as absent.
    pub(super) fn attributes<const N: usize>(self, names: [&str; N]) -> Result<[Option<Self>; N]> {
        let mut found = [None; N];
        for (key, value) in self.object()?.state.map_or(Ok(Vec::new()), Self::entries)? {
            let key = key.text()?;
            if let Some(at) = names.iter().position(|name| *name == key)
                && !matches!(value.content()?, Content::None)
            {
                found[at] = Some(value);
            }
        }
        Ok(found)
    }

    /// The same, where each must be there.
    pub(super) fn required<const N: usize>(self, names: [&str; N]) -> Result<[Self; N]> {
        let found = self.attributes(names)?;
        match found.iter().position(Option::is_none) {
            Some(at) => Err(self.unexpected(&format!("an object with `{}`", names[at]))),
            None => Ok(found.map(|value| value.unwrap_or(self))),
        }
    }

    /// As Python would write it, with `…` in place of the end of a long one.
    pub(super) fn shown(self) -> Result<String> {
        let mut text = String::new();
        self.show(&mut text, 0)?;
        if text.len() > SHOWN_BYTES {
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
            text.push('…');
        }
        Ok(text)
    }

    fn show(self, out: &mut String, depth: u64) -> Result<()> {
        if depth > limits::PICKLE_DEPTH {
            out.push('…');
            return Ok(());
        }
        let alone = |values: Vec<Self>| Vec::from_iter(values.into_iter().map(|value| (None, value)));
        let keyed = |entries: Vec<(Self, Self)>| {
            Vec::from_iter(entries.into_iter().map(|(key, value)| (Some(key), value)))
        };
        let (open, parts, close) = match self.content()? {
            Content::Sequence(items) => ("[".into(), alone(items), "]"),
            Content::Dict(entries) => ("{".into(), keyed(entries), "}"),
            Content::Object(Object { class, arguments, state, entries, appended }) => {
                let parts = [alone(arguments), alone(Vec::from_iter(state)), keyed(entries), alone(appended)];
                (format!("{class}("), parts.concat(), ")")
            }
            single => (single.shown(), Vec::new(), ""),
        };
        out.push_str(&open);
        for (number, (key, value)) in parts.into_iter().enumerate() {
            if out.len() > SHOWN_BYTES {
                break;
            }
            out.push_str(if number > 0 { ", " } else { "" });
            if let Some(key) = key {
                key.show(out, depth + 1)?;
                out.push_str(": ");
            }
            value.show(out, depth + 1)?;
        }
        out.push_str(close);
        Ok(())
    }
}

impl Content<'_> {
    /// A value that has no parts.
    fn shown(&self) -> String {
        match self {
            Self::Bool(true) => "True".into(),
            Self::Bool(false) => "False".into(),
            Self::Int(Some(number)) => number.to_string(),
            Self::Int(None) => "<an integer of over 128 bits>".into(),
            Self::Float(number) => text::float(*number).to_string(),
            Self::Text(text) => format!("{:?}", &text[..text.floor_char_boundary(SHOWN_BYTES)]),
            Self::Bytes(bytes) => format!("<{}>", text::counted(bytes.len() as u64, "byte")),
            Self::Global(name) => name.to_string(),
            Self::Persistent(_) => "<a storage>".into(),
            Self::None | Self::Sequence(_) | Self::Dict(_) | Self::Object(_) => "None".into(),
        }
    }
}
