//! JSON that is safe to print on a terminal, whole or as it comes.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::Output;
use crate::text;

/// JSON itself asks only for the first 32 control characters to be escaped.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        let is_plain = text::is_plain(text);
        while !is_plain && let Some((at, hidden)) = text.char_indices().find(|(_, c)| text::is_hidden(*c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(hidden))?;
            text = &text[at + hidden.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

fn write(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Printable))?)
}

fn to_bytes(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(&mut bytes, value).map(|()| bytes)
}

impl Output {
    pub fn json(&mut self, value: &impl Serialize) {
        self.write(|out| write(&mut *out, value).and_then(|()| writeln!(out)));
    }

    /// Starts a JSON object with the fields of `head`, and last a list called `name` that is printed as it comes.
    pub fn start_json_list(&mut self, head: &impl Serialize, name: &str) -> JsonList {
        self.write(|out| {
            let mut unclosed = to_bytes(head)?;
            unclosed.pop();
            out.write_all(&unclosed).and_then(|()| write!(out, ",\"{name}\":["))
        });
        JsonList { separator: "" }
    }
}

/// A JSON list that is being printed.
pub(super) struct JsonList {
    separator: &'static str,
}

impl JsonList {
    fn next(&mut self, out: &mut Output, item: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        let separator = std::mem::replace(&mut self.separator, ",");
        out.write(|out| out.write_all(separator.as_bytes()).and_then(|()| item(out)));
    }

    pub fn push(&mut self, out: &mut Output, item: &impl Serialize) {
        self.next(out, |out| write(out, item));
    }

    /// Ends this list and starts another, called `name`, in the same object.
    pub fn follow_with(&mut self, out: &mut Output, name: &str) {
        self.separator = "";
        out.write(|out| write!(out, "],\"{name}\":["));
    }

    /// Pushes the JSON of each of `items`. Printing floats is most of the work, so it is done on every core.
    pub fn push_all<'a, T: Sync, J: Serialize>(
        &mut self,
        out: &mut Output,
        items: &'a [T],
        to_json: impl Fn(&'a T) -> J + Sync,
    ) {
        const TOGETHER: usize = 64;
        let joined = |items: &'a [T]| {
            let mut text = Vec::new();
            for (number, item) in items.iter().enumerate() {
                if number == 1 {
                    // The others are about as long as the first.
                    text.reserve(text.len() * (items.len() + 4));
                }
                write(&mut text, &to_json(item))?;
                text.push(b',');
            }
            text.pop();
            io::Result::Ok(text)
        };
        let texts: Vec<_> = items.par_chunks(TOGETHER).map(joined).collect();
        texts.into_iter().for_each(|text| self.next(out, |out| out.write_all(&text?)));
    }

    pub fn end(&self, out: &mut Output) {
        out.write(|out| writeln!(out, "]}}"));
    }
}
