//! A file of a few rows that are already in memory, such as a trend.

use super::encode::{Chunk, FieldCounts};
use super::fields::{Field, Origin};
use super::text::{self, Dialect};
use super::{Format, parquet};
use crate::array::Array;
use crate::rows::batch::BatchColumn;
use crate::{Result, bail};

/// The bytes of a file with `columns`: each one's name, a value for every row, and whether the row really has that.
pub(crate) fn small_file(
    name: &str,
    columns: Vec<(&str, Array, Vec<bool>)>,
    format: Format,
) -> Result<Vec<u8>> {
    let rows = columns.first().map_or(0, |(_, values, _)| values.len());
    let column = |(name, values, present): (&str, Array, Vec<bool>)| {
        let field = Field::scalar(name, values.dtype, Origin::Score);
        (field, BatchColumn { values, width: 1, present: Some(present), stored_at: None })
    };
    let (fields, columns): (Vec<Field>, Vec<BatchColumn>) = columns.into_iter().map(column).unzip();
    match format {
        Format::Csv => {
            Ok([text::heading(&fields, Dialect::Csv)?, text::delimited(&columns, rows, Dialect::Csv)?]
                .concat())
        }
        Format::Parquet => {
            let mut tallies: Vec<FieldCounts> = columns.iter().map(FieldCounts::of).collect();
            let group = parquet::row_group(&fields, columns, rows, &mut tallies, None);
            let chunk = Chunk {
                bytes: Vec::new(),
                splices: Vec::new(),
                columns: Vec::new(),
                rows: rows as u64,
                tallies,
            };
            Ok([parquet::MAGIC, &group, &parquet::footer(name, &fields, &[chunk])].concat())
        }
        other => bail!(BadRequest, "a {name} is written as .csv or .parquet, and not as .{}", other.ending()),
    }
}
