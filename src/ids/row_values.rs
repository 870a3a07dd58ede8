//! A file that has the value of each row of a matrix, one to a line.

use std::borrow::Cow;

use super::sheet;
use crate::array::{Id, Keys};
use crate::{Result, bail, text};

/// The values in `text`, which is of the file called `name`. They must be as many as `rows`.
///
/// As in the Embedding Projector, a first line with a tab is a header, and the first column has the values. An empty
/// line is a value too, as Keras's mask is, unless the count shows that it cannot be.
pub fn row_values(name: &str, text: &str, rows: u64) -> Result<Keys> {
    let text = super::with_line_feeds(text.trim_start_matches('\u{feff}'));
    let mut lines: Vec<&str> = text.lines().collect();
    let header = lines.iter().position(|line| !line.is_empty()).filter(|first| lines[*first].contains('\t'));
    lines.drain(..header.map_or(0, |header| header + 1));
    while lines.last().is_some_and(|line| line.trim().is_empty()) {
        lines.pop();
    }
    if lines.len() as u64 != rows && lines.iter().filter(|line| !line.is_empty()).count() as u64 == rows {
        lines.retain(|line| !line.is_empty());
    }
    let found = lines.len() as u64;
    if found != rows {
        let hint = match header {
            _ if found > rows => "Leave out any title or header",
            Some(_) => "A first line with a tab is a header, and every row needs a line below it",
            None => "Give a line to each row for a mask or for unknown values too, as get_vocabulary() does",
        };
        bail!(
            BadRequest,
            "expected {}, one for each row, found {}. {hint}",
            text::counted(rows, "value"),
            text::count(found)
        );
    }
    let mut values: Vec<Cow<'_, str>> = Vec::new();
    for line in lines {
        values.push(match header {
            Some(_) => line.split('\t').next().unwrap_or_default().into(),
            None if name.to_lowercase().ends_with(".csv") => only_field(line)?,
            None => line.into(),
        });
    }
    let integer = |value: &Cow<'_, str>| {
        value.parse().ok().filter(|number: &i64| number.to_string() == *value).map(Id::Int)
    };
    let integers: Option<Vec<Id>> = values.iter().map(integer).collect();
    Ok(integers.unwrap_or_else(|| values.iter().map(|value| Id::from(&**value)).collect()).iter().collect())
}

fn only_field(line: &str) -> Result<Cow<'_, str>> {
    let mut fields = sheet::fields(line, b',');
    if fields.len() > 1 || !line.starts_with('"') && line.contains(';') {
        bail!(
            BadRequest,
            "expected one value on a line, found several columns: {line}. Keep only the column of values"
        );
    }
    Ok(fields.pop().unwrap_or_default())
}
