//! Rows in named columns, which is how arrays and DataFrames hold them.

use serde::{Deserialize, Serialize};

use super::batch::BatchColumn;
use crate::array::{Array, DType};
use crate::{Result, error, text};

/// What a column holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The shape of one row.
    pub shape: Vec<u64>,
}

impl Heading {
    /// A column with one element in each row.
    pub fn scalar(name: &str, dtype: DType) -> Self {
        Self { name: name.into(), dtype, shape: Vec::new() }
    }
}

/// Rows in named columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Columns {
    /// What each column holds.
    pub headings: Vec<Heading>,
    /// The columns.
    pub columns: Vec<BatchColumn>,
    /// How many rows each has.
    pub rows: usize,
}

impl Columns {
    /// No rows yet, and room for `rows`.
    pub fn with_room(headings: Vec<Heading>, rows: u64) -> Result<Self> {
        let mut columns = Vec::new();
        for Heading { name, dtype, shape } in &headings {
            let width: u64 = shape.iter().product();
            let bytes = rows.saturating_mul(width).saturating_mul(dtype.size().unwrap_or(0) as u64);
            let mut values = Array::new(*dtype);
            values.bytes.try_reserve_exact(usize::try_from(bytes).unwrap_or(usize::MAX)).map_err(|_| {
                error!(
                    PastLimit,
                    "{name} takes {}, which is more than the memory. Read a part, or a stream",
                    text::bytes(bytes)
                )
            })?;
            columns.push(BatchColumn { values, width: width as usize, present: None, stored_at: None });
        }
        Ok(Self { headings, columns, rows: 0 })
    }

    /// Appends the rows of `other`, which has the same columns.
    pub fn extend(&mut self, other: &Self) {
        for (column, more) in self.columns.iter_mut().zip(&other.columns) {
            column.extend_from(self.rows, more, 0..other.rows);
        }
        self.rows += other.rows;
    }

    /// Appends `rows` that no column lacks.
    pub fn extend_with_arrays(&mut self, rows: usize, arrays: &[Array]) {
        for (column, array) in self.columns.iter_mut().zip(arrays) {
            column.values.extend_from(array, 0..array.len());
        }
        self.rows += rows;
    }

    /// Appends a row, with its elements for each column that has it.
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Option<&'a Array>>) -> Result<()> {
        for ((column, heading), cell) in self.columns.iter_mut().zip(&self.headings).zip(cells) {
            match cell {
                Some(cell) if cell.len() != column.width => {
                    let (name, width) = (&heading.name, column.width);
                    return Err(error!(
                        BadRequest,
                        "a row of {name} has {} elements, and not {width}",
                        cell.len()
                    ));
                }
                Some(cell) => column.values.extend_from(cell, 0..cell.len()),
                None => column.values.push_blank(column.width),
            }
            if cell.is_none() || column.present.is_some() {
                column.present.get_or_insert_with(|| vec![true; self.rows]).push(cell.is_some());
            }
        }
        self.rows += 1;
        Ok(())
    }
}
