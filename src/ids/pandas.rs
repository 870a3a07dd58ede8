//! A column or a frame as pandas prints it: aligned by spaces, with the row labels first.
//!
//! ```text
//! 0    17          |     uid  clicks
//! 1    42          |  0   17       3
//! Name: uid, …     |  1   42       5
//! ```

use std::borrow::Cow;

use super::{Parsed, number, sheet};
use crate::{Result, bail};

/// Adds the ids in `text` if it is columns that spaces align, and says whether it was.
pub(super) fn add(text: &str, column: Option<&str>, parsed: &mut Parsed) -> Result<bool> {
    let mut lines = sheet::lines(text, &[]);
    let footer = lines
        .pop_if(|(_, line)| line.contains("dtype: ") || line.ends_with(" columns]"))
        .map(|(_, line)| line);
    let is_row = |line: &str| line.split_whitespace().next().is_some_and(number::is_numeric);
    let (head, body) = lines.split_at(lines.iter().position(|(_, line)| is_row(line)).unwrap_or(lines.len()));
    let is_plain = |line: &str| !line.contains(['\t', ',', ';', '[', '(', '{']);
    let width = body.first().map_or(0, |(_, line)| line.split_whitespace().count());
    let is_padded = body.iter().all(|(_, line)| line.trim().contains("  "));
    let is_aligned = footer.is_some() || is_padded && (body.len() > 1 || !head.is_empty());
    if column == Some("all") || width < 2 || !body.iter().all(|(_, line)| is_plain(line)) {
        return Ok(false);
    }
    let rows: Vec<Vec<&str>> = body.iter().map(|(_, line)| line.split_whitespace().collect()).collect();
    let labels: Option<Vec<u64>> = rows.iter().map(|row| row[0].parse().ok()).collect();
    let counts_rows = labels
        .as_ref()
        .is_some_and(|labels| labels.len() > 1 && labels.iter().zip(0..).all(|(label, row)| *label == row));
    if is_aligned && rows.iter().any(|row| row[0].starts_with("..")) {
        bail!(
            BadRequest,
            "expected an id, found \"...\". The column was shortened when it was printed; print .tolist() of it"
        );
    } else if rows.iter().any(|row| row.len() != width) && footer.is_none() || !is_aligned && !counts_rows {
        return Ok(false);
    }
    let header = header(head, footer, width);
    let is_in_order = labels.is_some_and(|labels| labels.is_sorted());
    let chosen = match header.as_deref() {
        _ if rows.iter().any(|row| row.len() != width) => sheet::choose(&[], width, None)?,
        // A column's footer names its values, but after `value_counts` it is the labels that are ids.
        Some([label, _]) if column.is_none() && label.is_empty() && head.is_empty() && !is_in_order => {
            sheet::choose(&[], width, None)?
        }
        None if width == 2 && column.is_none() && (counts_rows || footer.is_some() && is_in_order) => 1,
        header => sheet::choose(header.unwrap_or_default(), width, column)?,
    };
    parsed.notes.push(format!(
        "Read as columns that pandas printed. The ids are taken from column {} of {width}.",
        chosen + 1
    ));
    sheet::add_column(body.iter().zip(&rows).map(|((number, _), row)| (*number, row[chosen])), parsed)?;
    Ok(true)
}

/// A name for each of `width` columns, if the lines around them give any. Row labels have none unless it is printed.
fn header<'a>(
    head: &[sheet::SheetLine<'a>],
    footer: Option<&'a str>,
    width: usize,
) -> Option<Vec<Cow<'a, str>>> {
    let words = |(_, line): &sheet::SheetLine<'a>| line.split_whitespace().map(Cow::from).collect::<Vec<_>>();
    let mut lines: Vec<_> = head.iter().map(words).collect();
    if let Some(name) = footer.and_then(|footer| footer.strip_prefix("Name: ")?.split(',').next()) {
        lines.insert(lines.len().saturating_sub(1), vec![name.into()]);
    }
    match &lines[..] {
        [.., names, label] if names.len() + 1 == width && label.len() == 1 => {
            Some([&label[..], names].concat())
        }
        [.., names] if names.len() + 1 == width => Some([&[Cow::default()], &names[..]].concat()),
        [.., names] if names.len() == width => Some(names.clone()),
        _ => None,
    }
}
