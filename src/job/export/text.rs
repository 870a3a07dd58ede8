//! Writes JSON Lines, CSV and TSV.

use std::collections::HashSet;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::fields::{Field, Origin};
use crate::array::Scalar;
use crate::rows::batch::BatchColumn;
use crate::{Result, bail, error};

/// A kind of delimited file.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Dialect {
    Csv,
    /// The Projector's vectors.
    Vectors,
    /// The Projector's metadata, which has no quoting.
    Labels,
}

/// Appends a value as JSON would have it, if it is a finite float; in the shortest form that reads back the same.
#[inline]
fn finite_float(value: Scalar<'_>, out: &mut Vec<u8>) -> bool {
    match value {
        Scalar::F32(value) => value.is_finite() && serde_json::to_writer(out, &value).is_ok(),
        Scalar::F64(value) => value.is_finite() && serde_json::to_writer(out, &value).is_ok(),
        _ => false,
    }
}

// Writing to a `Vec` cannot fail.
fn json(value: Scalar<'_>, out: &mut Vec<u8>) {
    if !finite_float(value, out) {
        _ = serde_json::to_writer(out, &value.to_json());
    }
}

/// One object for each row. A column is a flat list, or `null` where it lacks the row.
pub(super) fn json_lines(fields: &[Field], columns: &[BatchColumn], rows: usize) -> Vec<u8> {
    let start = |(number, field): (usize, &Field)| {
        format!("{}{}:", if number == 0 { '{' } else { ',' }, serde_json::Value::from(&*field.name))
    };
    let starts = fields.iter().enumerate().map(start).collect::<Vec<_>>();
    let mut out = Vec::new();
    for row in 0..rows {
        for ((field, column), start) in fields.iter().zip(columns).zip(&starts) {
            out.extend_from_slice(start.as_bytes());
            match field.origin {
                Origin::Id if field.dtype.size().is_some() => {
                    _ = write!(out, "\"{}\"", column.values.get(row))
                }
                Origin::Id | Origin::Score | Origin::Row | Origin::Label(_) => {
                    json(column.values.get(row), &mut out)
                }
                _ if !column.has(row) => out.extend_from_slice(b"null"),
                _ => {
                    out.push(b'[');
                    for at in column.elements(row..row + 1) {
                        json(column.values.get(at), &mut out);
                        out.push(b',');
                    }
                    out.pop_if(|last| *last == b',');
                    out.push(b']');
                }
            }
        }
        out.extend_from_slice(b"}\n");
    }
    out
}

/// Appends `text` so that a spreadsheet shows it rather than runs it. Removing one leading `'` undoes this.
fn guarded(text: &str, dialect: Dialect, out: &mut Vec<u8>) {
    let number = text
        .strip_prefix('-')
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()));
    let formula = text.starts_with(['\'', '\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !number;
    // The Projector skips a blank line, and a spreadsheet would take the quotes off a formula.
    let is_lost = || text.trim().is_empty() || text.starts_with('"') || is_altered_as_number(text);
    if formula || dialect == Dialect::Labels && is_lost() {
        out.push(b'\'');
    }
    for byte in text.bytes() {
        match byte {
            b'\t' | b'\n' | b'\r' | b'\\' if dialect == Dialect::Labels => out.extend(byte.escape_ascii()),
            _ => out.push(byte),
        }
    }
}

/// Whether the Projector, which makes a double of any label that JavaScript can, would show other text.
fn is_altered_as_number(label: &str) -> bool {
    const EXACT: u64 = 1 << 53;
    let trimmed = label.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let has_radix = |start: &str, radix| {
        let digits =
            trimmed.get(..2).filter(|prefix| prefix.eq_ignore_ascii_case(start)).map(|_| &trimmed[2..]);
        digits.is_some_and(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)))
    };
    let is_decimal = trimmed.parse::<f64>().is_ok() && trimmed.contains(|c: char| c.is_ascii_digit());
    let survives = label.parse::<i64>().is_ok_and(|id| id.unsigned_abs() <= EXACT && id.to_string() == label);
    !survives && (is_decimal || has_radix("0x", 16) || has_radix("0o", 8) || has_radix("0b", 2))
}

/// The lines whose fields `fill` writes.
fn lines(
    dialect: Dialect,
    fill: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>,
) -> Result<Vec<u8>> {
    let (delimiter, quotes) = if dialect == Dialect::Csv {
        (b',', csv::QuoteStyle::Necessary)
    } else {
        (b'\t', csv::QuoteStyle::Never)
    };
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).quote_style(quotes).from_writer(Vec::new());
    fill(&mut writer).map_err(|cause| error!(BadRequest, "{cause}"))?;
    writer.into_inner().map_err(|cause| error!(BadRequest, "{cause}"))
}

/// The first line: a field's name, with the element's number where it has several.
pub(super) fn heading(fields: &[Field], dialect: Dialect) -> Result<Vec<u8>> {
    let mut headings = Vec::new();
    let mut seen = HashSet::new();
    for field in fields {
        for number in 0..field.width() {
            let name =
                if field.shape.is_empty() { field.name.clone() } else { format!("{}_{number}", field.name) };
            let mut heading = Vec::new();
            guarded(&name, dialect, &mut heading);
            headings.push(heading);
            if let Some(name) = seen.replace(name) {
                bail!(
                    BadRequest,
                    "two fields would both be headed {name}. Leave a column out, or choose another format"
                );
            }
        }
    }
    lines(dialect, |writer| writer.write_record(headings))
}

/// A line for each row and a field for each element; empty where a column lacks the row.
pub(super) fn delimited(columns: &[BatchColumn], rows: usize, dialect: Dialect) -> Result<Vec<u8>> {
    let mut field = Vec::new();
    lines(dialect, |writer| {
        for row in 0..rows {
            for column in columns {
                for value in column.elements(row..row + 1).map(|at| column.values.get(at)) {
                    field.clear();
                    match value {
                        _ if !column.has(row) || finite_float(value, &mut field) => {}
                        Scalar::Bytes(bytes) if let Ok(text) = str::from_utf8(bytes) => {
                            guarded(text, dialect, &mut field)
                        }
                        other @ (Scalar::Int(_) | Scalar::UInt(_) | Scalar::Bytes(_))
                            if dialect == Dialect::Labels =>
                        {
                            guarded(&other.to_string(), dialect, &mut field)
                        }
                        other => write!(field, "{other}")?,
                    }
                    writer.write_field(&field)?;
                }
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::DType;
    use crate::job::export::fields::Origin;

    #[test]
    fn no_heading_stands_twice() {
        let field = |name: &str, shape| Field {
            name: name.into(),
            dtype: DType::Float32,
            shape,
            origin: Origin::Score,
        };
        assert!(heading(&[field("Adam", vec![2]), field("Adam_1", vec![2])], Dialect::Csv).is_ok());
        assert!(heading(&[field("Adam", vec![2]), field("Adam_1", vec![])], Dialect::Csv).is_err());
    }
}
