//! Reads a vocabulary file just as TensorFlow does: nothing is trimmed, and nothing passed over.

use crate::array::{DType, Id, Keys};
use crate::format::tensorflow::graph::ties::TextFile;
use crate::{Result, bail, error, limits};

const WHOLE_LINE: i64 = -2;
const LINE_NUMBER: i64 = -1;

/// The keys in `bytes`, which are of the type `key`, and their numbers.
pub(super) fn parse(bytes: &[u8], file: &TextFile, key: DType) -> Result<(Keys, Vec<i64>)> {
    let mut keys = Keys::default();
    let mut numbers = Vec::new();
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    for (line, number) in lines.zip(0..file.lines.unwrap_or(u64::MAX)) {
        limits::check("values in a vocabulary", number + 1, limits::VOCABULARY_VALUES)?;
        let line: Vec<u8> = line.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
        let field = |column: i64, dtype: DType| {
            let text = match column {
                _ if line.is_empty() => None,
                LINE_NUMBER => return Some(Id::Int((number as i64).wrapping_add(file.offset))),
                WHOLE_LINE => Some(&line[..]),
                _ => line.split(|byte| *byte == file.delimiter).nth(usize::try_from(column).ok()?),
            }?;
            match dtype {
                DType::String => Some(Id::Text(text.into())),
                _ => str::from_utf8(text).ok()?.trim().parse().ok().map(Id::Int),
            }
        };
        let is_of_type = |id: &Id| matches!(id, Id::Text(_)) == (key == DType::String);
        let pair = field(file.columns[0], key).filter(is_of_type).zip(field(file.columns[1], DType::Int64));
        let (key, value) = pair.ok_or_else(|| {
            error!(Damaged, "line {} has no key and number, so the model cannot load it", number + 1)
        })?;
        keys.extend([&key]);
        numbers.push(value.code());
    }
    if let Some(expected) = file.lines.filter(|expected| *expected > numbers.len() as u64) {
        bail!(Damaged, "expected {expected} lines, found {}, so the model cannot load it", numbers.len());
    }
    Ok((keys, numbers))
}
